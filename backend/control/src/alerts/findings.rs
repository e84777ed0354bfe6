//! What the watcher looks at, and what the built-in checks and the rules find in it.

use weir_model::{alert::SubjectType, time::Millis};
use weir_store::{alerts::Sighting, delivery::SavedMapping};

use crate::{Status, TopologyInfo};

pub(super) struct Finding {
    pub sighting: Sighting,
    /// How long it must hold without a break before it is an alert.
    pub hold: Millis,
}

/// The topologies and mappings, as the database has them at one look.
pub(super) struct Watched {
    pub topologies: Vec<TopologyInfo>,
    pub mappings: Vec<SavedMapping>,
}

impl Watched {
    pub fn topology(&self, name: &str) -> Option<&TopologyInfo> {
        self.topologies.iter().find(|it| it.name == name)
    }

    /// Whether it is meant to be at work. What has been stopped, paused, deleted or moved to another project is not.
    pub fn is_active(&self, subject_type: SubjectType, name: &str, project: &str) -> bool {
        match subject_type {
            SubjectType::Topology => self
                .topology(name)
                .is_some_and(|it| it.project == project && !matches!(it.status, Status::Stopped | Status::Inactive)),
            SubjectType::Mapping => {
                self.mappings.iter().any(|it| it.name == name && it.mapping.project == project && !it.paused)
            }
            _ => true,
        }
    }
}
