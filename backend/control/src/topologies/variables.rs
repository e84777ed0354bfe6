//! Variables in a topology.
//!
//! A version's text keeps the references, and its document has the values. So a version always means the same to a
//! restart, a rebalance or a replay. Other values make another version, which the deploy that takes them saves.

use serde_json::Value;
use weir_model::{
    message::message,
    problem::Problem,
    time::now,
    topology::Draft,
    variables::{Variables, has_reference, project_of, resolve_topology, restore_references},
};

use super::Topologies;
use crate::{Caller, Result, TopologyInfo, Version, documents::read_document};

/// A version's document, with references where its text has them.
pub(super) fn with_references(version: &Version) -> Value {
    let mut document = version.document.clone();
    if has_reference(&version.text) {
        restore_references(&mut document, &read_document(&version.text).unwrap_or_default());
    }
    document
}

/// Those of the `overrides` that a document has `used`.
pub(super) fn overrides_among(used: &Variables, mut overrides: Variables) -> Variables {
    overrides.retain(|name, _| used.contains_key(name));
    overrides
}

impl Topologies {
    /// Resolves a document's references, fills in what it leaves out, and reads it. Also gives the variables that it used.
    pub(crate) async fn complete(
        &self,
        caller: &Caller,
        document: &mut Value,
        name: Option<&str>,
        overrides: &Variables,
    ) -> Result<(Draft, Variables)> {
        let variables = self.variables.of_project(caller, &project_of(document), overrides).await?;
        let resolution = resolve_topology(document, &variables);
        self.fill_in(document, name);
        self.fill_in_changes(caller, document).await?;
        Ok((Draft::read(document).with_unresolved(resolution.problems), resolution.used))
    }

    /// The names of the variables that would now have another value than the version took, or none at all.
    pub(super) async fn changed_variables(
        &self,
        project: &str,
        version: &Version,
        overrides: &Variables,
    ) -> Result<Vec<String>> {
        if version.variables.is_empty() {
            return Ok(Vec::new());
        }
        let present = self.variables.of_project(&Caller::system(), project, overrides).await?;
        let changed = version.variables.iter().filter(|(name, value)| present.get(*name) != Some(value));
        Ok(changed.map(|(name, _)| name.clone()).collect())
    }

    /// The version that a deploy of `number`, or of the newest, starts. If that is the newest and its variables have
    /// changed, it is the next one, which is not saved yet. An older one keeps its values, so a rollback restores them.
    pub(crate) async fn version_to_deploy(
        &self,
        caller: &Caller,
        info: &TopologyInfo,
        number: Option<i32>,
        given: &Variables,
    ) -> Result<Version> {
        let stored = self.catalog.stored_version(&info.name, number.unwrap_or(info.version)).await?;
        if let Some(name) = given.keys().find(|name| !stored.variables.contains_key(*name)) {
            let used = stored.variables.keys().map(String::as_str);
            return Err(Problem::unknown(message!("noun-variable"), name, used).option("variables").into());
        }
        if stored.version != info.version {
            let refusal = Problem::new(message!("older-version-keeps-values"), message!("deploy-newest-with-values"));
            return if given.is_empty() { Ok(stored) } else { Err(refusal.option("variables").into()) };
        }
        let overrides = Variables::from_iter(stored.overrides.clone().into_iter().chain(given.clone()));
        if overrides == stored.overrides && self.changed_variables(&info.project, &stored, &overrides).await?.is_empty()
        {
            return Ok(stored);
        }
        let mut document = read_document(&stored.text)?;
        // The stored version's zone is kept, since the server's default may have changed since it was saved.
        if document["timezone"].is_null() {
            document["timezone"] = stored.document["timezone"].clone();
        }
        let (draft, variables) = self.complete(caller, &mut document, Some(&info.name), &overrides).await?;
        if !draft.problems.is_empty() {
            return Err(draft.problems.into());
        }
        let (version, author) = (stored.version + 1, caller.user.clone());
        Ok(Version { version, text: stored.text, document, variables, overrides, author, created_at: now() })
    }
}
