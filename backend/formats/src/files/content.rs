//! Opening a file, which is Parquet or text by what it begins with.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Seek},
};

use encoding_rs::Encoding;
use parquet::file::reader::Length;
use weir_model::{engine::InputFile, fault::Fault};

use super::{
    parquet::{Parquet, is_parquet},
    remote::Remote,
    text::{Text, text_of},
};

/// A request to a bucket fetches this many of the reader's blocks.
const BLOCKS_A_FETCH: usize = 4;

/// An opened file: text, or Parquet.
pub enum Content {
    Text(Text),
    Parquet(Box<Parquet>),
}

/// Where a file's bytes come from.
pub enum Origin {
    Local(File),
    Remote(Remote),
}

impl Origin {
    pub fn of(file: &InputFile, block: usize) -> Result<Self, Fault> {
        Ok(match file {
            InputFile::Local(path) => Self::Local(File::open(path).map_err(Fault::permanent)?),
            InputFile::Remote(file) => Self::Remote(Remote::new(file.clone(), BLOCKS_A_FETCH * block)),
        })
    }

    /// Opens it as Parquet or text, by its first bytes. Of Parquet, only the `wanted` columns are read.
    pub fn open(&self, encoding: Option<&'static Encoding>, wanted: &[String]) -> io::Result<Content> {
        let bytes: Text = match self {
            Self::Local(file) => Box::new(file.try_clone()?),
            Self::Remote(remote) => Box::new(remote.reader(0)),
        };
        let mut bytes = BufReader::new(bytes);
        if !is_parquet(bytes.fill_buf()?) {
            return text_of(bytes, encoding).map(Content::Text);
        }
        Ok(Content::Parquet(Box::new(match self {
            Self::Local(file) => Parquet::open(file.try_clone()?, wanted)?,
            Self::Remote(remote) => Parquet::open(remote.clone(), wanted)?,
        })))
    }

    /// How many bytes of text have been read, and how many there are.
    pub fn progress(&self) -> Option<(u64, u64)> {
        match self {
            Self::Local(file) => (&*file).stream_position().ok().zip(Some(file.metadata().ok()?.len())),
            Self::Remote(remote) => Some((remote.position(), remote.len())),
        }
    }

    /// Turns a read error into a fault. A bucket's own fault is preferred, since it may be transient.
    pub fn fault(&self, error: io::Error) -> Fault {
        let of_bucket = if let Self::Remote(remote) = self { remote.fault() } else { None };
        of_bucket.unwrap_or_else(|| Fault::Permanent(error.into()))
    }
}
