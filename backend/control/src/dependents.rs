//! What would break without a connection, a topology or a channel.

use weir_model::{mapping::Mapping, reconciliation::Reconciliation};

use crate::{Control, Error, Result, connection_names};

#[derive(Clone, Copy)]
pub enum Dependency<'a> {
    Connection(&'a str),
    Topology(&'a str),
    Channel(&'a str),
}

impl Control {
    /// Refuses a change, such as "be deleted", and names everything that stands in its way.
    pub(crate) async fn require_unused(&self, dependency: Dependency<'_>, change: &str) -> Result<()> {
        let dependents = self.dependents(dependency).await?;
        if dependents.is_empty() {
            return Ok(());
        }
        let (Dependency::Connection(name) | Dependency::Topology(name) | Dependency::Channel(name)) = dependency;
        Err(Error::Conflict(format!("`{name}` cannot {change} while it is used by {}", dependents.join(", "))))
    }

    async fn dependents(&self, dependency: Dependency<'_>) -> Result<Vec<String>> {
        let mut found = Vec::new();
        let mut add = |kind: &str, name: &str| found.push(format!("the {kind} `{name}`"));
        if let Dependency::Connection(name) = dependency {
            let topologies = self.store.deployed_topologies().await?;
            topologies
                .iter()
                .filter(|it| connection_names(it).contains(name))
                .for_each(|it| add("topology", &it.settings.name));
            let uses =
                |Mapping { from, to, .. }: &Mapping| to.connection == name || from.connection.as_deref() == Some(name);
            self.store
                .mappings()
                .await?
                .iter()
                .filter(|it| uses(&it.mapping))
                .for_each(|it| add("sink mapping", &it.name));
        }
        if let Dependency::Channel(name) = dependency {
            let rules = self.store.alert_rules().await?;
            rules
                .iter()
                .filter(|rule| rule.channels.iter().any(|own| own == name))
                .for_each(|rule| add("alert rule", &rule.name));
        }
        let reconciliations = self.store.reconciliations(None).await?;
        reconciliations
            .iter()
            .filter(|it| reconciles_with(&it.document, dependency))
            .for_each(|it| add("reconciliation", &it.document.name));
        Ok(found)
    }
}

fn reconciles_with(document: &Reconciliation, dependency: Dependency<'_>) -> bool {
    let Reconciliation { realtime, offline, topology, .. } = document;
    match dependency {
        Dependency::Connection(name) => realtime.connection.iter().chain(&offline.connection).any(|own| own == name),
        Dependency::Topology(name) => {
            topology.iter().chain(offline.recompute.iter().map(|it| &it.topology)).any(|own| own == name)
        }
        Dependency::Channel(_) => false,
    }
}
