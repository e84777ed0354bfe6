//! The routes that start, list and cancel replays.

use weir_model::replay::{Replay, ReplayRequest};

use crate::prelude::*;

pub fn routes() -> Routes {
    Routes::api()
        .get("/replays", "Lists the newest replays of all topologies", list_all)
        .get("/topologies/{name}/replays", "Lists a topology's replays", list)
        .post("/topologies/{name}/replays", "Starts a replay beside the live run", start)
        .get("/topologies/{name}/replays/{id}", "Reads a replay's progress", read)
        .post("/topologies/{name}/replays/{id}/cancel", "Cancels a replay that has published nothing", cancel)
}

async fn list_all(Call(control, caller): Call) -> Reply<Vec<Replay>> {
    Ok(Json(control.replays.list(&caller, None).await?))
}

async fn list(Call(control, caller): Call, Path(name): Path<String>) -> Reply<Vec<Replay>> {
    Ok(Json(control.replays.list(&caller, Some(&name)).await?))
}

async fn start(
    Call(control, caller): Call,
    Path(name): Path<String>,
    Body(request): Body<ReplayRequest>,
) -> Reply<Replay> {
    Ok(Json(control.replays.queue(&caller, &name, request).await?))
}

async fn read(Call(control, caller): Call, Path((name, id)): Path<(String, i64)>) -> Reply<Replay> {
    Ok(Json(control.replays.get(&caller, &name, id).await?))
}

async fn cancel(Call(control, caller): Call, Path((name, id)): Path<(String, i64)>) -> Reply<Replay> {
    Ok(Json(control.replays.cancel(&caller, &name, id).await?))
}
