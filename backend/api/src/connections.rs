//! The routes that list, save and delete connections, and that list their types.

use serde_json::Value;
use weir_control::{ConnectionInfo, KindInfo, connection_types};

use crate::prelude::*;

pub fn routes() -> Routes {
    Routes::api()
        .get("/connection-types", "Lists the types of connection, with the schemas of their options", types)
        .get("/connections", "Lists connections, without their secrets", list)
        .get("/connections/{name}", "Reads a connection, without its secrets", read)
        .put("/connections/{name}", "Saves a `type` with its options", save)
        .delete("/connections/{name}", "Deletes a connection", delete)
}

async fn types(_: Call) -> Reply<Vec<KindInfo>> {
    Ok(Json(connection_types()))
}

async fn list(Call(control, caller): Call) -> Reply<Vec<ConnectionInfo>> {
    Ok(Json(control.connections.list(&caller).await?))
}

async fn read(Call(control, caller): Call, Path(name): Path<String>) -> Read<ConnectionInfo> {
    Ok(Tagged(control.connections.get(&caller, &name).await?))
}

async fn save(
    Call(control, caller): Call,
    Path(name): Path<String>,
    guard: Guard,
    Body(document): Body<Value>,
) -> Read<ConnectionInfo> {
    guard.save(control.connections.get(&caller, &name), control.connections.save(&caller, &name, document)).await
}

async fn delete(Call(control, caller): Call, Path(name): Path<String>) -> Result<NoContent, ApiError> {
    control.connections.delete(&caller, &name).await?;
    Ok(NoContent)
}
