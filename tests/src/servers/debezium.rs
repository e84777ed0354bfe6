//! A real Debezium, which follows one database and writes to one topic: changes, heartbeats and all.

use super::{Kafka, MySql, Postgres, Topic};
use crate::{process::Process, scratch::script};

/// It runs until this is dropped.
pub struct Debezium {
    _process: Process,
}

/// Whether each record comes in the wrapper that describes its types.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Schemas {
    With,
    Without,
}

impl Debezium {
    /// `url` is that of a database on the server.
    pub async fn of_mysql(server: &MySql, url: &str, topic: &Topic, schemas: Schemas) -> Self {
        let settings = [
            "connector.class=io.debezium.connector.mysql.MySqlConnector".to_owned(),
            format!("database.include.list={}", name_in(url)),
            format!("database.server.id={}", rand::random_range(2..u32::MAX)),
            // The server is shared, and other tests must not wait for this one's snapshot.
            "snapshot.locking.mode=none".to_owned(),
            "schema.history.internal.store.only.captured.databases.ddl=true".to_owned(),
            "schema.history.internal.skip.unparseable.ddl=true".to_owned(),
        ];
        Self::start(server.port(), topic, schemas, &settings).await
    }

    pub async fn of_postgres(server: &Postgres, url: &str, topic: &Topic, schemas: Schemas) -> Self {
        let settings = [
            "connector.class=io.debezium.connector.postgresql.PostgresConnector".to_owned(),
            format!("database.dbname={}", name_in(url)),
            format!("slot.name={}", topic.name),
            format!("publication.name={}", topic.name),
            "plugin.name=pgoutput".to_owned(),
        ];
        Self::start(server.port(), topic, schemas, &settings).await
    }

    /// Waits for the first row of the snapshot, so the database must have one. Later changes come from its log.
    async fn start(port: u16, topic: &Topic, schemas: Schemas, settings: &[String]) -> Self {
        let (process, mut command) = (Process::new("debezium"), script("debezium"));
        command.arg(Kafka::shared().await.brokers()).arg(&topic.name).args(settings);
        command.arg(format!("database.port={port}"));
        command.arg(format!("converter.schemas.enable={}", schemas == Schemas::With));
        let is_row = |value: &crate::Value| value["op"] == "r" || value["payload"]["op"] == "r";
        process.start(command, async || topic.records().await.iter().any(|record| is_row(&record.value))).await;
        Self { _process: process }
    }
}

fn name_in(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or_default()
}
