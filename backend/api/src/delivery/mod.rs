//! Sink mappings, and trying the connections that they write to.

use serde_json::Value;
use weir_control::{DeadLetterFilter, DeadLetters, Greeting, Retried, Rewind};
use weir_model::mapping::{MappingPlan, MappingView};

use crate::prelude::*;

pub fn routes() -> Routes {
    Routes::api()
        .get("/sink-mappings", "Lists sink mappings", list)
        .get("/sink-mappings/{name}", "Reads a sink mapping, with its status and backlog", read)
        .put("/sink-mappings/{name}", "Saves a sink mapping, which then runs", save)
        .delete("/sink-mappings/{name}", "Deletes a sink mapping; what it has written stays", delete)
        .post("/sink-mappings/{name}/pause", "Stops delivering; the stream keeps what comes", pause)
        .post("/sink-mappings/{name}/resume", "Goes on delivering", resume)
        .post("/sink-mappings/{name}/rewind", "Delivers again from a time", rewind)
        .get("/sink-mappings/{name}/dead-letters", "Lists the records that were refused, newest first", letters)
        .post("/sink-mappings/{name}/dead-letters/retry", "Delivers the refused records again", retry)
        .post("/sink-mapping-plan", "Proposes a mapping's key and columns, and shows what it would write", plan)
        .post("/sink-mapping-table", "Creates the table for a mapping, without saving the mapping", create_table)
        .post("/connections/{name}/test", "Tries the saved connection, or the one in the body", test)
        .get("/connections/{name}/tables", "Lists a store's tables", tables)
}

async fn list(Call(control, caller): Call) -> Reply<Vec<MappingView>> {
    Ok(Json(control.delivery.mappings(&caller).await?))
}

async fn read(Call(control, caller): Call, Path(name): Path<String>) -> Read<MappingView> {
    Ok(Tagged(control.delivery.mapping(&caller, &name).await?))
}

async fn save(
    Call(control, caller): Call,
    Path(name): Path<String>,
    guard: Guard,
    Overrides(overrides): Overrides,
    Body(written): Body<Value>,
) -> Read<MappingView> {
    let (control, caller, name) = (&control, &caller, name.as_str());
    let save = |document| async move { control.delivery.save_mapping(caller, name, &document).await };
    let saving = control.variables.save_written(caller, (Collection::SinkMappings, name), written, &overrides, save);
    guard.save(control.delivery.mapping(caller, name), saving).await
}

async fn delete(Call(control, caller): Call, Path(name): Path<String>) -> Result<NoContent, ApiError> {
    control.delivery.delete_mapping(&caller, &name).await?;
    Ok(NoContent)
}

async fn pause(Call(control, caller): Call, Path(name): Path<String>) -> Reply<MappingView> {
    Ok(Json(control.delivery.pause_mapping(&caller, &name).await?))
}

async fn resume(Call(control, caller): Call, Path(name): Path<String>) -> Reply<MappingView> {
    Ok(Json(control.delivery.resume_mapping(&caller, &name).await?))
}

async fn rewind(
    Call(control, caller): Call,
    Path(name): Path<String>,
    Body(rewind): Body<Rewind>,
) -> Reply<MappingView> {
    Ok(Json(control.delivery.rewind_mapping(&caller, &name, rewind).await?))
}

async fn letters(
    Call(control, caller): Call,
    Path(name): Path<String>,
    Query(filter): Query<DeadLetterFilter>,
) -> Reply<DeadLetters> {
    Ok(Json(control.delivery.dead_letters(&caller, &name, filter).await?))
}

async fn retry(Call(control, caller): Call, Path(name): Path<String>) -> Reply<Retried> {
    Ok(Json(control.delivery.retry_dead_letters(&caller, &name).await?))
}

async fn plan(Call(control, caller): Call, Body(document): Body<Value>) -> Reply<MappingPlan> {
    Ok(Json(control.delivery.plan_mapping(&caller, &document).await?))
}

async fn create_table(Call(control, caller): Call, Body(document): Body<Value>) -> Reply<MappingPlan> {
    Ok(Json(control.delivery.create_mapping_table(&caller, &document).await?))
}

async fn test(Call(control, caller): Call, Path(name): Path<String>, Body(document): Body<Value>) -> Reply<Greeting> {
    Ok(Json(control.connections.test(&caller, &name, &document).await?))
}

async fn tables(Call(control, caller): Call, Path(name): Path<String>) -> Reply<Vec<String>> {
    Ok(Json(control.connections.tables(&caller, &name).await?))
}
