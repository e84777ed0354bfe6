//! A stream's messages as records. Shippers pack several lines into one message, and each is a record of its own.

use std::ops::Range;

use encoding_rs::Encoding;
use weir_model::records::{Chunk, Record};

use crate::{BYTE_ORDER_MARK, framing::Framing, json};

/// The most records in one message. All of them go into one batch, which is held in memory.
pub const MAX_RECORDS_IN_MESSAGE: usize = 100_000;

/// The chunk in UTF-8, with a replacement character for what is not in the encoding.
pub fn recoded(chunk: &Chunk, encoding: &'static Encoding) -> Chunk {
    let mut recoded = Chunk::default();
    for record in &chunk.records {
        recoded.push(encoding.decode(chunk.value(record)).0.as_bytes(), record.offset, record.arrival);
    }
    recoded
}

/// Puts in each message's place the records that it holds, all with its offset. Gives the indices of those that
/// hold too many, which stay whole.
pub fn split(chunk: &mut Chunk, framing: Framing) -> Vec<u32> {
    let is_array = |text: &[u8]| matches!(framing, Framing::Objects) && json::begins_array(text);
    if memchr::memchr(b'\n', &chunk.bytes).is_none() && !chunk.records.iter().any(|it| is_array(chunk.value(it))) {
        return Vec::new();
    }
    let (mut records, mut overfull) = (Vec::with_capacity(chunk.records.len()), Vec::new());
    for message in &chunk.records {
        let text = chunk.value(message);
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        if memchr::memchr(b'\n', text.trim_ascii_end()).is_none() && !is_array(text) {
            records.push(message.clone());
            continue;
        }
        let (before, start) = (records.len(), message.span.end - text.len() as u32);
        let record =
            |span: Range<usize>| Record { span: start + span.start as u32..start + span.end as u32, ..message.clone() };
        records.extend(framing.all(text).map(|(span, _)| record(span)).take(MAX_RECORDS_IN_MESSAGE + 1));
        if records.len() - before > MAX_RECORDS_IN_MESSAGE {
            records.truncate(before);
            records.push(message.clone());
            overfull.push(before as u32);
        }
    }
    chunk.records = records;
    overfull
}
