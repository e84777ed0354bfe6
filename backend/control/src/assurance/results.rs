//! A topology's results: which nodes make those of one output, and reading them back from its stream.

use std::{collections::HashSet, sync::Arc, task::Waker};

use weir_connectors::kafka::{Flow, PartitionReader, Reading, Topic};
use weir_model::{
    engine::Start,
    fault::Fault,
    problem::Problem,
    records::Message,
    time::Millis,
    topology::{Operator, Output, Topology},
    units::Size,
};

use crate::{Caller, Control, Result, blocking};

const READ_BYTES: usize = 1 << 20;
const READ_RECORDS: usize = 10_000;

/// The output of that id, or else the only one.
pub(super) fn output_of<'a>(topology: &'a Topology, id: Option<&str>) -> Result<(&'a str, &'a Output), Problem> {
    let outputs: Vec<_> = topology.outputs().collect();
    let ids = || outputs.iter().map(|(id, _)| *id);
    match (id, outputs.as_slice()) {
        (None, [only]) => Ok(*only),
        (None, _) => Err(Problem::new(
            "the topology has several outputs",
            format!("name one of: {}", ids().collect::<Vec<_>>().join(", ")),
        )),
        (Some(id), _) => {
            outputs.iter().find(|(known, _)| *known == id).copied().ok_or_else(|| Problem::unknown("output", id, ids()))
        }
    }
    .map_err(|problem| problem.option("output"))
}

/// The topology with only one output and the nodes that feed it.
pub(super) fn narrowed(topology: &Topology, output: Option<&str>) -> Result<Topology, Problem> {
    let (mut needed, mut waiting) = (HashSet::new(), vec![output_of(topology, output)?.0]);
    while let Some(id) = waiting.pop() {
        if let Some(node) = topology.nodes.iter().find(|node| node.id() == id).filter(|_| needed.insert(id)) {
            waiting.extend(node.wiring.input.iter().filter_map(|input| input.split('.').next()));
        }
    }
    let nodes = topology.nodes.iter().filter(|node| needed.contains(node.id())).cloned().collect();
    Ok(Topology { settings: topology.settings.clone(), nodes })
}

/// The longest window in time, or 0.
pub(super) fn longest_window(topology: &Topology) -> Millis {
    let length = |operator: &Operator| match operator {
        Operator::Window(window) => match window.length {
            Size::Time(length) => Some(length.0),
            Size::Rows(_) => None,
        },
        _ => None,
    };
    topology.nodes.iter().filter_map(|node| length(&node.operator)).max().unwrap_or(0)
}

/// Reads an output's stream with its keys and deletes.
pub(super) struct Results {
    control: Control,
    start: Start,
    log: Log,
}

enum Log {
    BuiltIn { stream: i64, offsets: Vec<i64> },
    Kafka { topic: Arc<Topic>, readers: Vec<PartitionReader> },
}

impl Control {
    pub(super) async fn results(&self, project: &str, output: &Output, start: Start) -> Result<Results> {
        let log = match &output.connection {
            None => {
                let stream = self.stream_for(&Caller::system(), project, &output.stream).await?;
                Log::BuiltIn { stream: stream.id, offsets: Vec::new() }
            }
            Some(connection) => {
                let (connection, name) =
                    (self.connection_for(&Caller::system(), project, connection).await?, output.stream.clone());
                let reading = Reading { group: None, to_present_end: false };
                Log::Kafka {
                    topic: blocking(move || Topic::open(&connection, &name, reading)).await??,
                    readers: Vec::new(),
                }
            }
        };
        Ok(Results { control: self.clone(), start, log })
    }
}

impl Results {
    /// Visits some more of each partition, each message with its arrival, and says whether that was all there is for now. It blocks.
    pub fn read(&mut self, mut visit: impl FnMut(Message<'_>, Millis)) -> Result<bool, Fault> {
        let (store, runtime, mut caught_up) = (&self.control.store, &self.control.runtime, true);
        match &mut self.log {
            Log::BuiltIn { stream, offsets } => {
                for (partition, bounds) in (0..).zip(runtime.block_on(store.partitions(*stream))?) {
                    if offsets.len() == partition as usize {
                        offsets.push(runtime.block_on(store.offset_at(*stream, partition, self.start))?);
                    }
                    let offset = &mut offsets[partition as usize];
                    *offset = bounds.first_offset.max(*offset);
                    if *offset < bounds.next_offset {
                        for batch in runtime.block_on(store.read_stream(*stream, partition, *offset, READ_BYTES))? {
                            let unread = batch.messages.iter().skip((*offset - batch.first_offset).max(0) as usize);
                            unread.for_each(|message| visit(message, batch.arrival));
                            *offset = batch.first_offset + batch.messages.len() as i64;
                        }
                    }
                    caught_up &= *offset >= bounds.next_offset;
                }
            }
            Log::Kafka { topic, readers } => {
                let spans = topic.spans();
                for partition in readers.len()..spans.len() {
                    readers.push(topic.reader(partition as u32, self.start, Waker::noop().clone())?);
                }
                for (reader, span) in readers.iter_mut().zip(spans) {
                    let mut next = span.start;
                    let flow = reader.poll(READ_RECORDS, |fetched| {
                        next = fetched.offset + 1;
                        visit(fetched.message, fetched.arrival);
                    })?;
                    caught_up &= flow == Flow::CaughtUp || next >= span.end;
                }
            }
        }
        Ok(caught_up)
    }
}
