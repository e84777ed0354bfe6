//! The three SQL databases behind one face, and shorthands for mappings.

use std::{net::SocketAddr, sync::Arc};

use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Row};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};
use weir_tests::*;

pub enum Db {
    Postgres(Database<sqlx::Postgres>),
    Mysql(Database<sqlx::MySql>),
}

impl Db {
    pub async fn postgres() -> Self {
        Self::Postgres(Postgres::shared().await.database().await)
    }

    pub async fn mysqls() -> [(&'static str, Self); 2] {
        let (mariadb, mysql) = (MariaDb::shared().await.database().await, MySql::shared().await.database().await);
        [("mariadb", Self::Mysql(mariadb)), ("mysql", Self::Mysql(mysql))]
    }

    /// A new database on each server, with a name for it.
    pub async fn all() -> Vec<(&'static str, Self)> {
        [("postgres", Self::postgres().await)].into_iter().chain(Self::mysqls().await).collect()
    }

    pub fn url(&self) -> &str {
        match self {
            Self::Postgres(database) => &database.url,
            Self::Mysql(database) => &database.url,
        }
    }

    /// `postgres` or `mysql`, whichever this is.
    pub fn pick<T>(&self, postgres: T, mysql: T) -> T {
        if matches!(self, Self::Postgres(_)) { postgres } else { mysql }
    }

    pub async fn connect(&self, admin: &Client, name: &str) {
        connect(admin, name, self.pick("postgres", "mysql"), self.url()).await;
    }

    pub async fn execute(&self, sql: &str) {
        match self {
            Self::Postgres(database) => database.execute(sql).await,
            Self::Mysql(database) => database.execute(sql).await,
        }
    }

    /// Each row as its cells between `|`, sorted. An error is the only row.
    pub async fn rows(&self, sql: &str) -> Vec<String> {
        fn line<R: Row>(row: &R, cell: impl Fn(&R, usize) -> Option<&[u8]>) -> String {
            let cells = (0..row.len()).map(|place| cell(row, place).map_or("null".into(), String::from_utf8_lossy));
            cells.collect::<Vec<_>>().join("|")
        }
        let query = sqlx::raw_sql(AssertSqlSafe(sql));
        let rows: sqlx::Result<Vec<String>> = match self {
            Self::Postgres(database) => query.fetch_all(&database.pool).await.map(|rows| {
                let lines = rows
                    .iter()
                    .map(|row| line(row, |row, at| row.get_unchecked::<Option<&str>, _>(at).map(str::as_bytes)));
                lines.collect()
            }),
            Self::Mysql(database) => query
                .fetch_all(&database.pool)
                .await
                .map(|rows| rows.iter().map(|row| line(row, |row, at| row.get_unchecked(at))).collect()),
        };
        let mut rows = rows.unwrap_or_else(|error| vec![error.to_string()]);
        rows.sort();
        rows
    }
}

pub async fn connect(admin: &Client, name: &str, kind: &str, url: &str) {
    admin.put(&format!("/connections/{name}"), json!({"type": kind, "url": url})).await.ok();
}

/// A server that knows the shared broker as `kafka`.
pub async fn weir_with_kafka() -> (Weir, Client, &'static Kafka) {
    let (weir, kafka) = (Weir::start().await, Kafka::shared().await);
    let admin = weir.admin();
    admin.connect_kafka("kafka", &kafka.brokers()).await;
    (weir, admin, kafka)
}

/// Sends keys with their values. A null value deletes its key.
pub async fn send_changes(topic: &Topic, changes: impl IntoIterator<Item = (Value, Value)>) {
    let message = |(key, value): (Value, Value)| (key.to_string(), (!value.is_null()).then(|| value.to_string()));
    topic.send_keyed(changes.into_iter().map(message)).await;
}

pub fn from_topic(topic: &Topic) -> Value {
    json!({"connection": "kafka", "stream": topic.name})
}

pub struct Mapped {
    admin: Client,
    pub path: String,
}

impl Mapped {
    pub async fn save(admin: &Client, name: &str, document: Value) -> Self {
        let path = format!("/sink-mappings/{name}");
        admin.put(&path, document).await.ok();
        Self { admin: admin.clone(), path }
    }

    pub async fn read(&self) -> Value {
        self.admin.get(&self.path).await.ok()
    }

    pub async fn act(&self, action: &str, options: Value) -> Value {
        self.admin.post(&format!("{}/{action}", self.path), options).await.ok()
    }

    pub async fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(what, async || Some(self.read().await).filter(&holds).ok_or(self.read().await)).await
    }

    /// Waits until so many records are delivered and so many refused.
    pub async fn await_counts(&self, delivered: usize, refused: usize) {
        let counts = |it: &Value| it["delivery"]["delivered"] == delivered && it["delivery"]["refused"] == refused;
        self.until(&format!("{delivered} records to be delivered and {refused} refused"), counts).await;
    }

    /// Waits for a status whose error has these words.
    pub async fn await_error(&self, status: &str, words: &str) -> Value {
        let has = |it: &Value| {
            it["status"] == status && it["delivery"]["error"].as_str().is_some_and(|it| it.contains(words))
        };
        self.until(&format!("the status {status} with `{words}`"), has).await
    }

    /// Each dead letter's record and message, oldest first.
    pub async fn letters(&self) -> Vec<(Value, String)> {
        let found = self.admin.get(&format!("{}/dead-letters", self.path)).await.ok();
        let mut letters = found["dead_letters"].as_array().unwrap().clone();
        letters.sort_by_key(|letter| letter["offset"].as_i64());
        let text = |letter: &Value, name: &str| letter[name].as_str().unwrap().to_owned();
        let record =
            |letter: &Value| serde_json::from_str(&text(letter, "record")).unwrap_or_else(|_| letter["record"].clone());
        letters.iter().map(|letter| (record(letter), text(letter, "message"))).collect()
    }
}

/// Serves a router on loopback, and gives its URL.
pub async fn serve(router: axum::Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });
    url
}

/// A way to a shared server that one test can cut.
pub struct Cable {
    pub address: SocketAddr,
    cut: Arc<watch::Sender<bool>>,
    /// How many connections it has turned away.
    pub refused: watch::Receiver<usize>,
}

impl Cable {
    pub async fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let ((count, refused), cut) = (watch::channel(0), Arc::new(watch::Sender::new(false)));
        let cable = Self { address: listener.local_addr().unwrap(), cut: cut.clone(), refused };
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                if *cut.borrow() {
                    count.send_modify(|count| *count += 1);
                    continue;
                }
                let mut cut = cut.subscribe();
                tokio::spawn(async move {
                    let Ok(mut far) = TcpStream::connect(("127.0.0.1", port)).await else { return };
                    tokio::select! {
                        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                        _ = cut.wait_for(|cut| *cut) => {}
                    }
                });
            }
        });
        cable
    }

    pub fn set_cut(&self, cut: bool) {
        self.cut.send_replace(cut);
    }
}
