//! What a reconciliation must say before it is saved.

use weir_connectors::{Kind, Use};
use weir_model::{
    message::message,
    problem::{Problem, Refusals},
    reconciliation::{Reconciliation, Side},
    units::Interval,
};

use super::{
    Reconciliations,
    sides::{database_of, ready_queries},
};
use crate::{Caller, Error, Result, catalog::output_of, resolver::MAX_SIDE_FILES};

const MAX_COLUMNS: usize = 100;
const MAX_TIMEOUT: Interval = Interval::seconds(6 * 3600);

fn problems(document: &Reconciliation) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (option, Side { connection, query, file, recompute, .. }) in
        [("realtime", &document.realtime), ("offline", &document.offline)]
    {
        let kinds = [query.is_some(), file.is_some(), recompute.is_some()].into_iter().filter(|given| *given).count();
        let remedy = message!("write-side");
        problems.refuse_if(
            kinds != 1 || file.is_none() && connection.is_some() != query.is_some(),
            option,
            message!("side-unclear"),
            remedy,
        );
    }
    problems.refuse_if(
        document.realtime.recompute.is_some(),
        "realtime",
        message!("recompute-is-offline"),
        message!("give-query"),
    );
    problems.refuse_if(document.key.is_empty(), "key", message!("pairing-needs-key"), message!("name-key-columns"));
    let limit = message!("too-many-columns", limit = MAX_COLUMNS);
    problems.refuse_if(
        document.key.len() + document.compare.len() > MAX_COLUMNS,
        "compare",
        limit,
        message!("split-document"),
    );
    for (column, tolerance) in &document.compare {
        let negative = tolerance.iter().flat_map(|it| [it.relative, it.absolute]).flatten().any(|bound| bound < 0.0);
        problems.refuse_if(
            negative,
            &format!("compare.{column}"),
            message!("tolerance-negative"),
            message!("give-zero-or-more"),
        );
    }
    let remedy = message!("give-1ms-to", limit = MAX_TIMEOUT);
    problems.refuse_if(
        !(1..=MAX_TIMEOUT.0).contains(&document.timeout.0),
        "timeout",
        message!("timeout-invalid"),
        remedy,
    );
    let homeless = ready_queries(document).any(|(connection, _)| connection.is_none());
    problems.refuse_if(
        homeless,
        "ready_when",
        message!("query-without-connection"),
        message!("write-connection-and-query"),
    );
    problems
}

impl Reconciliations {
    /// Refuses a document that is wrong in itself, or that names what its project may not use.
    pub(super) async fn check_document(
        &self,
        caller: &Caller,
        document: &Reconciliation,
        mut found: Vec<Problem>,
    ) -> Result<()> {
        found.extend(problems(document));
        let mut note = |option: &str, outcome: Result<()>| match outcome {
            Err(Error::NotFound(message)) => {
                found.push(Problem::new(message, message!("save-first-or-check-spelling")).option(option));
                Ok(())
            }
            Err(Error::Invalid(problems)) => {
                found.extend(problems.into_iter().map(|problem| problem.option(option)));
                Ok(())
            }
            other => other,
        };
        let sides = [("realtime", &document.realtime), ("offline", &document.offline)];
        let named = sides.iter().map(|(option, side)| (*option, database_of(side)));
        let named: Vec<_> =
            named.chain(ready_queries(document).map(|(connection, _)| ("ready_when", connection))).collect();
        for (option, name) in named {
            let Some(name) = name else { continue };
            let connection = self.resolver.connection_for(caller, &document.project, name).await;
            let usable = connection.and_then(|connection| Ok(Kind::of(&connection).require(Use::Query)?));
            note(option, usable)?;
        }
        for (option, side) in sides {
            let Some(pattern) = side.file.as_deref() else { continue };
            if let Some(name) = &side.connection {
                let connection = self.resolver.connection_for(caller, &document.project, name).await;
                note(option, connection.and_then(|connection| Ok(Kind::of(&connection).require(Use::Files)?)))?;
                continue;
            }
            match self.resolver.files(caller, &document.project, (None, pattern), MAX_SIDE_FILES).await {
                // Files that do not exist yet are no reason to refuse the document.
                Ok(_) | Err(Error::Conflict(_)) => {}
                Err(refusal) => return Err(refusal),
            }
        }
        if let Some(name) = &document.topology {
            note("topology", self.topology_of(document, name).await.map(drop))?;
        }
        if let Some(recompute) = &document.offline.recompute {
            let topology = self.topology_of(document, &recompute.topology).await;
            note(
                "offline.recompute",
                topology.and_then(|it| Ok(output_of(&it, recompute.output.as_deref()).map(drop)?)),
            )?;
        }
        if found.is_empty() { Ok(()) } else { Err(found.into()) }
    }
}
