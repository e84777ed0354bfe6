//! Everything that talks to a broker or a store other than Weir's own database.

pub mod blobs;
pub mod identity;
pub mod kafka;
pub mod lookup;
pub mod notify;
pub mod offline;
pub mod probe;
pub mod runtime;
mod stores;
pub mod targets;

pub use crate::stores::{
    files::Place,
    flink, http,
    kind::{Kind, KindInfo, Use},
    kinds::*,
};
