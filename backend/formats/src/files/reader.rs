//! One file, cut into records block by block.

use std::{io, mem};

use weir_model::{
    engine::{Read, Reader, Start},
    fault::Fault,
    message::{Message, message},
    records::{Chunk, MAX_RECORD_BYTES, Metadata, Record},
    time,
};

use super::{
    content::Origin,
    folders,
    text::{Text, has_lone_returns},
};
use crate::{Layout, MAX_TITLE_LINES, csv, framing::Framing};

/// How far from the top of a file its header is sought, and from its end its footer.
const MAX_MARGIN_BYTES: usize = 1 << 20;

/// The [`Reader`] of one file or sample.
pub struct FileReader {
    name: String,
    pub partition: u32,
    gives_metadata: bool,
    input: Text,
    /// Tells how far the file has been read. A sample has none.
    origin: Option<Origin>,
    /// Known for Parquet, which has neither a title nor a footer.
    pub row_count: Option<u64>,
    /// See [`folders::opening`].
    pub opening: Vec<u8>,
    block: usize,
    framing: Framing,
    header: Vec<u8>,
    /// What has been read, and where the next record starts in it.
    buffer: Vec<u8>,
    at: usize,
    offset: i64,
    /// Whether the buffer holds all that is left of the file.
    complete: bool,
    lone_returns: bool,
    /// How many of the last lines are held back.
    footer: usize,
    /// Whether they are only held to be checked for a total.
    checks_footer: bool,
}

impl FileReader {
    /// It reads `block` bytes at a time.
    pub fn new(name: String, input: Text, origin: Option<Origin>, block: usize) -> Self {
        let (header, buffer, complete, lone_returns, checks_footer) = Default::default();
        Self {
            name,
            partition: 0,
            gives_metadata: false,
            input,
            origin,
            row_count: None,
            opening: Vec::new(),
            block,
            framing: Framing::Lines,
            header,
            buffer,
            at: 0,
            offset: 1,
            complete,
            lone_returns,
            footer: 0,
            checks_footer,
        }
    }

    /// Passes over `skip_lines`, and gives the text that follows, which shows how the file is to be read.
    pub fn top(&mut self, skip_lines: u32) -> io::Result<&[u8]> {
        self.fill_top()?;
        // A log that was truncated under its writer begins with a hole of zeros.
        while self.buffer.starts_with(&[0; 4]) {
            self.at = self.buffer.iter().take_while(|byte| **byte == 0).count();
            self.fill()?;
            self.fill_top()?;
        }
        self.lone_returns = has_lone_returns(&self.buffer);
        self.end_lines_in_feeds(0);
        self.skip_to(if self.row_count.is_some() { 1 } else { i64::from(skip_lines) + 1 })?;
        self.fill_top()?;
        Ok(&self.buffer[self.at..])
    }

    /// Goes from the top to the record at `start`.
    pub fn begin(&mut self, layout: &Layout, start: Start) -> io::Result<()> {
        let beginning = layout.format.begin(&self.buffer[self.at..]).map_err(io::Error::other)?;
        self.skip_to(self.offset + beginning.lines)?;
        (self.framing, self.header) = (beginning.framing, beginning.header);
        self.checks_footer = layout.skip_footer.is_none() && !self.header.is_empty();
        self.footer = if self.checks_footer {
            csv::FOOTER_LINES
        } else {
            layout.skip_footer.filter(|_| self.row_count.is_none()).unwrap_or(0).into()
        };
        match start {
            Start::Offset(offset) if !self.skip_to(offset)? => {
                Err(io::Error::other(message!("file-has-shrunk", count = offset - 1)))
            }
            _ => Ok(()),
        }
    }

    /// Names an offset by what the offsets count.
    pub fn place(&self, number: i64) -> Message {
        if let Framing::Objects = self.framing {
            message!("object-number", number)
        } else if self.row_count.is_some() {
            message!("row-number", number)
        } else {
            message!("line-number", number)
        }
    }

    /// Whether the file reaches that offset.
    fn skip_to(&mut self, offset: i64) -> io::Result<bool> {
        while self.offset < offset && self.frame(4096, offset)?.is_some() {}
        Ok(self.offset >= offset)
    }

    fn fill_top(&mut self) -> io::Result<()> {
        let is_enough = |top: &[u8]| {
            top.len() >= MAX_MARGIN_BYTES || memchr::memchr_iter(b'\n', top).nth(MAX_TITLE_LINES + 1).is_some()
        };
        while !self.complete && !is_enough(&self.buffer[self.at..]) {
            self.fill()?;
        }
        Ok(())
    }

    fn fill(&mut self) -> io::Result<()> {
        self.buffer.drain(..mem::take(&mut self.at));
        let held = self.buffer.len();
        self.buffer.resize(held + self.block.max(held), 0);
        let mut filled = held;
        // An unfinished record is searched again after each fill. Doubling the buffer keeps that work linear.
        while !self.complete && (filled == held || filled < 2 * held) {
            let read = self.input.read(&mut self.buffer[filled..])?;
            (filled, self.complete) = (filled + read, read == 0);
        }
        self.buffer.truncate(filled);
        self.end_lines_in_feeds(held);
        Ok(())
    }

