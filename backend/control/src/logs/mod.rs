//! Opening a log to read it, whether it is a built-in stream or a Kafka topic.

mod ends;
mod feed;
mod reader;
mod results;

use std::sync::Arc;

use tokio::{runtime::Handle, sync::watch};
use weir_connectors::kafka::{Reading, Topics};
use weir_model::{engine::Stream, mapping::Mapping, message::message, topology::Source};
use weir_store::Store;

use self::{
    ends::{Survey, survey},
    reader::BuiltIn,
};
pub(crate) use self::{
    feed::{Cursor, Feed, FeedBatch},
    results::{Results, ResultsAddress},
};
use crate::{
    Caller, Config, Result, area::area, blocking, catalog::Catalog, cluster::Cluster, live::Live, resolver::Resolver,
};

/// The stream behind a source, which is told at each commit how far it has been read.
pub(crate) enum SourceStream {
    BuiltIn(i64),
    Kafka(Arc<Topics>),
}

area! {
    /// Opens built-in streams and Kafka topics for engines, mappings and whatever reads results back.
    pub(crate) struct Logs {
        config: Arc<Config>,
        store: Store,
        live: Arc<Live>,
        resolver: Arc<Resolver>,
        catalog: Arc<Catalog>,
    }
    with {
        runtime: Handle = Handle::current(),
        /// Where all built-in streams ended when this node last asked.
        survey: watch::Sender<Arc<Survey>> = watch::Sender::default(),
    }
}

impl Logs {
    /// Begins to ask where the built-in streams end.
    pub(crate) fn start(&self, cluster: &Cluster) {
        cluster.spawn(survey(self.store.clone(), self.survey.clone()));
    }

    /// A topic or built-in stream, up to where it ends now. Its messages are decoded as `source` says, if there is one.
    pub(crate) async fn input_stream(
        &self,
        project: &str,
        connection: Option<&str>,
        name: &str,
        source: Option<&Source>,
    ) -> Result<Arc<dyn Stream>> {
        let (stream, behind) =
            self.open_stream(project, connection, name, Reading { group: None, to_present_end: true }).await?;
        if let (SourceStream::Kafka(topics), Some(source)) = (behind, source) {
            topics.read_as(source)?;
        }
        Ok(stream)
    }

    pub(crate) async fn open_stream(
        &self,
        project: &str,
        connection: Option<&str>,
        name: &str,
        reading: Reading,
    ) -> Result<(Arc<dyn Stream>, SourceStream)> {
        let Some(connection) = connection else {
            let stream = self.resolver.stream_for(&Caller::system(), project, name).await?;
            let source_stream = SourceStream::BuiltIn(stream.id);
            return Ok((BuiltIn::open(self, stream, reading.to_present_end), source_stream));
        };
        let (connection, name) =
            (self.resolver.connection_for(&Caller::system(), project, connection).await?, name.to_owned());
        let topic = blocking(move || Topics::open(&connection, &name, reading)).await??;
        Ok((topic.clone(), SourceStream::Kafka(topic)))
    }

    /// The stream that a mapping reads, or `None` if it is a built-in one that does not exist yet.
    pub(crate) async fn feed(&self, caller: &Caller, mapping: &Mapping, group: Option<String>) -> Result<Option<Feed>> {
        let name = mapping.from.stream.clone();
        let Some(connection) = &mapping.from.connection else {
            let Some(stream) = self.store.stream(&name).await? else { return Ok(None) };
            caller.require_use(message!("noun-stream"), &name, &stream.project, &mapping.project)?;
            return Ok(Some(self.built_in_feed(stream.id)));
        };
        let brokers = self.resolver.mapping_connection(caller, mapping, "from", connection).await?;
        let schema = self.catalog.bare_schema(&mapping.project, connection, &name).await?;
        Feed::topic(brokers, name, group, schema).await.map(Some)
    }

    fn built_in_feed(&self, id: i64) -> Feed {
        Feed::BuiltIn { store: self.store.clone(), live: self.live.clone(), id }
    }
}
