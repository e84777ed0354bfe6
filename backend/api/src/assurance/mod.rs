//! Metrics, reconciliations, replays and alerts.

mod alerts;
mod metrics;
mod reconciliations;
mod replays;

use crate::prelude::*;

pub fn routes() -> Routes {
    metrics::routes().merge(reconciliations::routes()).merge(replays::routes()).merge(alerts::routes())
}
