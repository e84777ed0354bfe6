//! Reconciliations with their runs, and the replays that repair what they find.

use askama::Template;
use axum::extract::{Path, Query};
use serde::Deserialize;
use weir_model::{
    reconciliation::{Cells, Check, SavedReconciliation},
    replay::Replay,
};

use crate::{
    page::{Page, Shown, show},
    session::Visit,
};

/// The page shows this many differences, and the CSV export all that are kept.
const DIFFERENCES_SHOWN: usize = 200;

#[derive(Template)]
#[template(path = "reconciliations.html")]
struct ListPage {
    p: Page,
    reconciliations: Vec<SavedReconciliation>,
}

pub async fn list(Visit { control, caller, p }: Visit) -> Shown {
    show(ListPage { p, reconciliations: control.reconciliations.list(&caller).await? })
}

/// The query string that picks which run of a reconciliation is shown.
#[derive(Deserialize)]
pub struct Choice {
    run: Option<i64>,
}

#[derive(Template)]
#[template(path = "reconciliation.html")]
struct ReconciliationPage {
    p: Page,
    saved: SavedReconciliation,
    history: Vec<Check>,
    chosen: Option<Check>,
    /// The chosen run's repair.
    replays: Vec<Replay>,
}

impl ReconciliationPage {
    fn is_being_repaired(&self) -> bool {
        self.replays.iter().any(|replay| !replay.status.is_over())
    }
}

/// A side that lacks the row shows a dash.
fn cell<'a>(side: &'a Option<Cells>, column: &str) -> &'a str {
    side.as_ref().and_then(|cells| cells.get(column)).map_or("–", |cell| cell.as_deref().unwrap_or("null"))
}

pub async fn read(
    Visit { control, caller, p }: Visit,
    Path(name): Path<String>,
    Query(choice): Query<Choice>,
) -> Shown {
    let (saved, history) =
        tokio::try_join!(control.reconciliations.get(&caller, &name), control.reconciliations.checks(&caller, &name))?;
    let chosen = match choice.run.or(history.first().map(|newest| newest.id)) {
        Some(id) => Some(control.reconciliations.read_check(&caller, &name, id).await?),
        None => None,
    };
    let replays = match chosen.as_ref().and_then(|check| check.replay) {
        Some(id) => control.replays.list(&caller, None).await?.into_iter().filter(|replay| replay.id == id).collect(),
        None => Vec::new(),
    };
    show(ReconciliationPage { p, saved, history, chosen, replays })
}

#[derive(Template)]
#[template(path = "replays.html")]
struct ReplaysPage {
    p: Page,
    replays: Vec<Replay>,
}

pub async fn replays(Visit { control, caller, p }: Visit) -> Shown {
    show(ReplaysPage { p, replays: control.replays.list(&caller, None).await? })
}
