//! The routes for live metrics and their history, and the endpoint for Prometheus.

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use weir_control::{HistoryQuery, Overview};
use weir_model::sample::{MachineSample, MappingSample, Report, TopologySample};

use crate::prelude::*;

pub fn routes() -> Routes {
    Routes::api()
        .get("/overview", "Reads the last second of everything that runs", overview)
        .get("/topologies/{name}/metrics", "Reads a topology's metrics and their history", topology_metrics)
        .get("/sink-mappings/{name}/metrics", "Reads a mapping's metrics and their history", mapping_metrics)
        .get("/machines/{name}/metrics", "Reads a machine's metrics and their history", machine_metrics)
        .merge(Routes::root().get("/metrics", "Gives the metrics of all nodes in Prometheus's format", prometheus))
}

async fn overview(Call(control, caller): Call) -> Reply<Overview> {
    Ok(Json(control.metrics.overview(&caller).await?))
}

async fn topology_metrics(
    Call(control, caller): Call,
    Path(name): Path<String>,
    Query(query): Query<HistoryQuery>,
) -> Reply<Report<TopologySample>> {
    Ok(Json(control.metrics.topology_metrics(&caller, &name, query).await?))
}

async fn mapping_metrics(
    Call(control, caller): Call,
    Path(name): Path<String>,
    Query(query): Query<HistoryQuery>,
) -> Reply<Report<MappingSample>> {
    Ok(Json(control.metrics.mapping_metrics(&caller, &name, query).await?))
}

async fn machine_metrics(
    Call(control, caller): Call,
    Path(name): Path<String>,
    Query(query): Query<HistoryQuery>,
) -> Reply<Report<MachineSample>> {
    Ok(Json(control.metrics.machine_metrics(&caller, &name, query).await?))
}

async fn prometheus(Call(control, caller): Call) -> Result<Response, ApiError> {
    let text = control.metrics.prometheus(&caller).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}
