//! The SQL Gateway. A session keeps its tables and settings, so each submission has one of its own.

use std::{thread::sleep, time::Instant};

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use weir_connectors::http::Http;
use weir_model::{connection::Connection, fault::Fault, message::message};

use super::Api;
use crate::{
    job::{POLL, SUBMIT_PATIENCE},
    sql::Setting,
};

/// A client of the SQL Gateway.
#[derive(Clone)]
pub struct Gateway(Api);

/// A session at the gateway, which is closed when this is dropped.
pub struct Session<'a> {
    api: &'a Api,
    path: String,
}

#[derive(Deserialize)]
struct Handle {
    #[serde(rename = "sessionHandle", alias = "operationHandle")]
    handle: String,
}

impl Gateway {
    pub fn open(cluster: &Connection, secrets: Vec<String>) -> Result<Self, Fault> {
        Ok(Self(Api::new(message!("noun-sql-gateway"), Http::open(cluster)?, secrets)))
    }

    pub fn version(&self) -> Result<String, Fault> {
        Ok(self.0.get::<Value>("v1/info")?["version"].as_str().unwrap_or("unknown").to_owned())
    }

    pub fn session(&self, settings: &[Setting]) -> Result<Session<'_>, Fault> {
        let properties: Value = settings.iter().cloned().collect();
        let opened: Handle = self.0.call(Method::POST, "v1/sessions", json!({"properties": properties}))?;
        Ok(Session { api: &self.0, path: format!("v1/sessions/{}", opened.handle) })
    }
}

impl Session<'_> {
    /// Runs one statement, which is all that a request may hold. The fault is permanent if Flink refused it.
    pub fn execute(&self, statement: &str) -> Result<(), Fault> {
        // The API describes an `executionTimeout`, but the gateway refuses every request that has one.
        let body = json!({"statement": statement});
        let operation: Handle = self.api.call(Method::POST, &format!("{}/statements", self.path), body)?;
        let (operation, started) = (format!("{}/operations/{}", self.path, operation.handle), Instant::now());
        loop {
            match self.api.get::<Value>(&format!("{operation}/status"))?["status"].as_str() {
                Some("FINISHED") => return Ok(()),
                Some("ERROR") => break,
                _ if started.elapsed() > SUBMIT_PATIENCE => {
                    return Err(Fault::Transient(message!("flink-statement-timed-out")));
                }
                _ => sleep((started.elapsed() / 2).clamp(POLL / 20, POLL)),
            }
        }
        let refusal = self.api.ask::<Value>(Method::GET, &format!("{operation}/result/0"), Value::Null)?.err();
        let trace = refusal.map(|refusal| refusal.trace).unwrap_or_default();
        let fault = message!("flink-refuses-job", cause = self.api.cause(&trace));
        // A failed submission is transient: the job manager may have got the job, though the gateway got no answer.
        Err(if trace.contains("JobSubmissionException") { Fault::Transient(fault) } else { Fault::Permanent(fault) })
    }
}

impl Drop for Session<'_> {
    /// Closes the session, which leaves its job running. If this fails, the gateway ends the session when it times out.
    fn drop(&mut self) {
        let _ = self.api.ask::<Value>(Method::DELETE, &self.path, Value::Null);
    }
}
