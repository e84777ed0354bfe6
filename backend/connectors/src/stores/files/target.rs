//! Appended rows as files in Hive's folders. A batch gives one file for each folder, which has the batch's name. So a
//! batch that comes again finds the files that it has written, and writes only the others.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{
    connection::Connection,
    engine::NULL_FOLDER,
    fault::Fault,
    mapping::{Mapping, SentBatch},
    message::{Message, message},
    problem::Problem,
    time::Tz,
    topology::one_or_many,
    units::Interval,
    value::Type,
};

use super::{Place, encode};
use crate::{
    offline::is_unfinished,
    stores::StoreFailure,
    targets::{Bulk, Inspection, Row, Shape, Target, WriteContext, bulk, read_to},
};

/// Holds the notes of batches and the files that are not whole yet. Readers pass over it for its `_`.
const OWN_FOLDER: &str = "_weir";
const FLUSH_EVERY: Duration = Duration::from_secs(300);
const CONCURRENT_FILES: usize = 8;
/// What disks allow a name, and what is left of the 1,024 bytes that S3 allows a path.
const MAX_NAME_BYTES: usize = 255;
const MAX_FOLDER_BYTES: usize = 700;

/// A folder of Parquet or JSON files.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct To {
    /// The folder, below the connection's.
    #[schemars(extend("aliases" = ["table", "path"]))]
    folder: String,
    /// What the files are: `parquet`, or `json` with an object on each line.
    #[serde(default)]
    format: Format,
    /// The columns that name a row's folders, as in `dt=2026-03-01/hour=08`. The files leave them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    partition_by: Vec<String>,
    /// The least time between two batches of a partition. Each makes a file in each of its folders. Default: `5m`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("tuning" = true))]
    flush_every: Option<Interval>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    Parquet,
    Json,
}

/// Writes a mapping's rows as Parquet or JSON files.
pub struct FilesTarget {
    place: Result<Place, Fault>,
    to: To,
    flush_every: Duration,
    zone: Tz,
}

/// Escapes what Hive escapes in a folder's name.
fn escape(text: &str) -> String {
    let is_special = |c: char| c.is_ascii_control() || "\"#%'*/:=?\\[]^{".contains(c);
    text.chars().map(|c| if is_special(c) { format!("%{:02X}", c as u32) } else { c.to_string() }).collect()
}

impl FilesTarget {
    pub fn open(connection: &Connection, mapping: &Mapping) -> Result<Self, Problem> {
        let mut to: To = read_to(&mapping.to)?;
        to.folder = to.folder.trim_matches('/').to_owned();
        if to.folder.split('/').any(|name| name.is_empty() || is_unfinished(name) || name.contains(char::is_control)) {
            let remedy = message!("write-folder-names");
            return Err(Problem::new(message!("folder-outside-connection"), remedy).option("to.folder"));
        }
        if !mapping.key.is_empty() {
            let remedy = message!("write-empty-key");
            return Err(Problem::new(message!("files-cannot-change-rows"), remedy).option("key"));
        }
        let flush_every = bulk::flush_interval(to.flush_every, FLUSH_EVERY)?;
        Ok(Self { place: Place::open(connection), to, flush_every, zone: mapping.zone() })
    }

    /// A failure to open the place shows only here, so that a missing folder is an outage and not an invalid mapping.
    fn place(&self) -> Result<&Place, Fault> {
        self.place.as_ref().map_err(Fault::clone)
    }

    /// The places of the columns that name folders, and of those that go into the files.
    fn columns(&self, shape: &Shape) -> Result<(Vec<usize>, Vec<usize>), Problem> {
        let names = || shape.columns.iter().map(|column| column.name.as_str());
        let mut naming = Vec::new();
        for name in &self.to.partition_by {
            let place = names()
                .position(|known| known == name)
                .ok_or_else(|| Problem::unknown(message!("noun-column"), name, names()))?;
            let kind = shape.columns[place].kind;
            if !matches!(kind, Type::String | Type::Int | Type::Date | Type::Bool) {
                let remedy = message!("compute-a-day");
                return Err(Problem::new(message!("folder-for-each-row", name, kind), remedy));
            }
            if naming.contains(&place) {
                return Err(Problem::new(message!("named-twice", name), message!("name-each-once")));
            }
            naming.push(place);
        }
        let stored = Vec::from_iter((0..shape.columns.len()).filter(|place| !naming.contains(place)));
        if stored.is_empty() {
            return Err(Problem::new(message!("no-column-for-files"), message!("leave-one-out")));
        }
        Ok((naming, stored))
    }

