//! What every Kafka client shares: its settings, and an account of why the brokers do not answer.

use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::{
    ClientConfig, ClientContext,
    config::{FromClientConfigAndContext, RDKafkaLogLevel},
    consumer::{BaseConsumer, ConsumerContext},
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::{DeliveryResult, Message},
    producer::ProducerContext,
};
use weir_model::{connection::Connection, fault::Fault, message::message};

use super::{inflation::Received, options::Options};

/// How long a broker may take over one request.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Collects the errors, failed deliveries and statistics that librdkafka reports through callbacks.
#[derive(Default)]
pub struct Listener {
    /// Why the last connection failed. A call itself only ever says that it timed out.
    trouble: Mutex<Option<(Code, String)>>,
    /// The first message that the brokers did not take, by its topic.
    pub undelivered: Mutex<Option<(Code, String)>>,
    /// A consumer's received totals: at the watcher's last look, and in the latest statistics.
    pub received: Mutex<[Received; 2]>,
}

impl Listener {
    fn explain(&self, cause: Code) -> Fault {
        match &*self.trouble.lock() {
            Some((Code::Authentication | Code::SSL, reason)) => {
                Fault::Permanent(message!("kafka-refuses-connection", reason))
            }
            Some((_, reason)) => Fault::Transient(message!("kafka-unreachable", reason)),
            None => fault(cause),
        }
    }

    /// Asks the brokers with ever longer timeouts, so that a refused connection is reported at once and a slow broker
    /// is still heard. `listen` serves the client's events.
    pub fn ask<T>(&self, listen: impl Fn(), question: impl Fn(Duration) -> Result<T, Code>) -> Result<T, Fault> {
        let mut cause = Code::OperationTimedOut;
        for (attempt, timeout) in
            [REQUEST_TIMEOUT / 20, REQUEST_TIMEOUT / 10, REQUEST_TIMEOUT / 5, REQUEST_TIMEOUT].into_iter().enumerate()
        {
            match question(timeout) {
                Ok(answer) => {
                    listen();
                    self.trouble.lock().take();
                    return Ok(answer);
                }
                Err(code) if !fault(code).is_transient() => return Err(fault(code)),
                Err(code) => cause = code,
            }
            listen();
            if attempt > 0 && self.trouble.lock().is_some() {
                break;
            }
            // A topic that was made a moment ago has no leaders yet.
            std::thread::sleep(timeout / 10);
        }
        Err(self.explain(cause))
    }
}

impl ClientContext for Listener {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("Kafka {facility}: {message}");
    }

    fn stats_raw(&self, statistics: &[u8]) {
        if let Ok(received) = serde_json::from_slice(statistics) {
            self.received.lock()[1] = received;
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // `AllBrokersDown` would overwrite the more useful error of the last broker.
        if code(&error) != Code::AllBrokersDown {
            *self.trouble.lock() = Some((code(&error), reason.to_owned()));
        }
    }
}

impl ConsumerContext for Listener {}

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, message)) = result {
            self.undelivered.lock().get_or_insert_with(|| (code(error), message.topic().to_owned()));
        }
    }
}

pub fn code(error: &KafkaError) -> Code {
    match error {
        KafkaError::AdminOp(code) => *code,
        other => other.rdkafka_error_code().unwrap_or(Code::Fail),
    }
}

pub fn fault(code: Code) -> Fault {
    match code {
        Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed
        | Code::InvalidTopic
        | Code::InvalidReplicationFactor
        | Code::PolicyViolation
        | Code::InvalidConfig
        | Code::UnsupportedForMessageFormat
        | Code::UnsupportedVersion
        | Code::UnsupportedFeature => Fault::Permanent(message!("kafka-refuses", code)),
        _ => Fault::Transient(message!("kafka-says", code)),
    }
}

/// Makes a client. The connection's properties override `settings`; their allow-list keeps them from
/// touching one on which a guarantee rests.
pub fn connect<T: FromClientConfigAndContext<Listener>>(
    connection: &Connection,
    settings: &[(&str, &str)],
) -> Result<T, Fault> {
    let (mut config, options) = (ClientConfig::new(), Options::of(connection));
    config
        .set("bootstrap.servers", &options.brokers)
        .set("client.id", "weir")
        .set("allow.auto.create.topics", "false")
        .set("enable.metrics.push", "false")
        .set("socket.keepalive.enable", "true")
        .set("reconnect.backoff.max.ms", "1000")
        .set("retry.backoff.ms", "20")
        .set_log_level(RDKafkaLogLevel::Error);
    for (name, value) in settings {
        config.set(*name, *value);
    }
    config.extend(options.properties);
    // `message.max.bytes` is meant for producers. A consumer would also take it as the least size of a fetch.
    if config.get("group.id").is_some() {
        config.remove("message.max.bytes");
    }
    config.create_with_context(Listener::default()).map_err(|error| match error {
        // The error's own text would repeat the value, which may be a secret.
        KafkaError::ClientConfig(_, _, name, _) => Fault::Permanent(message!("kafka-property-value", name)),
        other => Fault::permanent(other),
    })
}

/// Serves a consumer's events without waiting.
pub fn listen(consumer: &BaseConsumer<Listener>) {
    while consumer.poll(Duration::from_millis(1)).is_some() {}
}

/// Drops a client on a thread of its own, since that blocks for as long as its brokers are down.
pub fn dispose(client: impl Send + 'static) {
    std::thread::spawn(move || drop(client));
}
