//! Trying a topology on sample input, and finding samples to try it on. Nothing here writes.

use std::{
    collections::HashMap,
    sync::Arc,
    task::Waker,
    time::{Duration, Instant},
};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::sync::Semaphore;
use weir_model::{
    engine::{Answers, MAX_SOURCE_FILES, Preview, Proposal, Read, Start, Stream},
    fault::Fault,
    members::with_key,
    message::message,
    time::Tz,
    topology::{Changes, Source, sample_lines},
    variables::Variables,
};

use super::Editor;
use crate::{Caller, Error, Result, Role, blocking, documents::read_document, topologies::options_for};

pub const MAX_SAMPLE_BYTES: usize = 1 << 20;
pub const PREVIEW_DEADLINE: Duration = Duration::from_secs(10);
/// How many of a stream's newest records make a sample.
const SAMPLE_RECORDS: usize = 200;
const SAMPLE_DEADLINE: Duration = Duration::from_secs(3);
const SAMPLE_POLL: Duration = Duration::from_millis(5);

/// Limits how many previews run at once. One that is past its deadline keeps its permit until it ends, so they cannot
/// pile up.
pub(super) static TURNS: Semaphore = Semaphore::const_new(4);

/// A topology to try, with sample input.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PreviewRequest {
    /// The document, or its text.
    pub topology: Value,
    /// By source id: text with one record a line, or a list of records. A source that is left out
    /// gets the newest records of its stream.
    #[serde(default)]
    pub samples: HashMap<String, Value>,
}

fn check_size(sample: &str) -> Result<()> {
    if sample.len() > MAX_SAMPLE_BYTES {
        return Err(Error::TooLarge(message!("sample-too-large", limit = MAX_SAMPLE_BYTES >> 20)));
    }
    Ok(())
}

impl Editor {
    /// Runs a topology on samples. The caller must be an editor, because its lookups ask real stores.
    pub async fn preview(&self, caller: &Caller, request: PreviewRequest) -> Result<Preview> {
        caller.require_any_role()?;
        let mut document = match request.topology {
            Value::String(text) => match read_document(&text) {
                Ok(document) => document,
                Err(problem) => return Ok(Preview { problems: vec![problem], ..Preview::default() }),
            },
            document => document,
        };
        let (mut draft, _) =
            self.topologies.complete(caller, &mut document, Some("preview"), &Variables::new()).await?;
        // Problems in `tests`, such as a node that is gone, must not block a preview.
        let is_in_tests = |option: &String| option.split('.').next() == Some("tests");
        draft.problems.retain(|problem| problem.node.is_some() || !problem.option.as_ref().is_some_and(is_in_tests));
        caller.require(Role::Editor, &draft.topology.settings.project)?;
        let mut samples: HashMap<String, String> =
            request.samples.into_iter().map(|(id, sample)| (id, sample_lines(&sample))).collect();
        samples.values().try_for_each(|sample| check_size(sample))?;
        let previewing = async {
            let (mut sampled, mut warnings) = (IndexMap::new(), Vec::new());
            for (id, source) in draft.topology.sources() {
                if !samples.contains_key(id) {
                    match self.sample_source(caller, &draft.topology.settings.project, source).await {
                        Ok(sample) => drop(sampled.insert(id.to_owned(), sample)),
                        Err(error) => warnings.push(message!("source-without-sample", id, error)),
                    }
                }
            }
            samples.extend(sampled.clone());
            let lookups = self.resolver.lookups(caller, &draft.topology).await.unwrap_or_else(|error| {
                warnings.push(message!("lookups-find-nothing", error));
                HashMap::new()
            });
            let (toolkit, turn) = (self.toolkit.clone(), TURNS.acquire().await);
            let mut preview = blocking(move || (toolkit.preview(&draft, &samples, lookups), turn).0).await?;
            preview.warnings.extend(warnings);
            Ok(Preview { samples: sampled, ..preview })
        };
        let late = |_| Error::TooLarge(message!("preview-timed-out", limit = format!("{PREVIEW_DEADLINE:?}")));
        tokio::time::timeout(PREVIEW_DEADLINE, previewing).await.map_err(late)?
    }

    /// Proposes a source's format, fields and time field for sample text.
    pub async fn propose(&self, caller: &Caller, sample: &str, zone: Option<Tz>, answers: Answers) -> Result<Proposal> {
        caller.require_any_role()?;
        check_size(sample)?;
        let (toolkit, sample, zone) = (self.toolkit.clone(), sample.to_owned(), zone.unwrap_or(self.config.timezone));
        Ok(blocking(move || toolkit.propose(&sample, zone, &answers)).await??)
    }

    /// Proposes a source's `format` and `fields` for a topic whose schema is in its connection's registry.
    pub async fn propose_from_schema(
        &self,
        caller: &Caller,
        project: &str,
        connection: &str,
        topic: &str,
    ) -> Result<Option<Map<String, Value>>> {
        caller.require(Role::Editor, project)?;
        options_for(&self.resolver.connection_for(caller, project, connection).await?, topic, None).await
    }

