//! The stores that a `lookup` node asks. Only a store's own word that it has no such key is a miss:
//! an outage or a missing table is a fault.

pub(crate) mod json;
pub(crate) mod sql;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use weir_model::{
    connection::Connection,
    engine::{LookupStore, Reply},
    fault::Fault,
    message::message,
    time::Tz,
    topology::Lookup,
    value::{Type, Value},
};

use crate::{
    runtime,
    stores::{KeyPattern, Kind, within},
};

/// How long a store may take over one batch of keys.
const FETCH_TIMEOUT: Duration = Duration::from_secs(20);

/// Opens one kind of store for a `lookup` node.
pub(crate) type OpenLookup = fn(&Connection, &Lookup, Tz) -> Result<Box<dyn Source>, Fault>;

/// A store that gives the fields for a batch of keys.
#[async_trait]
pub(crate) trait Source: Send + Sync {
    async fn fetch(&self, keys: &[Vec<Value>]) -> Result<Vec<Reply>, Fault>;
}

/// Checks the options, and connects when it is first asked.
pub fn open(connection: &Connection, lookup: &Lookup, zone: Tz) -> Result<Arc<dyn LookupStore>, Fault> {
    let _runtime = runtime::enter();
    let unfit = || Fault::Permanent(message!("lookup-connection-unusable", kind = connection.kind()));
    let source = Kind::of(connection).lookup.ok_or_else(unfit)?(connection, lookup, zone)?;
    let flags = lookup.fields.values().map(|field| field.kind == Type::Bool).collect();
    Ok(Arc::new(Blocking { source: Some(source), flags, name: lookup.connection.clone() }))
}

struct Blocking {
    /// An `Option` only so that `drop` can drop it inside the runtime.
    source: Option<Box<dyn Source>>,
    /// Which fields are bools, which many stores keep as 0 and 1.
    flags: Vec<bool>,
    name: String,
}

impl LookupStore for Blocking {
    fn fetch(&self, keys: &[Vec<Value>]) -> Result<Vec<Reply>, Fault> {
        let Some(source) = self.source.as_ref().filter(|_| !keys.is_empty()) else { return Ok(Vec::new()) };
        let answer = runtime::block_on(within(FETCH_TIMEOUT, source.fetch(keys)));
        let in_context = |fault: Fault| fault.context(message!("connection-named", name = self.name));
        let mut answers = answer.map_err(in_context)?;
        let found = answers.iter_mut().filter_map(|reply| match reply {
            Reply::Found(found) => Some(found),
            Reply::Failed(fault) => {
                *fault = in_context(fault.clone());
                None
            }
            Reply::Missing | Reply::Refused(_) => None,
        });
        let fields = found.flat_map(|found| found.iter_mut().zip(&self.flags));
        for text in fields.filter(|(_, flag)| **flag).flat_map(|(text, _)| text) {
            if text == "0" || text == "1" {
                *text = (text == "1").to_string();
            }
        }
        Ok(answers)
    }
}

impl Drop for Blocking {
    fn drop(&mut self) {
        let _runtime = runtime::enter();
        self.source.take();
    }
}

pub(crate) fn table(lookup: &Lookup) -> Result<&str, Fault> {
    lookup.table.as_deref().ok_or_else(|| Fault::Permanent(message!("lookup-needs-table")))
}

/// Each field's name in the store.
pub(crate) fn field_names(lookup: &Lookup) -> Vec<String> {
    lookup.fields.iter().map(|(name, field)| field.path.as_ref().unwrap_or(name).clone()).collect()
}

/// The lookup's pattern, in which a part of the key goes by either of its names, or else `default`.
pub(crate) fn pattern(lookup: &Lookup, default: Option<KeyPattern>) -> Result<KeyPattern, Fault> {
    let names = lookup.key.iter().enumerate().flat_map(|(index, (there, here))| [(&**here, index), (&**there, index)]);
    match &lookup.pattern {
        Some(pattern) => KeyPattern::new(pattern, &names.collect::<Vec<_>>()).map_err(Fault::from),
        None => default.ok_or_else(|| Fault::Permanent(message!("lookup-needs-pattern"))),
    }
}
