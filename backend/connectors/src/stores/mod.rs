//! A folder for each kind of store, with its options, its client, and what lookups, mappings and reconciliations do
//! with it. Each client sorts its store's errors into those of one row and those of the store.

pub mod cell;
pub mod clickhouse;
pub mod doris;
pub mod elasticsearch;
pub mod files;
pub mod flink;
pub mod hbase;
pub mod http;
pub mod kind;
pub mod kinds;
pub mod mysql;
pub mod options;
pub mod postgres;
pub mod redis;
pub mod sql;

use std::time::Duration;

use weir_model::{
    fault::Fault,
    mapping::{Piece, Template},
    message::{Message, message},
    problem::Problem,
};

pub(crate) use self::kind::{Kind, OptionsType, Use};

/// How long a store may take to accept a connection.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// The most connections that one lookup or mapping holds to a database.
pub const MAX_CONNECTIONS: usize = 8;

/// Why a store did not take a batch: because of one row in it, or because of the store itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StoreFailure {
    /// The store will not take one of the rows or keys, and would take the others.
    Refused(Message),
    Fault(Fault),
}

impl From<Fault> for StoreFailure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<StoreFailure> for Fault {
    fn from(failure: StoreFailure) -> Self {
        match failure {
            StoreFailure::Refused(reason) => Self::Permanent(reason),
            StoreFailure::Fault(fault) => fault,
        }
    }
}

/// Gives up on a store that has stopped answering without closing the connection.
pub async fn within<T, E: From<Fault>>(limit: Duration, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let silent = || Fault::Transient(message!("store-timed-out", limit = format!("{limit:?}")));
    tokio::time::timeout(limit, work).await.map_err(|_| silent())?
}

/// A template such as `gmv:{city}`, ready to be filled in from a key's values.
pub struct KeyPattern(Vec<KeyPart>);

#[derive(PartialEq)]
enum KeyPart {
    Text(String),
    /// The value at this index of the key.
    Column(usize),
}

impl KeyPattern {
    /// Each of `names` stands for its index in the key. Every index has to be used, or two keys would be one.
    pub fn new(template: &str, names: &[(&str, usize)]) -> Result<Self, Problem> {
        let known = || names.iter().map(|(name, _)| *name);
        let piece = |piece| match piece {
            Piece::Text(text) => Ok(KeyPart::Text(text)),
            Piece::Name(name) => match names.iter().find(|(known, _)| *known == name) {
                Some((_, index)) => Ok(KeyPart::Column(*index)),
                None => Err(Problem::unknown(message!("noun-key-column"), &name, known())),
            },
        };
        let pieces: Vec<_> = Template::parse(template)?.0.into_iter().map(piece).collect::<Result<_, _>>()?;
        match names.iter().find(|(_, index)| !pieces.contains(&KeyPart::Column(*index))) {
            Some((name, _)) => {
                Err(Problem::new(message!("template-lacks-key-column", template), message!("add-placeholder", name)))
            }
            None => Ok(Self(pieces)),
        }
    }

    /// The key's values at `indexes`, after `prefix`, between separators.
    pub fn joined(prefix: Option<&str>, separator: &str, indexes: impl Iterator<Item = usize>) -> Self {
        let parts =
            prefix.map(|prefix| KeyPart::Text(prefix.to_owned())).into_iter().chain(indexes.map(KeyPart::Column));
        Self(parts.flat_map(|part| [KeyPart::Text(separator.to_owned()), part]).skip(1).collect())
    }

    /// The text for one key, or `None` if `value` gives none for one of its columns.
    pub fn fill(&self, mut value: impl FnMut(usize) -> Option<String>) -> Option<String> {
        let fill = |part: &KeyPart| match part {
            KeyPart::Text(text) => Some(text.clone()),
            KeyPart::Column(index) => value(*index),
        };
        self.0.iter().map(fill).collect()
    }
}