    fn end_lines_in_feeds(&mut self, from: usize) {
        if self.lone_returns {
            self.buffer[from..].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
    }

    /// Where the lines begin that may turn out to be the footer. Empty ones do not count.
    fn footer_start(&self) -> usize {
        let (mut start, mut wanted) = (self.buffer.len(), self.footer);
        let earliest = self.at.max(start.saturating_sub(MAX_MARGIN_BYTES));
        while wanted > 0 && start > earliest {
            let line = &self.buffer[earliest..start - 1];
            let end = mem::replace(&mut start, memchr::memrchr(b'\n', line).map_or(earliest, |at| earliest + at + 1));
            wanted -= usize::from(!self.framing.is_blank(&self.buffer[start..end]));
        }
        start
    }

    /// Finds up to `limit` records that start before the offset `until`, and moves past them.
    fn frame(&mut self, limit: usize, until: i64) -> io::Result<Option<Vec<Record>>> {
        let (mut records, arrival) = (Vec::with_capacity(limit.min(2048)), time::now());
        loop {
            if let Framing::Rows(dialect) = self.framing
                && self.complete
                && mem::take(&mut self.checks_footer)
            {
                csv::check_footer(dialect, &self.header, &self.buffer[self.at..], self.offset)
                    .map_err(io::Error::other)?;
                self.footer = 0;
            }
            let text = &self.buffer[..self.footer_start()];
            while records.len() < limit
                && self.offset < until
                && let Some(frame) = self.framing.first(&text[self.at..], self.complete)
            {
                let span = (self.at + frame.record.start) as u32..(self.at + frame.record.end) as u32;
                records.push(Record { span, offset: self.offset, arrival });
                (self.at, self.offset) = (self.at + frame.next, self.offset + frame.steps);
            }
            if !records.is_empty() || self.complete {
                return Ok((!records.is_empty()).then_some(records));
            }
            self.cut_overlong_record()?;
            self.fill()?;
        }
    }

    /// Of a line past the limit, only enough is kept for the decoder to refuse it.
    fn cut_overlong_record(&mut self) -> io::Result<()> {
        let rest = &self.buffer[self.at..];
        match self.framing {
            Framing::Objects if rest.len() > MAX_RECORD_BYTES + MAX_MARGIN_BYTES => {
                let (number, limit) = (self.offset, MAX_RECORD_BYTES >> 20);
                return Err(io::Error::other(message!("object-does-not-end", number, limit)));
            }
            Framing::Lines | Framing::Rows(_) if memchr::memchr(b'\n', rest).is_none() => {
                self.buffer.truncate(self.at + MAX_RECORD_BYTES + 1);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn fault(&self, error: io::Error) -> Fault {
        match &self.origin {
            Some(origin) => origin.fault(error),
            None => Fault::Permanent(error.into()),
        }
    }

    pub fn next_chunk(&mut self, limit: usize) -> Result<Option<Chunk>, Fault> {
        let chunk = self.cut_chunk(limit).map_err(|error| self.fault(error))?;
        Ok(if self.opening.is_empty() { chunk } else { chunk.map(|chunk| folders::add(&self.opening, chunk)) })
    }

    fn cut_chunk(&mut self, limit: usize) -> io::Result<Option<Chunk>> {
        let Some(mut records) = self.frame(limit, i64::MAX)? else { return Ok(None) };
        let start = records[0].span.start;
        let metadata = self.gives_metadata.then(|| Metadata::of(&self.name, self.partition));
        // The smaller part of the buffer is the one to copy.
        if start == 0 && self.at > self.buffer.len() / 2 {
            let rest = self.buffer.split_off(mem::take(&mut self.at));
            return Ok(Some(Chunk { bytes: mem::replace(&mut self.buffer, rest), records, metadata }));
        }
        records.iter_mut().for_each(|record| record.span = record.span.start - start..record.span.end - start);
        Ok(Some(Chunk { bytes: self.buffer[start as usize..self.at].to_vec(), records, metadata }))
    }
}

impl Reader for FileReader {
    fn read(&mut self, limit: usize) -> Result<Read, Fault> {
        let chunk = self.next_chunk(limit).map_err(|fault| fault.context(Message::verbatim(&self.name)))?;
        Ok(chunk.map_or(Read::End, Read::Records))
    }

    fn position(&self) -> i64 {
        self.offset
    }

    /// An estimate, from the share of the file that the records so far took.
    fn backlog(&self) -> Option<u64> {
        if let Some(rows) = self.row_count {
            return Some((rows + 1).saturating_sub(self.offset.unsigned_abs()));
        }
        let (read, size) = self.origin.as_ref()?.progress()?;
        Some((self.offset as f64 * size.saturating_sub(read) as f64 / read.max(1) as f64) as u64)
    }

    fn give_metadata(&mut self) {
        self.gives_metadata = true;
    }

    fn file_header(&self) -> Option<&[u8]> {
        Some(&self.header)
    }
}
