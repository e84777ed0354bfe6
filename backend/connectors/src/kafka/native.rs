//! The calls of librdkafka that the `rdkafka` crate does not wrap: reading and writing many messages at
//! once, waiting for a flush without polling, and a topic's id.
//!
//! Each handle here holds its client, which so outlives it. librdkafka's handles are thread-safe.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, CString, c_void},
    ptr::{self, NonNull},
    slice,
    sync::Arc,
    task::Waker,
    time::Duration,
};

use rdkafka::{
    bindings::*,
    client::Client,
    consumer::{BaseConsumer, Consumer},
    error::RDKafkaErrorCode as Code,
    producer::{BaseProducer, Producer},
};
use weir_model::{
    records::{Headers, Message},
    time::Millis,
};

use super::client::Listener;

/// The most messages that are taken from a queue in one call.
pub const BATCH: usize = 256;

fn c_name(topic: &str) -> Result<CString, Code> {
    CString::new(topic).map_err(|_| Code::InvalidTopic)
}

fn checked(error: rd_kafka_resp_err_t) -> Result<(), Code> {
    match Code::from(error) {
        Code::NoError => Ok(()),
        code => Err(code),
    }
}

/// A record as a consumer has received it. It borrows from librdkafka's buffer.
#[derive(Debug, Clone, Copy)]
pub struct Fetched<'a> {
    pub message: Message<'a>,
    pub headers: LazyHeaders<'a>,
    pub offset: i64,
    /// Its timestamp, which a producer may leave out.
    pub arrival: Option<Millis>,
}

/// The messages that have been fetched for one partition.
pub struct Queue {
    queue: NonNull<rd_kafka_queue_t>,
    topic: CString,
    partition: i32,
    _waker: Box<Waker>,
    pub consumer: Arc<BaseConsumer<Listener>>,
}

// SAFETY: a queue may be used from any thread.
unsafe impl Send for Queue {}

impl Queue {
    /// Gives a partition a queue of its own.
    /// Call it before the partition is assigned. `waker` is woken whenever the queue stops being empty.
    pub fn split(
        consumer: Arc<BaseConsumer<Listener>>,
        topic: &str,
        partition: u32,
        waker: Waker,
    ) -> Result<Self, Code> {
        unsafe extern "C" fn wake(_: *mut rd_kafka_t, waker: *mut c_void) {
            // SAFETY: the callback is removed, under the queue's lock, before the waker is freed.
            unsafe { &*waker.cast::<Waker>() }.wake_by_ref();
        }
        let (name, waker) = (c_name(topic)?, Box::new(waker));
        // SAFETY: the client is alive, and the name is copied.
        let queue = unsafe {
            let queue = rd_kafka_queue_get_partition(consumer.client().native_ptr(), name.as_ptr(), partition as i32);
            let queue = NonNull::new(queue).ok_or(Code::UnknownPartition)?;
            rd_kafka_queue_forward(queue.as_ptr(), ptr::null_mut());
            rd_kafka_queue_cb_event_enable(queue.as_ptr(), Some(wake), ptr::from_ref(&*waker).cast_mut().cast());
            queue
        };
        Ok(Self { queue, topic: name, partition: partition as i32, _waker: waker, consumer })
    }

    /// Where the last fetch found the partition's log to end, records of open transactions included.
    pub fn log_end(&self) -> i64 {
        let (client, mut first, mut end) = (self.consumer.client().native_ptr(), 0, 0);
        // SAFETY: the client is alive, and only the two numbers are written.
        unsafe { rd_kafka_get_watermark_offsets(client, self.topic.as_ptr(), self.partition, &mut first, &mut end) };
        end
    }

