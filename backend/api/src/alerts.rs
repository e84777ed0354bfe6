//! Alerts, their rules, silences and channels.

use serde_json::Value;
use weir_control::AlertFilter;
use weir_model::alert::{Alert, AlertRule, SavedChannel, Silence, SilenceRequest};

use crate::prelude::*;

pub fn routes() -> Routes {
    Routes::api()
        .get("/alerts", "Lists alerts, newest first", list)
        .post("/alerts/{id}/acknowledge", "Says that somebody is seeing to an alert", acknowledge)
        .post("/alerts/{id}/resolve", "Closes an alert by hand", resolve)
        .get("/alert-rules", "Lists alert rules", rules)
        .get("/alert-rules/{name}", "Reads an alert rule", read_rule)
        .put("/alert-rules/{name}", "Saves an alert rule", save_rule)
        .delete("/alert-rules/{name}", "Deletes an alert rule", delete_rule)
        .get("/silences", "Lists the silences in force", silences)
        .post("/silences", "Keeps alerts from the channels for a while", add_silence)
        .delete("/silences/{id}", "Ends a silence", delete_silence)
        .get("/channels", "Lists channels, without their secrets", channels)
        .get("/channels/{name}", "Reads a channel, without its secrets", read_channel)
        .put("/channels/{name}", "Saves a channel", save_channel)
        .delete("/channels/{name}", "Deletes a channel", delete_channel)
        .post("/channels/{name}/test", "Sends a test message", test_channel)
}

async fn list(Call(control, caller): Call, Query(filter): Query<AlertFilter>) -> Reply<Vec<Alert>> {
    Ok(Json(control.alerts.list(&caller, filter).await?))
}

async fn acknowledge(Call(control, caller): Call, Path(id): Path<i64>) -> Reply<Alert> {
    Ok(Json(control.alerts.acknowledge(&caller, id).await?))
}

async fn resolve(Call(control, caller): Call, Path(id): Path<i64>) -> Reply<Alert> {
    Ok(Json(control.alerts.resolve(&caller, id).await?))
}

async fn rules(Call(control, caller): Call) -> Reply<Vec<AlertRule>> {
    Ok(Json(control.alerts.rules(&caller).await?))
}

async fn read_rule(Call(control, caller): Call, Path(name): Path<String>) -> Read<AlertRule> {
    Ok(Tagged(control.alerts.rule(&caller, &name).await?))
}

async fn save_rule(
    Call(control, caller): Call,
    Path(name): Path<String>,
    guard: Guard,
    Overrides(overrides): Overrides,
    Body(written): Body<Value>,
) -> Read<AlertRule> {
    let save = |document| control.alerts.save_rule(&caller, &name, document);
    let saving = control.variables.save_written(&caller, (Collection::AlertRules, &name), written, &overrides, save);
    guard.save(control.alerts.rule(&caller, &name), saving).await
}

async fn delete_rule(Call(control, caller): Call, Path(name): Path<String>) -> Result<NoContent, ApiError> {
    control.alerts.delete_rule(&caller, &name).await?;
    Ok(NoContent)
}

async fn silences(Call(control, caller): Call) -> Reply<Vec<Silence>> {
    Ok(Json(control.alerts.silences(&caller).await?))
}

async fn add_silence(Call(control, caller): Call, Body(request): Body<SilenceRequest>) -> Reply<Silence> {
    Ok(Json(control.alerts.add_silence(&caller, request).await?))
}

async fn delete_silence(Call(control, caller): Call, Path(id): Path<i64>) -> Result<NoContent, ApiError> {
    control.alerts.delete_silence(&caller, id).await?;
    Ok(NoContent)
}

async fn channels(Call(control, caller): Call) -> Reply<Vec<SavedChannel>> {
    Ok(Json(control.alerts.channels(&caller).await?))
}

async fn read_channel(Call(control, caller): Call, Path(name): Path<String>) -> Read<SavedChannel> {
    Ok(Tagged(control.alerts.channel(&caller, &name).await?))
}

async fn save_channel(
    Call(control, caller): Call,
    Path(name): Path<String>,
    guard: Guard,
    Body(document): Body<Value>,
) -> Read<SavedChannel> {
    guard.save(control.alerts.channel(&caller, &name), control.alerts.save_channel(&caller, &name, document)).await
}

async fn delete_channel(Call(control, caller): Call, Path(name): Path<String>) -> Result<NoContent, ApiError> {
    control.alerts.delete_channel(&caller, &name).await?;
    Ok(NoContent)
}

async fn test_channel(Call(control, caller): Call, Path(name): Path<String>) -> Result<NoContent, ApiError> {
    control.alerts.test_channel(&caller, &name).await?;
    Ok(NoContent)
}
