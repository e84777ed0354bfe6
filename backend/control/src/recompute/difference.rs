//! What a recomputation has to publish. Its results and the standing ones go through one sort on disk, by stream and key.

use std::path::PathBuf;

use weir_model::{
    fault::Fault,
    message::message,
    records::{Message, Messages},
};
use weir_plan::Plan;
use weir_store::streams::{frame, unframe};

use crate::sorter::{Entry, Sorted, Sorter};

/// An entry's key is its stream's number and the message's key. Its value is one of these tags and the message's value.
const COMPUTED: u8 = b'c';
const STANDING: u8 = b's';
/// The tag of an appended message. Its entry has only the stream's number as key, and the framed message as value.
const APPENDED: u8 = b'a';
const BATCH_BYTES: usize = 1 << 20;

/// Collects computed results and those already published, to find what has to be published or deleted.
pub(crate) struct Difference {
    /// For each output, the index of the first output that writes to the same stream. That index numbers the stream.
    streams: Vec<u16>,
    sorter: Sorter,
    folder: PathBuf,
}

/// The computed and the published value of one key, or one appended message.
#[derive(Default)]
pub(crate) struct KeyValues {
    pub stream: usize,
    pub key: Vec<u8>,
    /// The last value on each side. An empty one is a delete.
    pub computed: Option<Vec<u8>>,
    pub standing: Option<Vec<u8>>,
}

/// Takes messages for the output of this number.
pub(crate) type Write<'a> = dyn FnMut(usize, Messages) -> Result<(), Fault> + 'a;

impl Difference {
    pub fn new(plan: &Plan, folder: PathBuf) -> Self {
        let places = Vec::from_iter(plan.outputs().into_iter().map(|(_, output)| output.place()));
        let first = |place| places.iter().position(|other| other == place).unwrap_or_default() as u16;
        Self { streams: places.iter().map(first).collect(), sorter: Sorter::new(folder.clone()), folder }
    }

    /// One output for each stream that is written: the first that writes to it.
    pub fn streams(&self) -> Vec<usize> {
        (0..self.streams.len()).filter(|output| usize::from(self.streams[*output]) == *output).collect()
    }

    /// A result that replaces the one under its key.
    pub fn add_computed(&mut self, output: usize, message: Message<'_>) -> Result<(), Fault> {
        self.add(output, COMPUTED, message)
    }

    /// A message that is published whatever stands.
    pub fn add_appended(&mut self, output: usize, message: Message<'_>) -> Result<(), Fault> {
        let mut framed = Vec::new();
        frame(message, &mut framed);
        self.add(output, APPENDED, Message { key: None, value: Some(&framed) })
    }

    pub fn add_standing(&mut self, output: usize, message: Message<'_>) -> Result<(), Fault> {
        self.add(output, STANDING, message)
    }

    fn add(&mut self, output: usize, tag: u8, Message { key, value }: Message<'_>) -> Result<(), Fault> {
        let stream = self.streams[output].to_be_bytes();
        self.sorter.push(&[&stream, key.unwrap_or_default()], &[&[tag], value.unwrap_or_default()])
    }

    pub fn each(self, mut visit: impl FnMut(KeyValues) -> Result<(), Fault>) -> Result<(), Fault> {
        let mut sorted = self.sorter.finish()?;
        while let Some(outcome) = next(&mut sorted)? {
            visit(outcome)?;
        }
        Ok(())
    }

    /// Writes a delete for each published key that has no computed result, if `may_delete` allows it. Gives the results
    /// that are left to write: those that differ from what is published, or with `republish` all. Deletes come first,
    /// because an old key and a new one may be the same row of a table.
    pub fn write_deletes(
        self,
        republish: bool,
        may_delete: impl Fn(usize, &[u8]) -> bool,
        write: &mut Write<'_>,
    ) -> Result<NewResults, Fault> {
        let mut news = Self {
            sorter: Sorter::new(self.folder.clone()),
            streams: self.streams.clone(),
            folder: self.folder.clone(),
        };
        let mut deletes = WriteBuffer::new(write);
        self.each(|KeyValues { stream, key, computed, standing }| {
            let [computed, standing] = [computed, standing].map(Option::unwrap_or_default);
            let key = Some(&key[..]).filter(|key| !key.is_empty());
            match key {
                Some(key) if computed.is_empty() && !standing.is_empty() && may_delete(stream, key) => {
                    deletes.push(stream, Message { key: Some(key), value: None })
                }
                _ if computed.is_empty() || (computed == standing && !republish) => Ok(()),
                _ => news.add_appended(stream, Message { key, value: Some(&computed) }),
            }
        })?;
        deletes.flush()?;
        Ok(NewResults(news))
    }
}

/// The results that are to be published after the deletes.
pub(crate) struct NewResults(Difference);

impl NewResults {
    pub fn write(self, write: &mut Write<'_>) -> Result<(), Fault> {
        let mut batch = WriteBuffer::new(write);
        self.0.each(|KeyValues { stream, key, computed, .. }| {
            batch.push(stream, Message { key: Some(&key), value: computed.as_deref() })
        })?;
        batch.flush()
    }
}

fn next(sorted: &mut Sorted) -> Result<Option<KeyValues>, Fault> {
    let Some(Entry { key: sort_key, mut value }) = sorted.take()? else { return Ok(None) };
    let (stream, key) = sort_key.split_at(size_of::<u16>());
    let stream = u16::from_be_bytes([stream[0], stream[1]]).into();
    let mut outcome = KeyValues { stream, key: key.to_vec(), ..KeyValues::default() };
    loop {
        match value.remove(0) {
            COMPUTED => outcome.computed = Some(value),
            STANDING => outcome.standing = Some(value),
            _ => {
                let message =
                    unframe(&mut &value[..]).ok_or_else(|| Fault::Permanent(message!("sorted-file-damaged")))?;
                outcome.key = message.key.unwrap_or_default().to_vec();
                outcome.computed = message.value.map(<[u8]>::to_vec);
                return Ok(Some(outcome));
            }
        }
        if sorted.next_key() != Some(&sort_key) {
            return Ok(Some(outcome));
        }
        value = sorted.take()?.unwrap_or_default().value;
    }
}

/// Gathers the messages of one stream after another.
struct WriteBuffer<'a, 'w> {
    write: &'a mut Write<'w>,
    stream: usize,
    messages: Messages,
}

impl<'a, 'w> WriteBuffer<'a, 'w> {
    fn new(write: &'a mut Write<'w>) -> Self {
        Self { write, stream: 0, messages: Messages::default() }
    }

    fn push(&mut self, stream: usize, message: Message<'_>) -> Result<(), Fault> {
        if stream != self.stream || self.messages.size() >= BATCH_BYTES {
            self.flush()?;
        }
        self.stream = stream;
        self.messages.push(message);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Fault> {
        if self.messages.is_empty() { Ok(()) } else { (self.write)(self.stream, std::mem::take(&mut self.messages)) }
    }
}
