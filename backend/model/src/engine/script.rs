//! A script that was written for Flink, on its way to a topology.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::message::{Message, json};

/// What a conversion needs to know beside the script.
#[derive(Default)]
pub struct Surroundings {
    /// The topology's name. Default: the script's `pipeline.name`, or else one made of `file`.
    pub name: Option<String>,
    pub file: String,
    pub project: Option<String>,
    /// The tables whose rows come from elsewhere, whatever their connector is.
    pub replaced: Vec<String>,
    /// Whether the conversion may ask the disk if a path is a folder. If not, a path without an extension counts as
    /// one.
    pub sees_files: bool,
    pub connections: Vec<KnownConnection>,
    /// For an address that no connection has, by its `url`: the connection to use all the same.
    pub chosen: BTreeMap<String, String>,
}

/// An existing connection, which a script's tables may be matched to by its address.
pub struct KnownConnection {
    pub name: String,
    pub kind: String,
    /// `None` if the project may not use the connection. Then it only keeps new connections from taking its name.
    pub address: Option<String>,
}

/// The topology, mappings and connections that a Flink SQL script stands for.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Conversion {
    pub topology: Value,
    /// Sink mappings, each with its `name`.
    pub mappings: Vec<Value>,
    /// The connections that those name.
    pub connections: Vec<NeededConnection>,
    /// What the script says that has no meaning here, or another one.
    #[serde(flatten, with = "json::notes")]
    #[schemars(with = "json::notes::Members<Vec<Message>>")]
    pub notes: Vec<Message>,
    /// Each source's id, with the table that it reads.
    #[serde(skip)]
    pub sources: Vec<(String, String)>,
}

/// An address in a script.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NeededConnection {
    pub name: String,
    /// Without a user, a password or parameters.
    pub url: String,
    /// If not, an admin has to add it under this name.
    pub exists: bool,
    /// A connection to it, which lacks only the login.
    pub document: Value,
}
