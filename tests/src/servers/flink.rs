//! A Flink session cluster: the SQL Gateway, a job manager and two task managers.

use std::error::Error;

use serde_json::{Value, json};

use crate::scratch::script;

super::kind!(Flink, FlinkKind, "flink", Flink::is_complete);

impl Flink {
    /// The document of a connection to it.
    pub fn connection(&self) -> Value {
        json!({"type": "flink", "url": format!("http://127.0.0.1:{}", self.port), "job_manager": self.job_manager()})
    }

    pub fn job_manager(&self) -> String {
        format!("http://127.0.0.1:{}", self.port + 1)
    }

    /// Reads from the job manager's REST API.
    pub async fn get(&self, path: &str) -> Value {
        read(format!("{}{path}", self.job_manager())).await.expect("the job manager answers")
    }

    /// Signals `gateway`, `job-manager`, `task-manager-1` or `task-manager-2`. One that is killed starts again.
    pub fn signal(&self, part: &str, signal: &str) {
        let folder = self.folder.join(part).canonicalize().expect("a part of the cluster");
        assert!(script("signal").arg(folder).arg(signal).status().is_ok_and(|status| status.success()));
    }

    async fn is_complete(&self) -> Result<(), Box<dyn Error>> {
        read(format!("http://127.0.0.1:{}/v1/info", self.port)).await?;
        let overview = read(format!("{}/overview", self.job_manager())).await?;
        if overview["taskmanagers"] == 2 { Ok(()) } else { Err(overview.to_string().into()) }
    }
}

async fn read(url: String) -> reqwest::Result<Value> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(crate::DEADLINE).build()?;
    client.get(url).send().await?.json().await
}
