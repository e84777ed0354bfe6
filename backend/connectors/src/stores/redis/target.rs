//! Redis keys, a batch to a transaction.
//!
//! Each write first touches its partition's fence, a key that is deleted as soon as it is set. It then watches that key,
//! and only then confirms its lease. So Redis drops the transaction if a node that took over has written since.
//! A cluster and most proxies have no such transactions, and get the bare commands.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use redis::Pipeline;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{
    connection::Connection,
    fault::Fault,
    mapping::{Mapping, Mode},
    message::{Worded, message},
    problem::Problem,
    units::Interval,
};

use crate::stores::{
    KeyPattern, StoreFailure,
    redis::{Link, Server, sets},
};
use crate::targets::{
    Bulk, Inspection, Row, Shape, Target, WriteContext, read_to,
    rows::{decisive, key_pattern},
    unusable,
};

/// Writes a hash unless its key is there. Takes the time to live, or 0, and then fields and values.
const KEEP_FIRST: &str = "
    if redis.call('exists', KEYS[1]) == 1 then return end
    redis.call('hset', KEYS[1], unpack(ARGV, 2))
    if ARGV[1] ~= '0' then redis.call('pexpire', KEYS[1], ARGV[1]) end";

/// Redis keys.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct To {
    /// The key, with key columns in braces: `gmv:{city}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(title = "Key template")]
    key: Option<String>,
    /// What a key holds. In a set, the key columns that are not in the template are the member. Default: `hash`.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    layout: Option<Layout>,
    /// For a sorted set: the column of the score. Default: the only one that is not in the key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    score: Option<String>,
    /// How long a key lives after its last write. Default: for ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("tuning" = true))]
    ttl: Option<Interval>,
    /// In place of `key`: a prefix, which the key's values follow between colons.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    table: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Layout {
    /// A field for each column.
    #[default]
    Hash,
    /// The one column that is not in the key, or else the row as a JSON object.
    String,
    Set,
    SortedSet,
}

/// Writes a mapping's rows to Redis keys.
pub struct RedisTarget {
    to: To,
    server: Server,
    /// Each write has a connection to itself.
    idle: Mutex<Vec<Link>>,
    /// Set once the server has denied this user the commands on the fence key. Writes then go on without it.
    unfenced: AtomicBool,
    /// Whether the server is known to take no transactions.
    is_bare: AtomicBool,
    pattern: KeyPattern,
    /// For a set.
    member: Option<KeyPattern>,
    mapping: Mapping,
}

impl RedisTarget {
    pub fn open(connection: &Connection, mapping: &Mapping) -> Result<Self, Problem> {
        let to: To = read_to(&mapping.to)?;
        if to.key.is_none() && to.table.is_none() {
            return Err(Problem::new(message!("redis-needs-key-name"), message!("add-redis-key")).option("to.key"));
        }
        if to.ttl == Some(Interval(0)) {
            return Err(Problem::new(message!("keys-expire-at-once"), message!("give-longer-time")).option("to.ttl"));
        }
        if mapping.key.is_empty() && to.key.is_none() {
            return Err(Problem::new(message!("redis-cannot-append"), message!("add-key")).option("key"));
        }
        if to.score.is_some() && to.layout != Some(Layout::SortedSet) {
            return Err(Problem::new(message!("score-needs-sorted-set"), message!("set-sorted-set")).option("to.score"));
        }
        let (pattern, member) = match to.layout.unwrap_or_default() {
            Layout::Hash | Layout::String => (key_pattern(mapping, to.table.as_deref())?, None),
            Layout::Set | Layout::SortedSet => {
                let (set, member) =
                    sets::patterns(mapping, to.key.as_deref().or(to.table.as_deref()).unwrap_or_default())?;
                (set, Some(member))
            }
        };
        let server = Server::of(connection).map_err(unusable)?;
        Ok(Self {
            to,
            is_bare: matches!(server, Server::Cluster(_)).into(),
            server,
            member,
            idle: Mutex::default(),
            unfenced: AtomicBool::default(),
            pattern,
            mapping: mapping.clone(),
        })
    }

