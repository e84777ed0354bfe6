//! Opens what a topology reads and writes. Live runs and recomputations both begin here.

mod direct;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use tokio::runtime::Handle;
use weir_connectors::kafka::{Encoder, Reading};
use weir_model::{
    engine::{DEFAULT_BATCH_SIZE, Input, Job, MAX_SOURCE_FILES, Scope, Sink, Start, Toolkit},
    topology::Topology,
};
use weir_schemas::OutputSchema;
use weir_store::Store;

pub(crate) use self::direct::{DirectPublisher, Partitioner};
use crate::{
    Caller, Config, Error, Result,
    area::area,
    blocking,
    catalog::Catalog,
    key_partitions::StoredKeyPartitions,
    logs::{Logs, SourceStream},
    resolver::Resolver,
};

/// Which part of its input a job reads.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct JobOptions {
    /// In place of each source's own `start`.
    pub start: Option<Start>,
    /// Whether the input ends where the logs end now.
    pub bounded: bool,
}

#[derive(Default)]
pub(super) struct Inputs {
    pub by_source: HashMap<String, Input>,
    pub source_streams: Vec<(String, SourceStream)>,
}

/// Where an output's messages go.
#[derive(Debug, Clone)]
pub(crate) enum Destination {
    BuiltIn { stream: i64, partitions: u32 },
    Kafka { connection: String, topic: String },
}

area! {
    /// Makes a topology into a job for an engine, and opens its outputs.
    pub(crate) struct Jobs {
        config: Arc<Config>,
        store: Store,
        toolkit: Arc<dyn Toolkit>,
        key_partitions: Arc<StoredKeyPartitions>,
        resolver: Arc<Resolver>,
        catalog: Arc<Catalog>,
        logs: Arc<Logs>,
    }
    with {
        runtime: Handle = Handle::current(),
    }
}

impl Jobs {
    /// A job that has no state to restore and stores none. The caller changes what it needs.
    pub(crate) async fn job(&self, topology: &Topology, sink: Box<dyn Sink>, options: JobOptions) -> Result<Job> {
        let inputs = self.inputs(topology, options, false).await?;
        self.job_with(topology, inputs.by_source, sink).await
    }

    pub(crate) async fn job_with(
        &self,
        topology: &Topology,
        inputs: HashMap<String, Input>,
        sink: Box<dyn Sink>,
    ) -> Result<Job> {
        Ok(Job {
            topology: topology.clone(),
            inputs,
            lookups: self.resolver.lookups(&Caller::system(), topology).await?,
            sink,
            blobs: None,
            resumes_after_end: true,
            budget: self.config.budget.clone(),
            restore: None,
            scope: Scope::Live,
            replaces: None,
            paused: false,
            batch_size: DEFAULT_BATCH_SIZE,
        })
    }

    /// Opens each source's input. A `live` run reports its Kafka offsets to the consumer group `weir-NAME`.
    pub(crate) async fn inputs(&self, topology: &Topology, options: JobOptions, live: bool) -> Result<Inputs> {
        let (mut inputs, settings) = (Inputs::default(), &topology.settings);
        for (id, source) in topology.sources() {
            let stream = match (&source.file, &source.stream) {
                (Some(pattern), _) => {
                    let place = (source.connection.as_deref(), pattern.as_str());
                    let files =
                        self.resolver.files(&Caller::system(), &settings.project, place, MAX_SOURCE_FILES).await?;
                    let (toolkit, source) = (self.toolkit.clone(), source.clone());
                    blocking(move || toolkit.files(&source, files)).await??
                }
                (None, name) => {
                    let group = live.then(|| format!("weir-{}", settings.name));
                    let (connection, name) = (source.connection.as_deref(), name.as_deref().unwrap_or_default());
                    let reading = Reading { group, to_present_end: options.bounded };
                    let (stream, source_stream) =
                        self.logs.open_stream(&settings.project, connection, name, reading).await?;
                    if let SourceStream::Kafka(topics) = &source_stream {
                        topics.read_as(source)?;
                    }
                    inputs.source_streams.push((id.to_owned(), source_stream));
                    stream
                }
            };
            let start = options.start.map_or_else(|| source.start_in(topology.zone()), Ok);

            inputs.by_source.insert(id.to_owned(), Input::new(stream, start.map_err(Error::BadRequest)?));
        }
        Ok(inputs)
    }

    /// Where each output's messages go, in the order of the outputs.
    pub(crate) async fn destinations(&self, topology: &Topology) -> Result<Vec<Destination>> {
        let mut destinations = Vec::new();
        for (_, output) in topology.outputs() {
            destinations.push(match &output.connection {
                Some(connection) => Destination::Kafka { connection: connection.clone(), topic: output.stream.clone() },
                None => {
                    let stream =
                        self.resolver.stream_for(&Caller::system(), &topology.settings.project, &output.stream).await?;
                    Destination::BuiltIn { stream: stream.id, partitions: stream.partitions.len() as u32 }
                }
            });
        }
        Ok(destinations)
    }

    /// For each output, in order: its encoder for Avro or Protobuf, or `None` if it writes JSON.
    pub(crate) async fn encoders(&self, topology: &Topology) -> Result<Vec<Option<Encoder>>> {
        let (plan, mut encoders) = (self.catalog.plan_of(topology).await?, Vec::new());
        for (id, output) in topology.outputs() {
            let schema = OutputSchema::of(output, &plan.shape_of(id).unwrap_or_default().columns)?;
            encoders.push(match schema.zip(output.connection.as_deref()) {
                Some((schema, name)) => {
                    let connection =
                        self.resolver.connection_for(&Caller::system(), &topology.settings.project, name).await?;
                    Some(Encoder::open(&connection, schema).await?)
                }
                None => None,
            });
        }
        Ok(encoders)
    }
}

/// Opens one client for each Kafka connection among the destinations, and prepares its topics. It blocks.
pub(crate) fn open_writers<W, E>(
    destinations: &[Destination],
    open: impl Fn(&str) -> Result<W, E>,
    prepare: impl Fn(&W, &str) -> Result<(), E>,
) -> Result<BTreeMap<String, W>, E> {
    let mut writers = BTreeMap::new();
    for destination in destinations {
        if let Destination::Kafka { connection, topic } = destination {
            if !writers.contains_key(connection) {
                writers.insert(connection.clone(), open(connection)?);
            }
            prepare(&writers[connection], topic)?;
        }
    }
    Ok(writers)
}
