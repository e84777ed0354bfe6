//! Redis.

mod client;
mod lookup;
mod sets;
mod target;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::{Position, Url};
use weir_model::{
    connection::{Connection, ConnectionOptions, REDACTED, redact_url},
    fault::Fault,
    message::{Message, Worded, message},
    problem::{Problem, Refusals},
    topology::one_or_many,
};

pub use self::client::*;
use super::{Kind, OptionsType, options::url_problems};
use crate::targets::TargetKind;

pub static KIND: Kind = Kind {
    name: "redis",
    aliases: &["rediss"],
    title: "Redis",
    options: OptionsType::of::<Options>(),
    greet: |connection| Box::pin(greet(connection)),
    tables: None,
    lookup: Some(|connection, lookup, zone| Ok(Box::new(lookup::RedisLookup::open(connection, lookup, zone)?))),
    target: Some(TargetKind::of::<target::To>(|connection, mapping| {
        Ok(Box::new(target::RedisTarget::open(connection, mapping)?))
    })),
    query: None,
    files: false,
};

/// A Redis server, a proxy, a cluster, or the master that Sentinel names.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Options {
    /// The address, with the user and password if there are any.
    #[schemars(extend("placeholder" = "redis://:password@host:6379/0"))]
    url: String,
    /// Whether `url` is a node of Redis Cluster.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    cluster: bool,
    /// For Sentinel: the master's name. `url` then has a Sentinel's address, and the master's password and database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sentinel: Option<String>,
    /// The password of the Sentinels themselves, if they have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sentinel_password: Option<String>,
    /// More nodes of the cluster or more Sentinels, for when that of `url` is down.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    #[schemars(extend("placeholder" = "host:port"))]
    nodes: Vec<String>,
}

impl Options {
    /// `url`, and then the same with each of `nodes` for its host.
    fn urls(&self) -> Vec<String> {
        let Ok(url) = Url::parse(&self.url) else { return Vec::new() };
        let at = |node: &String| format!("{}{node}{}", &url[..Position::BeforeHost], &url[Position::AfterPort..]);
        [self.url.clone()].into_iter().chain(self.nodes.iter().map(at)).collect()
    }
}

impl ConnectionOptions for Options {
    fn problems(&self) -> Vec<Problem> {
        let mut problems = url_problems("url", &self.url, &["redis", "rediss"]);
        let is_watched = self.sentinel.is_some();
        let is_node = |node: &String| {
            !node.contains(['/', '@', '?', '#'])
                && Url::parse(&format!("redis://{node}")).is_ok_and(|it| it.port().is_some())
        };
        problems.refuse_if(
            self.cluster && is_watched,
            "sentinel",
            message!("cluster-with-sentinel"),
            message!("leave-one-of-two-out"),
        );
        problems.refuse_if(
            !self.nodes.iter().all(is_node),
            "nodes",
            message!("addresses-invalid"),
            message!("write-each-host-port"),
        );
        let is_alone = !self.cluster && !is_watched;
        problems.refuse_if(
            is_alone && !self.nodes.is_empty(),
            "nodes",
            message!("single-server-with-nodes"),
            message!("set-cluster-or-sentinel"),
        );
        problems.refuse_if(
            !is_watched && self.sentinel_password.is_some(),
            "sentinel_password",
            message!("needs-master-name"),
            message!("set-sentinel"),
        );
        problems
    }

    fn hide_secrets(&mut self) {
        self.url = redact_url(&self.url);
        self.sentinel_password.iter_mut().for_each(|password| REDACTED.clone_into(password));
    }

    fn addresses(&self) -> Vec<String> {
        self.urls()
    }

    /// `redis+cluster://host:port`, or `redis+sentinel://host:port?sentinel=NAME`.
    fn from_url(url: &str) -> Value {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (scheme, way) = scheme.split_once('+').unwrap_or((scheme, ""));
        match (way, rest.split_once("?sentinel=")) {
            ("cluster", _) => json!({"url": format!("{scheme}://{rest}"), "cluster": true}),
            ("sentinel", Some((rest, name))) => json!({"url": format!("{scheme}://{rest}"), "sentinel": name}),
            _ => json!({"url": url}),
        }
    }
}

async fn greet(connection: &Connection) -> Result<Message, Fault> {
    let redis = Redis::open(connection)?;
    // These keys lie in many slots, so this fails on a cluster's node that is configured as a single server.
    let mut commands = redis::pipe();
    for number in 0..16 {
        commands.cmd("EXISTS").arg(format!("weir:test:{number}"));
    }
    match redis.run::<()>(&commands).await.map_err(Fault::from) {
        Err(fault) if !fault.message().mentions("NOPERM") => return Err(fault),
        _ => {}
    }
    // A proxy does not count keys.
    let counted = redis.run(redis::pipe().cmd("DBSIZE")).await;
    Ok(counted.map_or_else(|_| Message::verbatim("Redis"), |(keys,): (u64,)| message!("redis-greeting", keys)))
}
