//! Reconciliations and their runs.

use serde_json::Value;
use weir_model::{
    reconciliation::{Check, CheckRequest, SavedReconciliation},
    replay::Replay,
};

use crate::prelude::*;

pub fn routes() -> Routes {
    Routes::api()
        .get("/reconciliations", "Lists reconciliations", list)
        .get("/reconciliations/{name}", "Reads a reconciliation", read)
        .put("/reconciliations/{name}", "Saves a reconciliation", save)
        .delete("/reconciliations/{name}", "Deletes a reconciliation and its runs", delete)
        .post("/reconciliations/{name}/run", "Runs it, and answers with the result", run)
        .post(
            "/reconciliations/{name}/repair",
            "Replays what its newest run found to differ, and checks again",
            repair_newest,
        )
        .get("/reconciliations/{name}/runs", "Lists its runs", runs)
        .get("/reconciliations/{name}/runs/{id}", "Reads a run with its differences", read_run)
        .get("/reconciliations/{name}/runs/{id}/differences.csv", "Downloads a run's differences", differences)
        .post(
            "/reconciliations/{name}/runs/{id}/repair",
            "Replays what a run found to differ, and checks again",
            repair,
        )
}

async fn list(Call(control, caller): Call) -> Reply<Vec<SavedReconciliation>> {
    Ok(Json(control.reconciliations.list(&caller).await?))
}

async fn read(Call(control, caller): Call, Path(name): Path<String>) -> Read<SavedReconciliation> {
    Ok(Tagged(control.reconciliations.get(&caller, &name).await?))
}

async fn save(
    Call(control, caller): Call,
    Path(name): Path<String>,
    guard: Guard,
    Overrides(overrides): Overrides,
    Body(written): Body<Value>,
) -> Read<SavedReconciliation> {
    let save = |document| control.reconciliations.save(&caller, &name, document);
    let saving =
        control.variables.save_written(&caller, (Collection::Reconciliations, &name), written, &overrides, save);
    guard.save(control.reconciliations.get(&caller, &name), saving).await
}

async fn delete(Call(control, caller): Call, Path(name): Path<String>) -> Result<NoContent, ApiError> {
    control.reconciliations.delete(&caller, &name).await?;
    Ok(NoContent)
}

async fn run(Call(control, caller): Call, Path(name): Path<String>, Body(request): Body<CheckRequest>) -> Reply<Check> {
    Ok(Json(control.reconciliations.run(&caller, &name, request).await?))
}

async fn repair_newest(Call(control, caller): Call, Path(name): Path<String>) -> Reply<Replay> {
    Ok(Json(control.reconciliations.repair(&caller, &name, None).await?))
}

async fn runs(Call(control, caller): Call, Path(name): Path<String>) -> Reply<Vec<Check>> {
    Ok(Json(control.reconciliations.checks(&caller, &name).await?))
}

async fn read_run(Call(control, caller): Call, Path((name, id)): Path<(String, i64)>) -> Reply<Check> {
    Ok(Json(control.reconciliations.read_check(&caller, &name, id).await?))
}

async fn repair(Call(control, caller): Call, Path((name, id)): Path<(String, i64)>) -> Reply<Replay> {
    Ok(Json(control.reconciliations.repair(&caller, &name, Some(id)).await?))
}

async fn differences(Call(control, caller): Call, Path((name, id)): Path<(String, i64)>) -> Result<Download, ApiError> {
    Ok(Download::csv(&format!("{name}-{id}.csv"), control.reconciliations.differences(&caller, &name, id).await?))
}
