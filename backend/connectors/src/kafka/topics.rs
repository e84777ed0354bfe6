//! The topics of one source, as one stream.
//!
//! Partitions are numbered by turns: the first of each topic, then the second of each. So none changes its number when
//! a topic grows. A topic with fewer partitions than another leaves numbers vacant, which read as empty partitions.

use std::{sync::Arc, task::Waker};

use weir_model::{
    connection::Connection,
    engine::{Read, Reader, Start, Stream, Watch},
    fault::Fault,
    topology::{Source, stream_names},
};

use super::topic::{Reading, Topic};

/// One topic or several.
pub struct Topics {
    topics: Vec<Arc<Topic>>,
    is_bounded: bool,
}

impl Topics {
    /// `names` is a source's `stream`.
    pub fn open(connection: &Connection, names: &str, reading: Reading) -> Result<Arc<Self>, Fault> {
        let topics = stream_names(names).map(|name| Topic::open(connection, name, reading.clone()));
        Ok(Arc::new(Self { topics: topics.collect::<Result<_, _>>()?, is_bounded: reading.to_present_end }))
    }

    /// Makes its readers decode as the source's `format` says, and [`Start::Given`] stand for the offsets of its `start`.
    pub fn read_as(&self, source: &Source) -> Result<(), Fault> {
        self.topics.iter().try_for_each(|topic| topic.read_as(source))
    }

    /// As [`Topic::commit_offsets`], with the offsets in this stream's order.
    pub fn commit_offsets(&self, offsets: &[i64]) {
        for (first, topic) in self.topics.iter().enumerate() {
            let own = offsets.iter().skip(first).step_by(self.topics.len()).take(topic.partitions() as usize);
            topic.commit_offsets(&own.copied().collect::<Vec<_>>());
        }
    }
}

impl Stream for Topics {
    /// 0 until all topics exist, since the rows of a topic that appeared later would all be late.
    fn partitions(&self) -> u32 {
        let count = self.topics.len() as u32;
        let mut ends =
            (1..).zip(&self.topics).map(|(turn, topic)| Some(topic.partitions().checked_sub(1)? * count + turn));
        ends.try_fold(0, |highest, end| Some(end?.max(highest))).unwrap_or(0)
    }

    fn identity(&self) -> String {
        let ids: Vec<String> = self.topics.iter().map(|topic| topic.identity()).collect();
        if ids.iter().any(String::is_empty) { String::new() } else { ids.join(", ") }
    }

    fn trouble(&self) -> Option<Fault> {
        self.topics.iter().find_map(|topic| topic.trouble())
    }

    fn watch(&self) -> Watch {
        let both = |a: Watch, b: Watch| Watch { since: a.since.max(b.since), until: a.until.min(b.until) };
        self.topics.iter().map(|topic| topic.watch()).fold(Watch::ALWAYS, both)
    }

    fn senders_set_arrival(&self) -> bool {
        self.topics.iter().any(|topic| topic.senders_set_arrival())
    }

    fn open(&self, number: u32, start: Start, waker: Waker) -> Result<Box<dyn Reader>, Fault> {
        let count = self.topics.len() as u32;
        let (topic, partition) = (self.topics[(number % count) as usize].clone(), number / count);
        // A partition that has been read is never vacant. If it is gone, its topic says so.
        if count == 1 || partition < topic.partitions() || matches!(start, Start::Offset(1..)) {
            return Stream::open(&*topic, partition, start, waker);
        }
        Ok(Box::new(Vacancy {
            topic,
            partition,
            waker,
            is_bounded: self.is_bounded,
            gives_metadata: false,
            reader: None,
        }))
    }
}

/// The reader for a partition that its topic does not have yet. It is empty until the topic gains that partition.
struct Vacancy {
    topic: Arc<Topic>,
    partition: u32,
    waker: Waker,
    is_bounded: bool,
    gives_metadata: bool,
    reader: Option<Box<dyn Reader>>,
}

impl Reader for Vacancy {
    fn read(&mut self, limit: usize) -> Result<Read, Fault> {
        if self.reader.is_none() && self.partition < self.topic.partitions() {
            let reader =
                self.reader.insert(Stream::open(&*self.topic, self.partition, Start::Earliest, self.waker.clone())?);
            if self.gives_metadata {
                reader.give_metadata();
            }
        }
        match &mut self.reader {
            Some(reader) => reader.read(limit),
            None if self.is_bounded => Ok(Read::End),
            None => Ok(Read::CaughtUp),
        }
    }

    fn position(&self) -> i64 {
        self.reader.as_ref().map_or(0, |reader| reader.position())
    }

    fn backlog(&self) -> Option<u64> {
        self.reader.as_ref().map_or(Some(0), |reader| reader.backlog())
    }

    fn give_metadata(&mut self) {
        self.gives_metadata = true;
        self.reader.iter_mut().for_each(|reader| reader.give_metadata());
    }

    fn file_header(&self) -> Option<&[u8]> {
        None
    }
}
