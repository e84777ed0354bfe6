//! The routes for the dependency graph of everything that users have saved.

use weir_control::{Dependent, Graph, ThingId};

use crate::prelude::*;

pub fn routes() -> Routes {
    Routes::api()
        .get("/graph", "Gives everything that is saved, linked by who feeds whom, with rates and backlogs", graph)
        .get("/graph/dependents", "Lists what a change to one thing affects", dependents)
}

async fn graph(Call(control, caller): Call) -> Reply<Graph> {
    Ok(Json(control.dependencies.graph(&caller).await?))
}

async fn dependents(Call(control, caller): Call, Query(id): Query<ThingId>) -> Reply<Vec<Dependent>> {
    Ok(Json(control.dependencies.dependents(&caller, &id).await?))
}