    fn folder_of(&self, shape: &Shape, naming: &[usize], row: &Row) -> Result<String, StoreFailure> {
        let mut folder = self.to.folder.clone();
        for place in naming {
            let (column, value) = (&shape.columns[*place].name, row.values[*place].text(self.zone));
            // To Hive, empty text is null too.
            let value = value.filter(|text| !text.is_empty()).map_or(NULL_FOLDER.to_owned(), |text| escape(&text));
            let name = format!("{}={value}", escape(column));
            if name.len() > MAX_NAME_BYTES || folder.len() + name.len() > MAX_FOLDER_BYTES {
                return Err(StoreFailure::Refused(message!("folder-name-too-long", column)));
            }
            folder.extend(["/", &name]);
        }
        Ok(folder)
    }

    fn own_file(&self, context: WriteContext<'_>, ending: &str) -> String {
        format!("{}/{OWN_FOLDER}/{}_{}.{ending}", self.to.folder, context.mapping, context.lane())
    }
}

#[async_trait]
impl Target for FilesTarget {
    fn batch_rows(&self) -> usize {
        200_000
    }

    fn bulk(&self) -> Option<&dyn Bulk> {
        Some(self)
    }

    /// A late write changes nothing, since the next holder writes the same batch under the same name.
    fn is_fenced(&self) -> bool {
        true
    }

    async fn inspect(&self, shape: &Shape) -> Result<Inspection, Fault> {
        self.is_empty().await?;
        let problem = self.columns(shape).err().filter(|_| shape.settled);
        Ok(Inspection {
            problems: Vec::from_iter(problem.map(|it| it.option("to.partition_by"))),
            ..Inspection::default()
        })
    }

    async fn create(&self, _: &str) -> Result<(), Fault> {
        Ok(())
    }

    async fn is_empty(&self) -> Result<bool, Fault> {
        Ok(!self.place()?.has_data(&self.to.folder).await?)
    }

    async fn write(&self, shape: &Shape, context: WriteContext<'_>, rows: &[Row]) -> Result<(), StoreFailure> {
        let (place, (naming, stored)) = (self.place()?, self.columns(shape).map_err(Fault::from)?);
        // Every file is made before one is written: the halves of a batch that is refused have other names.
        let files = tokio::task::block_in_place(|| {
            let mut folders = BTreeMap::<String, Vec<&Row>>::new();
            for run in rows.chunk_by(|a, b| naming.iter().all(|place| a.values[*place] == b.values[*place])) {
                folders.entry(self.folder_of(shape, &naming, &run[0])?).or_default().extend(run);
            }
            let file = |(folder, rows): (String, Vec<&Row>)| match self.to.format {
                Format::Json => {
                    Ok((format!("{folder}/{}.json", context.batch), encode::json(shape, &stored, &rows, self.zone)))
                }
                Format::Parquet => encode::parquet(shape, &stored, &rows, self.zone)
                    .map(|bytes| (format!("{folder}/{}.parquet", context.batch), bytes))
                    .map_err(|cause| StoreFailure::Refused(Message::verbatim(cause))),
            };
            folders.into_iter().map(file).collect::<Result<Vec<_>, StoreFailure>>()
        })?;
        let publish = |(number, (path, bytes)): (usize, (String, Vec<u8>))| async move {
            let draft = format!("{}/{OWN_FOLDER}/{}-{number}.draft", self.to.folder, context.batch);
            if place.has(&path).await? { Ok(()) } else { place.publish(&path, &draft, bytes).await }
        };
        let published = Vec::from_iter(files.into_iter().enumerate().map(publish));
        Ok(stream::iter(published).buffer_unordered(CONCURRENT_FILES).try_collect().await?)
    }
}

#[async_trait]
impl Bulk for FilesTarget {
    fn flush_every(&self) -> Duration {
        self.flush_every
    }

    async fn last_batch(&self, context: WriteContext<'_>) -> Result<Option<SentBatch>, Fault> {
        let note = self.place()?.get(&self.own_file(context, "sent")).await?;
        Ok(note.and_then(|note| serde_json::from_slice(&note).ok()))
    }

    async fn note_batch(&self, context: WriteContext<'_>, batch: SentBatch) -> Result<(), Fault> {
        self.place()?.put(&self.own_file(context, "sent"), serde_json::to_vec(&batch).map_err(Fault::permanent)?).await
    }
}
