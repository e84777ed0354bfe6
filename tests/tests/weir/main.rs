//! End-to-end tests, in one binary so that they link once and share their servers.

mod assurance;
mod delivery;
mod engine;
mod lookup;
mod server;
mod support;
