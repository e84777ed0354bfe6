//! The plain types that every other crate shares, and the traits through which they reach an engine.

pub mod access_log;
pub mod alert;
pub mod budget;
pub mod conceal;
pub mod connection;
pub mod dead_letter;
pub mod engine;
pub mod fault;
pub mod mapping;
pub mod members;
pub mod message;
pub mod metrics;
mod nested;
pub mod number;
pub mod path;
pub mod period;
pub mod problem;
pub mod reconciliation;
pub mod records;
pub mod replay;
pub mod sample;
pub mod spelling;
pub mod time;
pub mod topology;
pub mod units;
pub mod value;
pub mod variables;
