//! Turns an output's JSON into Avro or Protobuf. Keys stay JSON: a key that had a schema's id in it would become another
//! key, in another partition, with each new version of the schema.

use weir_model::{
    connection::Connection,
    fault::Fault,
    message::{self, message},
    records::{Message, Messages},
};
use weir_schemas::{OutputSchema, Schema};

use super::registry::Registry;

/// Encodes the values of one output by its schema.
pub struct Encoder {
    schema: Schema,
    /// The schema's id in the registry, if it is in one.
    id: Option<u32>,
}

impl Encoder {
    /// Registers the schema, if it has a subject.
    pub async fn open(connection: &Connection, schema: OutputSchema) -> Result<Self, Fault> {
        let id = match &schema.subject {
            Some(subject) => Some(Registry::required(connection)?.register(subject, &schema).await?),
            None => None,
        };
        Ok(Self { schema: schema.schema, id })
    }

    /// The message with its value encoded in `buffer`, or why that does not fit the schema.
    pub fn encode<'a>(&self, message: Message<'a>, buffer: &'a mut Vec<u8>) -> Result<Message<'a>, message::Message> {
        let Some(json) = message.value else { return Ok(message) };
        buffer.clear();
        self.schema.encode(self.id, json, buffer).map_err(|cause| message!("does-not-fit-schema", cause))?;
        Ok(Message { value: Some(buffer), ..message })
    }

    /// Encodes all the messages, and fails at the first that does not fit the schema.
    pub fn encode_all(&self, messages: &Messages) -> Result<Messages, Fault> {
        let (mut encoded, mut buffer) = (Messages::default(), Vec::new());
        for message in messages.iter() {
            encoded.push(
                self.encode(message, &mut buffer)
                    .map_err(|cause| Fault::Permanent(cause).context(message!("a-result")))?,
            );
        }
        Ok(encoded)
    }
}
