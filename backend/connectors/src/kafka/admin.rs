//! Creates topics and reads settings, on brokers from 2.2 on and under the policies of hosted services.

use std::collections::HashMap;

use futures::executor::block_on;
use rdkafka::{
    admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication},
    error::RDKafkaErrorCode as Code,
    metadata::Metadata,
};
use weir_model::{
    connection::Connection,
    fault::Fault,
    message::{Message, message},
};

use super::client::{Listener, REQUEST_TIMEOUT, code, connect, dispose, fault};

/// Lets the brokers choose a number of partitions or replicas, which they do from 2.4 on.
const BROKERS_DEFAULT: i32 = -1;

/// The settings of a topic or a broker. Empty for a user who may not read them.
pub struct Settings(HashMap<String, String>);

impl Settings {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.text(name)?.parse().ok()
    }
}

/// How a missing topic is to be made.
pub struct TopicSpec<'a> {
    /// Else the brokers' default.
    pub partitions: Option<i32>,
    /// Sets of settings, best first. The next is tried if the brokers do not allow one.
    pub choices: &'a [&'a [(&'a str, &'a str)]],
}

/// A client that creates topics and reads settings.
pub struct Admin(Option<AdminClient<Listener>>);

impl Admin {
    pub fn open(connection: &Connection) -> Result<Self, Fault> {
        Ok(Self(Some(connect(connection, &[])?)))
    }

    fn client(&self) -> &AdminClient<Listener> {
        self.0.as_ref().expect("only `drop` takes the client")
    }

    pub fn settings(&self, of: ResourceSpecifier<'_>) -> Result<Settings, Fault> {
        let answer =
            block_on(self.client().describe_configs([&of], &options())).map_err(|error| fault(code(&error)))?;
        let entries = answer.into_iter().flatten().flat_map(|resource| resource.entries);
        Ok(Settings(entries.filter_map(|entry| Some((entry.name, entry.value?))).collect()))
    }

    /// The brokers and all topics, and the settings of one broker.
    pub fn cluster(&self) -> Result<(Metadata, Settings), Fault> {
        let metadata =
            self.client().inner().fetch_metadata(None, REQUEST_TIMEOUT).map_err(|error| fault(code(&error)))?;
        let broker = metadata.brokers().first().ok_or_else(|| fault(Code::BrokerNotAvailable))?.id();
        Ok((metadata, self.settings(ResourceSpecifier::Broker(broker))?))
    }

    /// Creates the topic. It also succeeds if another client has just created it.
    pub fn create(&self, topic: &str, spec: &TopicSpec<'_>) -> Result<(), Fault> {
        let mut outcome = self.try_choices(topic, spec, BROKERS_DEFAULT, BROKERS_DEFAULT);
        if outcome == Err(Code::UnsupportedFeature) {
            let (metadata, settings) = self.cluster()?;
            let default = |name| settings.number(name).map(|count| count as i32);
            let replicas = default("default.replication.factor").unwrap_or(metadata.brokers().len().min(3) as i32);
            outcome = self.try_choices(topic, spec, default("num.partitions").unwrap_or(1), replicas);
        }
        outcome.map_err(|code| {
            let needed = spec.choices.last().copied().unwrap_or_default();
            let with = needed
                .iter()
                .map(|(name, value)| message!("with-topic-setting", name, value))
                .reduce(Message::and)
                .unwrap_or_default();
            fault(code).context(message!("topic-not-created", topic, with))
        })
    }

    fn try_choices(&self, name: &str, spec: &TopicSpec<'_>, partitions: i32, replicas: i32) -> Result<(), Code> {
        let mut outcome = Ok(());
        for settings in spec.choices {
            let topic = NewTopic::new(name, spec.partitions.unwrap_or(partitions), TopicReplication::Fixed(replicas));
            let topic = NewTopic { config: settings.to_vec(), ..topic };
            let mut answer =
                block_on(self.client().create_topics([&topic], &options())).map_err(|error| code(&error))?;
            outcome = match answer.pop() {
                Some(Err((_, code))) if code != Code::TopicAlreadyExists => Err(code),
                _ => Ok(()),
            };
            if !matches!(outcome, Err(Code::PolicyViolation | Code::InvalidConfig)) {
                break;
            }
        }
        outcome
    }
}

impl Drop for Admin {
    fn drop(&mut self) {
        dispose(self.0.take());
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT))
}
