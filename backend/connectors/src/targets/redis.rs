//! Redis keys, a batch to a transaction.

use async_trait::async_trait;
use redis::Pipeline;
use weir_model::{
    connection::Connection,
    mapping::{Layout, Mapping, Mode},
    problem::Problem,
};

use super::{
    Lane, Row, Shape, Target, only_options, required,
    rows::{decisive, key_pattern},
    unusable,
};
use crate::stores::{Failure, KeyPattern, redis::Redis};

/// Writes a hash unless its key is there. Takes the time to live, or 0, and then fields and values.
const KEEP_FIRST: &str = "
    if redis.call('exists', KEYS[1]) == 1 then return end
    redis.call('hset', KEYS[1], unpack(ARGV, 2))
    if ARGV[1] ~= '0' then redis.call('pexpire', KEYS[1], ARGV[1]) end";

pub struct Keys {
    redis: Redis,
    pattern: KeyPattern,
    mapping: Mapping,
}

impl Keys {
    pub fn open(connection: &Connection, mapping: &Mapping) -> Result<Self, Problem> {
        only_options(mapping, &["key", "type", "ttl", "table"])?;
        required("key", mapping.to.key.as_ref().or(mapping.to.table.as_ref()))?;
        if mapping.key.is_empty() && mapping.to.key.is_none() {
            return Err(Problem::new("Redis cannot append rows", "add `key`").option("key"));
        }
        let pattern = key_pattern(mapping, mapping.to.table.as_deref())?;
        Ok(Self { redis: Redis::open(connection).map_err(unusable)?, pattern, mapping: mapping.clone() })
    }

    fn set_string(&self, commands: &mut Pipeline, key: &str, shape: &Shape, row: &Row) {
        let (zone, keep) = (self.mapping.zone(), self.mapping.mode == Mode::KeepFirst);
        let others: Vec<usize> = (0..shape.listed).filter(|place| !shape.key.contains(place)).collect();
        let text = match others.as_slice() {
            [only] => row.values[*only].text(zone),
            _ => row.value_json(shape, zone).map(|object| object.get().to_owned()),
        };
        let ttl = self.mapping.to.ttl.map(|ttl| ("PX", ttl.0));
        match text {
            Some(text) => drop(commands.cmd("SET").arg(key).arg(text).arg(ttl).arg(keep.then_some("NX"))),
            None if keep => {}
            None => drop(commands.cmd("DEL").arg(key)),
        }
    }

    /// Leaves the fields that are not the mapping's, so that several mappings can fill one hash.
    fn set_hash(&self, commands: &mut Pipeline, key: &str, shape: &Shape, row: &Row) {
        let (mut fields, mut nulls, ttl) = (Vec::new(), Vec::new(), self.mapping.to.ttl.map(|ttl| ttl.0));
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
        if let Some(ttl) = ttl {
            commands.cmd("PEXPIRE").arg(key).arg(ttl);
        }
    }
}

#[async_trait]
impl Target for Keys {
    fn batch_rows(&self) -> usize {
        1000
    }

    async fn write(&self, shape: &Shape, _: Lane<'_>, rows: &[Row]) -> Result<(), Failure> {
        let mut commands = redis::pipe();
        for row in decisive(rows, self.mapping.mode) {
            let key = row.fill(&self.pattern, shape, self.mapping.zone())?;
            match self.mapping.to.layout.unwrap_or_default() {
                _ if row.delete => drop(commands.cmd("DEL").arg(key)),
                Layout::String => self.set_string(&mut commands, &key, shape, row),
                Layout::Hash => self.set_hash(&mut commands, &key, shape, row),
            }
        }
        if commands.is_empty() { Ok(()) } else { self.redis.run(commands.atomic()).await }
    }
}
