//! A Kafka topic, in the form in which an output writes one.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use weir_model::{
    connection::Connection,
    fault::Fault,
    mapping::Mapping,
    message::message,
    problem::Problem,
    records::{Message, Messages},
    time::Tz,
    topology::is_stream_name,
};

use super::{key_partitions::KeyPartitions, publisher::Publisher, rules::TopicRules};
use crate::{
    stores::StoreFailure,
    targets::{Bulk, Inspection, Row, Shape, Target, WriteContext, read_to, upsert_only},
};

/// A Kafka topic.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct To {
    /// The topic. It is created if it is missing.
    #[schemars(extend("aliases" = ["stream", "table"]))]
    topic: String,
}

/// Writes a mapping's rows to a topic.
pub struct KafkaTarget {
    connection: Connection,
    topic: String,
    zone: Tz,
    /// Each write has a publisher to itself. One that has failed is dropped with what it still holds.
    idle: Mutex<Vec<(Publisher, TopicRules)>>,
}

impl KafkaTarget {
    pub fn open(connection: &Connection, mapping: &Mapping) -> Result<Self, Problem> {
        let To { topic } = read_to(&mapping.to)?;
        upsert_only(mapping)?;
        let circular = mapping.from.connection.as_ref() == Some(&mapping.to.connection) && mapping.from.stream == topic;
        if circular || !is_stream_name(&topic) {
            let remedy = message!("name-another-topic");
            return Err(Problem::new(message!("mapping-topic-unusable", topic), remedy).option("to.topic"));
        }
        Ok(Self { connection: connection.clone(), topic, zone: mapping.zone(), idle: Mutex::default() })
    }
}

fn bytes(part: Option<&RawValue>) -> Option<&[u8]> {
    part.map(|json| json.get().as_bytes())
}

#[async_trait]
impl Target for KafkaTarget {
    fn batch_rows(&self) -> usize {
        8192
    }

    fn bulk(&self) -> Option<&dyn Bulk> {
        None
    }

    fn is_fenced(&self) -> bool {
        false
    }

    /// A topic takes any columns, and is created by the first write.
    async fn inspect(&self, _: &Shape) -> Result<Inspection, Fault> {
        Ok(Inspection::default())
    }

    async fn create(&self, _: &str) -> Result<(), Fault> {
        Ok(())
    }

    async fn is_empty(&self) -> Result<bool, Fault> {
        Ok(false)
    }

    async fn write(&self, shape: &Shape, context: WriteContext<'_>, rows: &[Row]) -> Result<(), StoreFailure> {
        let mut messages = Messages::default();
        for row in rows {
            let (key, value) = (row.key_json(shape, self.zone), row.value_json(shape, self.zone));
            messages.push(Message { key: bytes(key.as_deref()), value: bytes(value.as_deref()) });
        }
        let (idle, connection, topic) = (self.idle.lock().pop(), self.connection.clone(), self.topic.clone());
        let key_partitions = context.key_partitions.clone();
        let publish = move || {
            let (publisher, rules) = idle.map_or_else(|| connect(&connection, &topic, key_partitions), Ok)?;
            let refusal = messages.iter().find_map(|message| rules.refusal(message));
            if refusal.is_none() {
                publisher.send(&topic, &messages).and_then(|()| publisher.flush())?;
            }
            Ok::<_, Fault>(((publisher, rules), refusal))
        };
        let (idle, refusal) = tokio::task::spawn_blocking(publish).await.map_err(Fault::permanent)??;
        self.idle.lock().push(idle);
        refusal.map_or(Ok(()), |reason| Err(StoreFailure::Refused(reason)))
    }
}

fn connect(
    connection: &Connection,
    topic: &str,
    key_partitions: Arc<dyn KeyPartitions>,
) -> Result<(Publisher, TopicRules), Fault> {
    let publisher = Publisher::at_least_once(connection, key_partitions)?;
    let rules = publisher.rules(topic)?;
    Ok((publisher, rules))
}