    /// Hands over up to `limit` waiting messages, or errors with their offset, and says how many.
    pub fn take(&mut self, limit: usize, mut visit: impl FnMut(Result<Fetched<'_>, (Code, i64)>)) -> usize {
        let mut batch = [ptr::null_mut(); BATCH];
        // SAFETY: there is room for as many as are asked for.
        let count =
            unsafe { rd_kafka_consume_batch_queue(self.queue.as_ptr(), 0, batch.as_mut_ptr(), limit.min(BATCH)) };
        let taken = &batch[..usize::try_from(count).unwrap_or(0)];
        for &pointer in taken {
            // SAFETY: each message is ours until it is destroyed, and `visit` cannot keep what it is lent.
            unsafe {
                let raw = &*pointer;
                let part = |at: *mut c_void, length| (!at.is_null()).then(|| slice::from_raw_parts(at.cast(), length));
                visit(checked(raw.err).map_err(|code| (code, raw.offset)).map(|()| Fetched {
                    message: Message { key: part(raw.key, raw.key_len), value: part(raw.payload, raw.len) },
                    headers: LazyHeaders::OfMessage(raw),
                    offset: raw.offset,
                    arrival: Some(rd_kafka_message_timestamp(pointer, ptr::null_mut())).filter(|time| *time >= 0),
                }));
                rd_kafka_message_destroy(pointer);
            }
        }
        taken.len()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: this gives up the one reference that `split` took.
        unsafe {
            rd_kafka_queue_cb_event_enable(self.queue.as_ptr(), None, ptr::null_mut());
            rd_kafka_queue_destroy(self.queue.as_ptr());
        }
    }
}

/// A fetched message's headers, which are parsed only if they are asked for.
#[derive(Debug, Clone, Copy)]
pub enum LazyHeaders<'a> {
    OfMessage(&'a rd_kafka_message_t),
    Copied(&'a Headers),
}

impl LazyHeaders<'_> {
    pub fn to_vec(self) -> Headers {
        let message = match self {
            Self::OfMessage(message) => message,
            Self::Copied(headers) => return headers.clone(),
        };
        let (mut list, mut headers) = (ptr::null_mut(), Vec::new());
        let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
        // SAFETY: the list and what it lends belong to the message, which is alive. They are copied at once.
        unsafe {
            let has_some = checked(rd_kafka_message_headers(message, &mut list)).is_ok();
            while has_some
                && checked(rd_kafka_header_get_all(list, headers.len(), &mut name, &mut value, &mut size)).is_ok()
            {
                let value = (!value.is_null()).then(|| slice::from_raw_parts(value.cast::<u8>(), size).to_vec());
                headers.push((CStr::from_ptr(name).to_string_lossy().into_owned(), value));
            }
        }
        headers
    }
}

/// A topic that a producer writes to.
pub struct TopicHandle {
    topic: NonNull<rd_kafka_topic_t>,
    _producer: Arc<BaseProducer<Listener>>,
}

// SAFETY: a topic's handle may be used from any thread, also from several at once.
unsafe impl Send for TopicHandle {}
unsafe impl Sync for TopicHandle {}

impl TopicHandle {
    pub fn new(producer: Arc<BaseProducer<Listener>>, topic: &str) -> Result<Self, Code> {
        let name = c_name(topic)?;
        // SAFETY: the client is alive, and the name is copied.
        let topic = unsafe { rd_kafka_topic_new(producer.client().native_ptr(), name.as_ptr(), ptr::null_mut()) };
        Ok(Self { topic: NonNull::new(topic).ok_or(Code::InvalidTopic)?, _producer: producer })
    }

