//! Offline figures in files: Parquet, CSV or JSON lines, told apart by how each file begins.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use weir_model::{fault::Fault, records::MAX_RECORD_BYTES};

use super::{Cell, EachRow, Figures, Kind, Members, parquet::Parquet, positions};

pub struct Files {
    paths: Vec<PathBuf>,
    columns: Vec<String>,
    kinds: Vec<Kind>,
    encoding: Option<&'static Encoding>,
    delimiter: Option<u8>,
}

impl Files {
    /// `columns` are the ones to read. Markers such as `_SUCCESS` and `.part.crc` are passed over.
    pub fn open(
        mut paths: Vec<PathBuf>,
        columns: &[String],
        encoding: Option<&str>,
        delimiter: Option<char>,
    ) -> Result<Self, Fault> {
        paths.retain(|path| !file_name(path).starts_with(['_', '.']));
        let known = |label: &str| {
            Encoding::for_label(label.as_bytes())
                .ok_or_else(|| Fault::Permanent(format!("`{label}` is not an encoding such as gbk or utf-16le")))
        };
        let ascii = |delimiter: char| {
            u8::try_from(delimiter)
                .ok()
                .filter(u8::is_ascii)
                .ok_or_else(|| Fault::permanent("`delimiter` is not ASCII"))
        };
        let kinds = match paths.first() {
            Some(path) if begins_with(path, b"PAR1")? => {
                Parquet::open(path, columns).map_err(|fault| fault.context(file_name(path)))?.kinds()
            }
            _ => vec![Kind::Text; columns.len()],
        };
        let (encoding, delimiter) = (encoding.map(known).transpose()?, delimiter.map(ascii).transpose()?);
        Ok(Self { paths, columns: columns.to_vec(), kinds, encoding, delimiter })
    }

    fn read_file(&self, path: &Path, each: &mut EachRow<'_>) -> Result<(), Fault> {
        if begins_with(path, b"PAR1")? {
            return Parquet::open(path, &self.columns)?.read(each);
        }
        let file = File::open(path).map_err(Fault::permanent)?;
        let bytes: Box<dyn Read> =
            if begins_with(path, b"\x1f\x8b")? { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let text =
            DecodeReaderBytesBuilder::new().encoding(self.encoding).utf8_passthru(true).strip_bom(true).build(bytes);
        let mut text = BufReader::with_capacity(1 << 16, ShortLines { text, line_bytes: 0 });
        match text.fill_buf().map_err(Fault::permanent)?.trim_ascii_start().first() {
            None => Ok(()),
            Some(b'[') => Err(Fault::permanent("it holds a JSON array; write one object a line")),
            Some(b'{') => self.read_json(text, each),
            Some(_) => {
                let usual = if file_name(path).contains(".tsv") { b'\t' } else { b',' };
                self.read_csv(text, self.delimiter.unwrap_or(usual), each)
            }
        }
    }

    fn read_json(&self, text: impl BufRead, each: &mut EachRow<'_>) -> Result<(), Fault> {
        const MAX_NAMES: usize = 1000;
        let mut names = BTreeSet::new();
        for (index, line) in text.split(b'\n').enumerate() {
            let line = line.map_err(Fault::permanent)?;
            if line.trim_ascii().is_empty() {
                continue;
            }
            let at_line = |fault: Fault| fault.context(format!("line {}", index + 1));
            let mut members = Members::default();
            str::from_utf8(&line).map_err(|_| not_utf8()).and_then(|_| members.add(&line)).map_err(at_line)?;
            if names.len() < MAX_NAMES && self.columns.iter().any(|column| !names.contains(column)) {
                names.extend(members.names().map(str::to_owned));
            }
            each(&self.columns.iter().map(|column| members.cell(column)).collect::<Vec<_>>()).map_err(at_line)?;
        }
        // A member that no line has is a misspelling, not a column of nulls.
        let unknown = self.columns.iter().find(|column| names.len() < MAX_NAMES && !names.contains(*column));
        unknown.map_or(Ok(()), |column| {
            Err(Fault::permanent(weir_model::problem::Problem::unknown(
                "column",
                column,
                names.iter().map(|name| &**name),
            )))
        })
    }

    fn read_csv(&self, text: impl Read, delimiter: u8, each: &mut EachRow<'_>) -> Result<(), Fault> {
        let unreadable = |cause: csv::Error| match cause.kind() {
            csv::ErrorKind::Utf8 { .. } => not_utf8(),
            _ => Fault::permanent(cause),
        };
        let mut reader = csv::ReaderBuilder::new().delimiter(delimiter).from_reader(text);
        let header: Vec<&str> = reader.headers().map_err(unreadable)?.iter().collect();
        let wanted = positions(&self.columns, &header).map_err(|fault| match header.len() {
            1 => Fault::Permanent(format!(
                "its first line has one cell; set `delimiter`, or put the header first: {fault}"
            )),
            _ => fault,
        })?;
        let mut record = csv::StringRecord::new();
        while reader.read_record(&mut record).map_err(unreadable)? {
            if record.iter().all(str::is_empty) {
                continue;
            }
            let cell = |at: &usize| -> Cell { record.get(*at).filter(|text| !text.is_empty()).map(Into::into) };
            let line = record.position().map_or(0, csv::Position::line);
            each(&wanted.iter().map(cell).collect::<Vec<_>>())
                .map_err(|fault| fault.context(format!("line {line}")))?;
        }
        Ok(())
    }
}

impl Figures for Files {
    fn kinds(&self) -> Vec<Kind> {
        self.kinds.clone()
    }

    fn read(self: Box<Self>, each: &mut EachRow<'_>) -> Result<(), Fault> {
        self.paths
            .iter()
            .try_for_each(|path| self.read_file(path, each).map_err(|fault| fault.context(file_name(path))))
    }
}

fn not_utf8() -> Fault {
    Fault::permanent("it is not UTF-8; set `encoding`, such as gbk")
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn begins_with(path: &Path, magic: &[u8]) -> Result<bool, Fault> {
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(magic.len() as u64).read_to_end(&mut start));
    read.map(|_| start == magic).map_err(|cause| Fault::permanent(cause).context(file_name(path)))
}

/// Fails on a line past the limit, before a reader has gathered it in memory.
struct ShortLines<R> {
    text: R,
    line_bytes: usize,
}

impl<R: Read> Read for ShortLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        let line_end = buffer[..count].iter().rposition(|byte| matches!(byte, b'\n' | b'\r'));
        self.line_bytes = line_end.map_or(self.line_bytes + count, |at| count - at);
        if self.line_bytes > MAX_RECORD_BYTES {
            return Err(io::Error::other("a line is longer than the limit of 16 MiB"));
        }
        Ok(count)
    }
}
