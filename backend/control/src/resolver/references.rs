//! Whether what a topology names is there, and is its project's to use.

use std::collections::BTreeSet;

use weir_connectors::{Kind, Use};
use weir_model::{
    engine::MAX_SOURCE_FILES,
    message::{Worded, message},
    problem::Problem,
    topology::Topology,
};

use super::Resolver;
use crate::{Caller, Error, Result, engines::cluster_of};

/// Something outside the topology that it names.
enum Reference<'a> {
    Stream(&'a str),
    Kafka(&'a str),
    Store(&'a str),
    /// A path or glob, after its connection.
    Files(Option<&'a str>, &'a str),
    Flink(&'a str),
}

fn log<'a>(connection: Option<&'a str>, stream: &'a str) -> Reference<'a> {
    connection.map_or(Reference::Stream(stream), Reference::Kafka)
}

/// Each with the node that names it, if a node does.
fn references(topology: &Topology) -> Vec<(Option<&str>, Reference<'_>)> {
    let sources = topology.sources().filter_map(|(id, source)| match (&source.file, &source.stream) {
        (Some(pattern), _) => Some((id, Reference::Files(source.connection.as_deref(), pattern))),
        (None, stream) => Some((id, log(source.connection.as_deref(), stream.as_ref()?))),
    });
    let lookups = topology.lookups().map(|(id, lookup)| (id, Reference::Store(&lookup.connection)));
    let outputs = topology.outputs().map(|(id, output)| (id, log(output.connection.as_deref(), &output.stream)));
    let of_nodes = sources.chain(lookups).chain(outputs).map(|(id, reference)| (Some(id), reference));
    of_nodes.chain(cluster_of(topology).map(|name| (None, Reference::Flink(name)))).collect()
}

pub(crate) fn connection_names(topology: &Topology) -> BTreeSet<&str> {
    let names = references(topology).into_iter().filter_map(|(_, reference)| match reference {
        Reference::Kafka(name) | Reference::Store(name) | Reference::Flink(name) => Some(name),
        Reference::Files(connection, _) => connection,
        Reference::Stream(_) => None,
    });
    names.collect()
}

impl Resolver {
    /// The problems with the connections, streams and files that a topology names. A missing connection or file is a
    /// problem only with `to_run`.
    pub(crate) async fn reference_problems(
        &self,
        caller: &Caller,
        topology: &Topology,
        to_run: bool,
    ) -> Result<Vec<Problem>> {
        let mut problems = Vec::new();
        for (node, reference) in references(topology) {
            let problem = self.problem_of(caller, &topology.settings.project, reference, to_run).await?;
            problems.extend(problem.map(|problem| Problem { node: node.map(str::to_owned), ..problem }));
        }
        Ok(problems)
    }

    /// Refuses a topology that names a connection or stream of another project.
    pub(crate) async fn require_own_references(&self, topology: &Topology) -> Result<()> {
        let member = Caller { admin: false, ..Caller::system() };
        for (node, reference) in references(topology) {
            if let Some(problem) = self.problem_of(&member, &topology.settings.project, reference, false).await? {
                return Err(Problem { node: node.map(str::to_owned), ..problem }.into());
            }
        }
        Ok(())
    }

    pub(crate) async fn may_read(
        &self,
        caller: &Caller,
        project: &str,
        connection: Option<&str>,
        stream: &str,
    ) -> Result<bool> {
        Ok(self.problem_of(caller, project, log(connection, stream), false).await?.is_none())
    }

    async fn problem_of(
        &self,
        caller: &Caller,
        project: &str,
        reference: Reference<'_>,
        to_run: bool,
    ) -> Result<Option<Problem>> {
        let (option, remedy, outcome) = match reference {
            Reference::Stream(name) => {
                let stream = self.store.stream(name).await?;
                let usable = stream.map_or(Ok(()), |stream| {
                    caller.require_use(message!("noun-stream"), name, &stream.project, project)
                });
                ("stream", message!("rename-or-move-stream"), usable)
            }
            Reference::Files(Some(name), _) if !to_run => {
                // A save checks only the connection, and does not wait for the bucket to list its files.
                let connection = self.connection_for(caller, project, name).await;
                let fitting = connection.and_then(|connection| Ok(Kind::of(&connection).require(Use::Files)?));
                ("connection", message!("name-project-connection"), fitting)
            }
            Reference::Files(connection, pattern) => {
                let remedy =
                    if connection.is_some() { message!("name-connection-files") } else { message!("name-open-files") };
                ("file", remedy, self.files(caller, project, (connection, pattern), MAX_SOURCE_FILES).await.map(drop))
            }
            Reference::Kafka(name) | Reference::Store(name) | Reference::Flink(name) => {
                let kind = self.connection_for(caller, project, name).await.map(|connection| Kind::of(&connection));
                let fitting = kind.and_then(|kind| match (&reference, kind.name) {
                    (Reference::Kafka(_), "kafka") | (Reference::Flink(_), "flink") => Ok(()),
                    (Reference::Store(_), _) if kind.uses().contains(&Use::Lookup) => Ok(()),
                    (Reference::Flink(_), _) => Err(Error::BadRequest(message!("not-flink-connection", name))),
                    (_, kind) => Err(Error::BadRequest(message!("node-cannot-use-connection", name, kind))),
                });
                let option = if matches!(reference, Reference::Flink(_)) { "engine" } else { "connection" };
                (option, message!("name-project-connection"), fitting)
            }
        };
        match outcome {
            Err(error @ (Error::Unavailable(_) | Error::Internal(_))) => Err(error),
            Err(Error::NotFound(_) | Error::Conflict(_)) if !to_run => Ok(None),
            outcome => Ok(outcome.err().map(|error| Problem::new(error.message(), remedy).option(option))),
        }
    }
}
