//! End-to-end tests, in one binary so that they link once and share their servers.

mod alerts;
mod debezium;
mod delivery;
mod downstream;
mod engine;
mod expressions;
mod faults;
mod flink;
mod lifecycle;
mod lookup;
mod main_job;
mod manual;
mod metrics;
mod reconciliation;
mod replay;
mod results;
mod schemas;
mod server;
mod shop;
mod support;
mod time;
mod webhook;
