//! Reading a topology's results back from its stream.

use tokio::task::block_in_place;
use weir_model::{
    connection::Connection, engine::Start, fault::Fault, records::Message, time::Millis, topology::Topology,
};
use weir_store::{streams::Log, topologies::WORK};

use super::{
    Logs,
    feed::{Cursor, Feed},
};
use crate::{Caller, Result, catalog::output_of};

const READ_RECORDS: usize = 10_000;

/// Reads an output's stream with its keys and deletes.
pub(crate) struct Results {
    feed: Feed,
    start: Start,
    cursors: Vec<Cursor>,
}

/// Which stream is to be read, and from where. It is known without a request to Kafka.
#[derive(Clone, PartialEq)]
pub(crate) struct ResultsAddress {
    stream: StreamAddress,
    start: Start,
}

#[derive(Clone, PartialEq)]
enum StreamAddress {
    BuiltIn { id: i64 },
    Kafka { project: String, connection_name: String, connection: Box<Connection>, topic: String },
}

impl Logs {
    pub(crate) async fn results(&self, project: &str, place: (Option<&str>, &str), start: Start) -> Result<Results> {
        self.open_results(self.results_address(project, place, start).await?).await
    }

    /// An output's results from `start` on, but none from before a topology of the same name was deleted.
    pub(crate) async fn own_results(&self, topology: &Topology, output: Option<&str>, start: Start) -> Result<Results> {
        self.open_results(self.own_results_address(topology, output, start).await?).await
    }

    /// What [`Self::own_results`] would open.
    pub(crate) async fn own_results_address(
        &self,
        topology: &Topology,
        output: Option<&str>,
        start: Start,
    ) -> Result<ResultsAddress> {
        let start = match (start, self.store.deleted_at(WORK, &topology.settings.name).await?) {
            (Start::Time(time), Some(deleted_at)) => Start::Time(time.max(deleted_at)),
            (Start::Earliest, Some(deleted_at)) => Start::Time(deleted_at),
            _ => start,
        };
        self.results_address(&topology.settings.project, output_of(topology, output)?.1.place(), start).await
    }

    async fn results_address(
        &self,
        project: &str,
        (connection, stream): (Option<&str>, &str),
        start: Start,
    ) -> Result<ResultsAddress> {
        let system = Caller::system();
        let stream = match connection {
            None => StreamAddress::BuiltIn { id: self.resolver.stream_for(&system, project, stream).await?.id },
            Some(name) => StreamAddress::Kafka {
                project: project.to_owned(),
                connection_name: name.to_owned(),
                connection: Box::new(self.resolver.connection_for(&system, project, name).await?),
                topic: stream.to_owned(),
            },
        };
        Ok(ResultsAddress { stream, start })
    }

    pub(crate) async fn open_results(&self, ResultsAddress { stream, start }: ResultsAddress) -> Result<Results> {
        let feed = match stream {
            StreamAddress::BuiltIn { id } => self.built_in_feed(id),
            StreamAddress::Kafka { project, connection_name, connection, topic } => {
                let schema = self.catalog.bare_schema(&project, &connection_name, &topic).await?;
                Feed::topic(*connection, topic, None, schema).await?
            }
        };
        Ok(Results { feed, start, cursors: Vec::new() })
    }

    /// Puts a barrier where a stream ends now.
    pub(crate) async fn add_barrier(&self, project: &str, (connection, stream): (Option<&str>, &str)) -> Result<()> {
        let feed = self.results(project, (connection, stream), Start::Latest).await?.feed;
        let log = Log { connection, stream, identity: &feed.identity() };
        Ok(self.store.add_barrier(log, &feed.ends().await?).await?)
    }
}

impl Results {
    pub fn feed(&self) -> &Feed {
        &self.feed
    }

    /// Visits each message that the stream holds now and that has not been visited yet. The time given with it is the
    /// arrival of its batch's first record.
    pub async fn catch_up(&mut self, mut visit: impl FnMut(Message<'_>, Millis) -> Result<(), Fault>) -> Result<()> {
        for (partition, end) in (0..).zip(self.feed.ends().await?) {
            if self.cursors.len() == partition as usize {
                let offset = self.feed.offset_of(partition, self.start).await?;
                self.cursors.push(self.feed.cursor(partition, offset).await?);
            }
            let cursor = &mut self.cursors[partition as usize];
            while cursor.position < end {
                let records = cursor.take_before(end, READ_RECORDS).await?;
                let arrival = records.arrival.unwrap_or_default();
                block_in_place(|| records.messages.iter().try_for_each(|it| visit(it, arrival)))?;
            }
        }
        Ok(())
    }
}
