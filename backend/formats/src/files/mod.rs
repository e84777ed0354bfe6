//! The one reader of text files, for sources and reconciliations.
//!
//! To a source, files are a stream: each is a partition, and a record's offset is its line number.

mod reader;
mod table;
mod text;

use std::{
    fs::File,
    io::{self, Cursor},
    path::{Path, PathBuf},
    task::Waker,
};

use encoding_rs::Encoding;
use weir_model::{
    engine::{Reader, Start, Stream, Watch},
    fault::Fault,
};

use self::reader::FileReader;
pub use self::table::read_table;
use crate::Layout;

pub const MAX_FILES: usize = 1000;

/// Small enough to be decoded while it is still in the processor's cache.
const BLOCK_BYTES: usize = 384 << 10;

/// A source's files, or the sample that stands in for them.
pub struct Files {
    layout: Layout,
    partitions: Vec<Partition>,
}

enum Partition {
    File(PathBuf),
    Sample(String),
}

impl Files {
    pub fn new(layout: Layout, paths: Vec<PathBuf>) -> Result<Self, Fault> {
        if paths.len() > MAX_FILES {
            return Err(Fault::Permanent(format!(
                "there are {} files, and a source reads up to {MAX_FILES}; join some",
                paths.len()
            )));
        }
        Ok(Self { layout, partitions: paths.into_iter().map(Partition::File).collect() })
    }

    /// Text that is read as one file would be.
    pub fn sample(layout: Layout, text: String) -> Self {
        Self { layout, partitions: vec![Partition::Sample(text)] }
    }

    fn reader(&self, partition: &Partition, start: Start) -> io::Result<FileReader> {
        let block = BLOCK_BYTES.min((64 << 20) / self.partitions.len());
        let mut reader = match partition {
            Partition::File(path) => open(path, self.layout.encoding, block)?,
            Partition::Sample(text) => {
                let text = text.trim_start_matches('\u{feff}').to_owned();
                FileReader::new(partition.name(), Box::new(Cursor::new(text)), None, block)
            }
        };
        reader.top(self.layout.skip_lines)?;
        reader.begin(&self.layout, start)?;
        Ok(reader)
    }
}

fn open(path: &Path, encoding: Option<&'static Encoding>, block: usize) -> io::Result<FileReader> {
    let file = File::open(path)?;
    let gauge = file.try_clone().ok();
    Ok(FileReader::new(path.display().to_string(), text::text_of(file, encoding)?, gauge, block))
}

impl Partition {
    fn name(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Sample(_) => "the sample".to_owned(),
        }
    }
}

impl Stream for Files {
    fn partitions(&self) -> u32 {
        self.partitions.len() as u32
    }

    fn identity(&self) -> String {
        self.partitions.iter().map(Partition::name).collect::<Vec<_>>().join(", ")
    }

    fn trouble(&self) -> Option<Fault> {
        None
    }

    fn watch(&self) -> Watch {
        Watch::ALWAYS
    }

    fn senders_set_arrival(&self) -> bool {
        false
    }

    fn open(&self, partition: u32, start: Start, _: Waker) -> Result<Box<dyn Reader>, Fault> {
        let file = &self.partitions[partition as usize];
        let mut reader = self.reader(file, start).map_err(|cause| Fault::permanent(cause).context(file.name()))?;
        reader.partition = partition;
        Ok(Box::new(reader))
    }
}