    fn score_place(&self, shape: &Shape) -> Result<Option<usize>, Problem> {
        let place =
            (self.to.layout == Some(Layout::SortedSet)).then(|| sets::score_place(shape, self.to.score.as_deref()));
        place.transpose().map_err(|problem| problem.option("to.score"))
    }

    /// Probes whether the server is a proxy without transactions. A server that is going down fails a transaction too,
    /// so a plain command must succeed both before and after it.
    async fn lacks_transactions(&self, key: &str) -> bool {
        let takes =
            async |commands: &Pipeline| async { self.server.connect().await?.run::<()>(commands).await }.await.is_ok();
        let mut plain = redis::pipe();
        plain.cmd("EXISTS").arg(key);
        // Some proxies take a transaction only if its keys are on one shard, so the probe also names a fence key.
        let mut transaction = plain.clone();
        if !self.unfenced.load(Relaxed) {
            transaction.cmd("EXISTS").arg("weir:fence:");
        }
        let watch_and_transact = async || {
            let watches = self.unfenced.load(Relaxed) || takes(redis::pipe().cmd("WATCH").arg("weir:fence:")).await;
            watches && takes(transaction.clone().atomic()).await
        };
        takes(&plain).await && !watch_and_transact().await && takes(&plain).await
    }

    async fn transact(
        &self,
        link: &mut Link,
        context: WriteContext<'_>,
        commands: &mut Pipeline,
    ) -> Result<(), StoreFailure> {
        if self.is_bare.load(Relaxed) {
            return link.run(commands).await;
        }
        // Under `latest_by` the partitions share keys, and take turns.
        let partition = if self.mapping.latest_by.is_some() { 0 } else { context.partition };
        let fence = format!("weir:fence:{}:{partition}", context.mapping);
        if self.is_fenced() {
            match link.run::<()>(redis::pipe().set(&fence, "").del(&fence).cmd("WATCH").arg(&fence)).await {
                Err(StoreFailure::Fault(Fault::Permanent(cause))) if cause.mentions("NOPERM") => {
                    tracing::warn!("a node that wakes from a freeze may bring back old values for a moment: {cause}");
                    self.unfenced.store(true, Relaxed);
                }
                watched => watched?,
            }
        }
        context.lease.confirm().await?;
        let done: Option<()> = link.run(commands.atomic()).await?;
        done.ok_or_else(|| Fault::Transient(message!("redis-fenced")).into())
    }

    fn set_string(&self, commands: &mut Pipeline, key: &str, shape: &Shape, row: &Row) {
        let (zone, keep) = (self.mapping.zone(), self.mapping.mode == Mode::KeepFirst);
        let others: Vec<usize> = (0..shape.listed).filter(|place| !shape.key.contains(place)).collect();
        let text = match others.as_slice() {
            [only] => row.values[*only].text(zone),
            _ => row.value_json(shape, zone).map(|object| object.get().to_owned()),
        };
        let ttl = self.to.ttl.map(|ttl| ("PX", ttl.0));
        match text {
            Some(text) => drop(commands.cmd("SET").arg(key).arg(text).arg(ttl).arg(keep.then_some("NX"))),
            None if keep => {}
            None => drop(commands.cmd("DEL").arg(key)),
        }
    }