    /// The names of the functions that expressions may call.
    pub fn functions(&self) -> Vec<String> {
        self.toolkit.functions()
    }

    /// The newest records of a topic or a built-in stream, one a line.
    pub async fn sample_stream(
        &self,
        caller: &Caller,
        project: &str,
        connection: Option<&str>,
        name: &str,
    ) -> Result<String> {
        let stream = self.stream_to_sample(caller, project, connection, name, None).await?;
        Ok(blocking(move || newest_records(&*stream, false)).await??)
    }

    async fn stream_to_sample(
        &self,
        caller: &Caller,
        project: &str,
        connection: Option<&str>,
        name: &str,
        source: Option<&Source>,
    ) -> Result<Arc<dyn Stream>> {
        let project = match connection {
            // An editor can read any topic of the connection through a topology; a viewer cannot.
            Some(connection) => {
                caller.require(Role::Editor, project)?;
                self.resolver.connection_for(caller, project, connection).await?;
                project.to_owned()
            }
            None => self.streams.get(caller, name).await?.project,
        };
        self.logs.input_stream(&project, connection, name, source).await
    }

    async fn sample_source(&self, caller: &Caller, project: &str, source: &Source) -> Result<String> {
        let Some(pattern) = &source.file else {
            let (connection, name) = (source.connection.as_deref(), source.stream.as_deref().unwrap_or_default());
            let stream = self.stream_to_sample(caller, project, connection, name, Some(source)).await?;
            let as_table = source.changes == Some(Changes::Upsert);
            return Ok(blocking(move || newest_records(&*stream, as_table)).await??);
        };
        if source.connection.is_some() {
            // An editor can read any file of the connection through a topology; a viewer cannot.
            caller.require(Role::Editor, project)?;
        }
        let files =
            self.resolver.files(caller, project, (source.connection.as_deref(), pattern), MAX_SOURCE_FILES).await?;
        let (toolkit, source) = (self.toolkit.clone(), source.clone());
        Ok(blocking(move || {
            // `skip_lines` is applied to the sample again, so blank lines stand in for the lines skipped here.
            let skipped = "\n".repeat((source.skip_lines.unwrap_or(0) as usize).min(MAX_SAMPLE_BYTES / 2));
            let room = MAX_SAMPLE_BYTES - skipped.len();
            read(&*toolkit.files(&source, files)?, 0, Start::Earliest, SAMPLE_RECORDS, room, false)
                .map(|text| skipped + &text)
        })
        .await??)
    }
}

fn newest_records(stream: &dyn Stream, as_table: bool) -> Result<String, Fault> {
    let partitions = stream.partitions().min(SAMPLE_RECORDS as u32);
    let mut sample = String::new();
    for partition in 0..partitions {
        let position = |start| stream.open(partition, start, Waker::noop().clone()).map(|reader| reader.position());
        let (share, room) = (SAMPLE_RECORDS / partitions as usize, MAX_SAMPLE_BYTES / partitions as usize);
        let from = position(Start::Earliest)?.max(position(Start::Latest)? - share as i64);
        sample += &read(stream, partition, Start::Offset(from), share, room, as_table)?;
    }
    Ok(sample)
}

/// Reads records as the lines of a sample. Lines have no keys or tombstones, so `as_table` keeps only the last value of
/// each key, with the key's members merged into it.
fn read(
    stream: &dyn Stream,
    partition: u32,
    start: Start,
    mut records: usize,
    bytes: usize,
    as_table: bool,
) -> Result<String, Fault> {
    let (mut reader, began) = (stream.open(partition, start, Waker::noop().clone())?, Instant::now());
    if as_table {
        reader.give_metadata();
    }
    let header = reader.file_header().filter(|header| !header.is_empty());
    let mut lines = Vec::from_iter(header.map(|header| (None, header.to_vec())));
    let mut size = header.map_or(0, |header| header.len() + 1);
    while records > 0 && began.elapsed() < SAMPLE_DEADLINE {
        match reader.read(records)? {
            Read::Records(chunk) => {
                records = records.saturating_sub(chunk.records.len());
                for record in &chunk.records {
                    let key = chunk.head(record).and_then(|head| head.key.clone());
                    lines.retain(|(known, _)| key.is_none() || *known != key);
                    let line = with_key(key.as_deref().unwrap_or_default(), chunk.value(record));
                    if size + line.len() < bytes {
                        size += line.len() + 1;
                        lines.push((key, line));
                    }
                }
            }
            Read::Pending => std::thread::sleep(SAMPLE_POLL),
            Read::CaughtUp | Read::End => break,
        }
    }
    Ok(lines.iter().map(|(_, line)| format!("{}\n", String::from_utf8_lossy(line))).collect())
}
