//! The routes for built-in streams: their settings, and appending and reading records.

use weir_control::{AppendOptions, Appended, RecordQuery, Records, StreamInfo, StreamSettings};

use crate::{http::Lines, prelude::*};

pub fn routes() -> Routes {
    Routes::api()
        .get("/streams", "Lists built-in streams", list)
        .get("/streams/{name}", "Reads a stream's settings and bounds", read)
        .put("/streams/{name}", "Makes a stream, or changes its settings", save)
        .delete("/streams/{name}", "Deletes a stream that nothing uses", delete)
        .post("/streams/{name}/records", "Appends records, and answers once they are durable", append)
        .get("/streams/{name}/records", "Reads records", records)
}

async fn list(Call(control, caller): Call) -> Reply<Vec<StreamInfo>> {
    Ok(Json(control.streams.list(&caller).await?))
}

async fn read(Call(control, caller): Call, Path(name): Path<String>) -> Read<StreamInfo> {
    Ok(Tagged(control.streams.get(&caller, &name).await?))
}

async fn save(
    Call(control, caller): Call,
    Path(name): Path<String>,
    guard: Guard,
    Body(settings): Body<StreamSettings>,
) -> Read<StreamInfo> {
    guard.save(control.streams.get(&caller, &name), control.streams.save(&caller, &name, settings)).await
}

async fn delete(Call(control, caller): Call, Path(name): Path<String>) -> Result<NoContent, ApiError> {
    control.streams.delete(&caller, &name).await?;
    Ok(NoContent)
}

async fn append(
    Call(control, caller): Call,
    Path(name): Path<String>,
    Query(options): Query<AppendOptions>,
    Lines(body): Lines,
) -> Reply<Appended> {
    Ok(Json(control.streams.append(&caller, &name, options, body).await?))
}

async fn records(
    Call(control, caller): Call,
    Path(name): Path<String>,
    Query(query): Query<RecordQuery>,
) -> Reply<Records> {
    Ok(Json(control.streams.records(&caller, &name, query).await?))
}
