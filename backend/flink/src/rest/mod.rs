//! Clients of Flink's two REST APIs. Every call blocks.

mod gateway;
mod job_manager;

use std::sync::Arc;

use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use weir_connectors::{
    http::{Http, send},
    runtime::block_on,
};
use weir_model::{
    connection::REDACTED,
    fault::Fault,
    message::{Message, message},
};

pub use self::{gateway::*, job_manager::*};

const MAX_CAUSE_CHARS: usize = 600;

#[derive(Clone)]
struct Api {
    name: Message,
    http: Arc<Http>,
    /// The texts to redact in errors, in which Flink repeats a table's options.
    secrets: Vec<String>,
}

/// An error that Flink itself has answered with, as opposed to no answer or a proxy's error.
struct Refusal {
    status: StatusCode,
    trace: String,
}

impl Api {
    fn new(name: Message, http: Http, secrets: Vec<String>) -> Self {
        Self { name, http: Arc::new(http), secrets }
    }

    /// Sends a request, without a body if `body` is null. The inner error is Flink's own; the outer is any other.
    fn ask<T: DeserializeOwned>(&self, method: Method, path: &str, body: Value) -> Result<Result<T, Refusal>, Fault> {
        let request = self.http.request(method, path)?;
        let request = if body.is_null() { request } else { request.json(&body) };
        let unreachable = |fault: Fault| fault.context(message!("part-of-flink", name = self.name));
        let answer = block_on(send(request)).map_err(unreachable)?;
        let errors = serde_json::from_slice::<Value>(&answer.body).ok().and_then(|mut body| {
            match body.get_mut("errors")?.take() {
                Value::Array(errors) if answer.status != StatusCode::SERVICE_UNAVAILABLE => Some(errors),
                _ => None,
            }
        });
        if let Some(errors) = errors {
            let trace = errors.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n");
            return Ok(Err(Refusal { status: answer.status, trace }));
        }
        let body = answer.success().map_err(unreachable)?;
        let foreign = |_| Fault::Permanent(message!("flink-address-wrong", name = self.name));
        serde_json::from_slice(&body).map(Ok).map_err(foreign)
    }

    /// For calls that Flink refuses only while it is starting, stopping or overloaded.
    fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: Value) -> Result<T, Fault> {
        self.ask(method, path, body)?.map_err(|refusal| self.passing(&refusal))
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Fault> {
        self.call(Method::GET, path, Value::Null)
    }

    fn passing(&self, refusal: &Refusal) -> Fault {
        Fault::Transient(message!(
            "flink-answered",
            name = self.name,
            status = refusal.status,
            cause = self.cause(&refusal.trace)
        ))
    }

    /// The innermost cause in a Java stack trace, without secrets.
    fn cause(&self, trace: &str) -> String {
        let trace = self.secrets.iter().fold(trace.to_owned(), |trace, secret| trace.replace(secret, REDACTED));
        let innermost = trace.rsplit("\nCaused by: ").next().unwrap_or_default();
        let message = innermost.split("\n\tat ").next().unwrap_or_default();
        message.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MAX_CAUSE_CHARS).collect()
    }
}
