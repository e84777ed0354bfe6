//! What end-to-end tests stand on: real servers, a real `weir` process, and a client that acts as a named user.
//! Everything here panics on failure, and nothing that it starts outlives the test process.

mod client;
mod live;
mod process;
mod records;
mod scratch;
mod servers;
mod wait;
mod weir;

pub use serde_json::{Value, json};

pub use self::{
    client::{Client, Reply},
    live::Live,
    records::{Record, Table, table_of},
    scratch::{Scratch, free_port, unique},
    servers::*,
    wait::{DEADLINE, Outcome, eventually, eventually_eq, eventually_within},
    weir::{ADMIN_PASSWORD, Options, Weir, weir_command},
};