    /// Adds the commands that write a row as a hash. Other fields stay, so that several mappings can fill one hash.
    fn set_hash(&self, commands: &mut Pipeline, key: &str, shape: &Shape, row: &Row) {
        let (mut fields, mut nulls, ttl) = (Vec::new(), Vec::new(), self.to.ttl.map(|ttl| ttl.0));
        for (column, value) in shape.columns[..shape.listed].iter().zip(&row.values) {
            match value.text(self.mapping.zone()) {
                Some(text) => fields.push((&column.name, text)),
                None => nulls.push(&column.name),
            }
        }
        if self.mapping.mode == Mode::KeepFirst {
            if !fields.is_empty() {
                commands.cmd("EVAL").arg(KEEP_FIRST).arg(1).arg(key).arg(ttl.unwrap_or(0)).arg(fields);
            }
            return;
        }
        if !fields.is_empty() {
            commands.cmd("HSET").arg(key).arg(fields);
        }
        if !nulls.is_empty() {
            commands.cmd("HDEL").arg(key).arg(nulls);
        }
    }
}

#[async_trait]
impl Target for RedisTarget {
    fn batch_rows(&self) -> usize {
        1000
    }

    fn bulk(&self) -> Option<&dyn Bulk> {
        None
    }

    fn is_fenced(&self) -> bool {
        !self.unfenced.load(Relaxed) && !self.is_bare.load(Relaxed)
    }

    /// Keys take any columns, and need not be created.
    async fn inspect(&self, shape: &Shape) -> Result<Inspection, Fault> {
        let problem = self.score_place(shape).err().filter(|_| shape.settled);
        Ok(Inspection { problems: Vec::from_iter(problem), ..Inspection::default() })
    }

    async fn create(&self, _: &str) -> Result<(), Fault> {
        Ok(())
    }

    async fn is_empty(&self) -> Result<bool, Fault> {
        Ok(false)
    }

    async fn write(&self, shape: &Shape, context: WriteContext<'_>, rows: &[Row]) -> Result<(), StoreFailure> {
        let (mut commands, mut expiring, mut some_key) = (redis::pipe(), BTreeSet::new(), String::new());
        let (zone, mode, score) =
            (self.mapping.zone(), self.mapping.mode, self.score_place(shape).map_err(Fault::from)?);
        let mut sets = sets::SetWriter::default();
        for row in decisive(rows, mode) {
            let key = row.fill(&self.pattern, shape, zone)?;
            // Whether the command leaves the key's time to live as it is.
            let keeps_ttl = match (&self.member, self.to.layout) {
                (Some(member), _) => {
                    let score = score.map(|place| &row.values[place]);
                    sets.write(&mut commands, (&key, &row.fill(member, shape, zone)?), row, score, mode)?;
                    true
                }
                _ if row.delete => {
                    commands.cmd("DEL").arg(&key);
                    false
                }
                (_, Some(Layout::String)) => {
                    self.set_string(&mut commands, &key, shape, row);
                    false
                }
                _ => {
                    self.set_hash(&mut commands, &key, shape, row);
                    mode == Mode::Upsert
                }
            };
            expiring.extend(self.to.ttl.filter(|_| keeps_ttl).map(|ttl| (key.clone(), ttl.0)));
            some_key = key;
        }
        let mut expiries = redis::pipe();
        for (key, ttl) in expiring {
            expiries.cmd("PEXPIRE").arg(key).arg(ttl);
        }
        if commands.is_empty() {
            return Ok(());
        }
        let idle = self.idle.lock().pop();
        let mut link = if let Some(link) = idle { link } else { self.server.connect().await? };
        let mut outcome = self.transact(&mut link, context, &mut commands).await;
        // A transaction goes on after a command has failed, so within it a key of another type would expire too.
        if outcome.is_ok() && !expiries.is_empty() {
            outcome = link.run(&expiries).await;
        }
        match outcome {
            // What broke one connection has most likely broken them all.
            Err(StoreFailure::Fault(_)) => self.idle.lock().clear(),
            _ => self.idle.lock().push(link),
        }
        if let Err(StoreFailure::Fault(cause)) = &outcome
            && !self.is_bare.load(Relaxed)
            && self.lacks_transactions(&some_key).await
        {
            tracing::info!("this Redis takes no transactions, and gets bare commands from now on: {cause}");
            self.is_bare.store(true, Relaxed);
            return Err(Fault::Transient(cause.message()).into());
        }
        outcome
    }
}