    /// Queues copies of the messages, for a partition or for any.
    pub fn produce<'a>(&self, partition: Option<u32>, messages: impl Iterator<Item = Message<'a>>) -> Result<(), Code> {
        const ANY: i32 = -1;
        let start = |part: Option<&[u8]>| part.map_or(ptr::null_mut(), |bytes| bytes.as_ptr().cast_mut().cast());
        let mut raw = messages.map(|message| rd_kafka_message_t {
            err: rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR,
            rkt: ptr::null_mut(),
            partition: partition.map_or(ANY, |number| number as i32),
            payload: start(message.value),
            len: message.value.map_or(0, <[u8]>::len),
            key: start(message.key),
            key_len: message.key.map_or(0, <[u8]>::len),
            offset: 0,
            _private: ptr::null_mut(),
        });
        let mut batch = Vec::with_capacity(BATCH);
        loop {
            batch.extend(raw.by_ref().take(BATCH));
            if batch.is_empty() {
                return Ok(());
            }
            let (first, count) = (batch.as_mut_ptr(), batch.len() as i32);
            let flags = RD_KAFKA_MSG_F_COPY | RD_KAFKA_MSG_F_PARTITION;
            // SAFETY: keys and values are borrowed for `'a`, and are only read, to be copied.
            unsafe { rd_kafka_produce_batch(self.topic.as_ptr(), ANY, flags, first, count) };
            batch.drain(..).try_for_each(|message| checked(message.err))?;
        }
    }
}

impl Drop for TopicHandle {
    fn drop(&mut self) {
        // SAFETY: this gives up the one reference that `new` took.
        unsafe { rd_kafka_topic_destroy(self.topic.as_ptr()) }
    }
}

/// Waits up to `timeout`, and says whether every message was settled. A failed message counts as settled only once its
/// delivery report has been polled.
pub fn flush(producer: &BaseProducer<Listener>, timeout: Duration) -> bool {
    // SAFETY: the client is alive.
    checked(unsafe { rd_kafka_flush(producer.client().native_ptr(), timeout.as_millis() as i32) }).is_ok()
}

/// What the brokers say about a topic.
pub struct Description {
    /// Before 2.8 Kafka gives topics none.
    pub id: Option<String>,
    pub partitions: u32,
}

/// Asks the brokers about a topic. `None` if there is no such topic.
pub fn describe(client: &Client<Listener>, topic: &str, timeout: Duration) -> Result<Option<Description>, Code> {
    let (name, client, millis) = (c_name(topic)?, client.native_ptr(), timeout.as_millis() as i32);
    // SAFETY: all that is made here is destroyed here, after its last use. The request times out by itself,
    // so exactly one event comes, and what is read from it is copied.
    unsafe {
        let queue = rd_kafka_queue_new(client);
        let topics = rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1);
        let options = rd_kafka_AdminOptions_new(client, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        rd_kafka_AdminOptions_set_request_timeout(options, millis, ptr::null_mut(), 0);
        rd_kafka_DescribeTopics(client, topics, options, queue);
        let event = rd_kafka_queue_poll(queue, -1);
        let answer = if event.is_null() { Err(Code::OperationTimedOut) } else { read_description(event) };
        rd_kafka_event_destroy(event);
        rd_kafka_AdminOptions_destroy(options);
        rd_kafka_TopicCollection_destroy(topics);
        rd_kafka_queue_destroy(queue);
        match answer {
            Err(Code::UnknownTopicOrPartition) => Ok(None),
            other => other.map(Some),
        }
    }
}

/// # Safety
/// `event` is the live result of `rd_kafka_DescribeTopics`.
unsafe fn read_description(event: *mut rd_kafka_event_t) -> Result<Description, Code> {
    unsafe {
        checked(rd_kafka_event_error(event))?;
        let mut count = 0;
        let topics = rd_kafka_DescribeTopics_result_topics(rd_kafka_event_DescribeTopics_result(event), &mut count);
        let topic = if count == 1 { *topics } else { return Err(Code::BadMessage) };
        // A topic without an error gives a null pointer, for which `rd_kafka_error_code` reports success.
        checked(rd_kafka_error_code(rd_kafka_TopicDescription_error(topic)))?;
        rd_kafka_TopicDescription_partitions(topic, &mut count);
        let id = rd_kafka_TopicDescription_topic_id(topic);
        let (high, low) = (rd_kafka_Uuid_most_significant_bits(id), rd_kafka_Uuid_least_significant_bits(id));
        Ok(Description {
            id: ((high, low) != (0, 0)).then(|| format!("{high:016x}{low:016x}")),
            partitions: count as u32,
        })
    }
}
