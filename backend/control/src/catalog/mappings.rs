//! Saved mappings, with the status that users see.

use weir_model::{
    mapping::{MappingState, MappingView},
    message::message,
};
use weir_store::delivery::{DeliveryReport, SavedMapping};

use super::Catalog;
use crate::{Caller, Error, Result, Role};

pub(crate) fn mapping_view(saved: SavedMapping) -> MappingView {
    let DeliveryReport { state, progress: mut delivery } = saved.report.unwrap_or_default();
    let status = match state {
        _ if saved.paused => MappingState::Paused,
        _ if !saved.held || saved.applied < saved.revision => MappingState::Starting,
        reported => reported,
    };
    delivery.error.take_if(|_| status != state);
    MappingView { name: saved.name, mapping: saved.mapping, status, delivery }
}

impl Catalog {
    /// The mappings of all projects.
    pub(crate) async fn all_mappings(&self) -> Result<Vec<MappingView>> {
        Ok(self.store.mappings().await?.into_iter().map(mapping_view).collect())
    }

    pub(crate) async fn mapping_for(&self, caller: &Caller, role: Role, name: &str) -> Result<SavedMapping> {
        let saved = self.store.mapping(name).await?.ok_or_else(|| Error::not_found(message!("noun-mapping"), name))?;
        caller.require(role, &saved.mapping.project)?;
        Ok(saved)
    }
}
