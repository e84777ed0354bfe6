//! A page of dead letters, a topology's or a mapping's.

use serde::Deserialize;
use weir_control::{DeadLetterFilter, DeadLetters};
use weir_model::dead_letter::Reason;

use super::{PAGE_ROWS, unless_empty};

/// The query string that narrows and pages a list of dead letters.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    #[serde(deserialize_with = "unless_empty")]
    pub reason: Option<Reason>,
    #[serde(deserialize_with = "unless_empty")]
    pub node: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    pub search: Option<String>,
    before: Option<i64>,
}

impl Filter {
    pub fn page(&self) -> DeadLetterFilter {
        let Self { reason, node, search, before } = self;
        DeadLetterFilter {
            reason: *reason,
            node: node.clone(),
            search: search.clone(),
            before: *before,
            limit: Some(PAGE_ROWS),
        }
    }

    /// As a query string, for the links that keep it.
    pub fn query(&self) -> String {
        let fields = [
            ("reason", self.reason.map(Reason::name)),
            ("node", self.node.as_deref()),
            ("search", self.search.as_deref()),
        ];
        let given = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
    }
}

/// Where the next page begins, if this one is full.
pub fn older(found: &DeadLetters) -> Option<i64> {
    super::older(&found.dead_letters, |stored| stored.id)
}
