//! REST and the WebSocket. A handler only unpacks a request for a use case, which has the rules.

mod alerts;
mod connections;
mod dead_letters;
mod delivery;
mod drafts;
mod graph;
mod http;
mod installation;
mod live;
mod metrics;
mod reconciliations;
mod replays;
mod streams;
mod teams;
mod topologies;
mod variables;

use axum::{Router, middleware};
use tower_http::catch_panic::CatchPanicLayer;
use weir_control::{Control, Error};

/// What every file of handlers needs.
mod prelude {
    pub use axum::{
        Json,
        extract::{Path, Query},
        response::NoContent,
    };
    pub use weir_control::{Collection, Error};

    pub use crate::http::{ApiError, Body, Call, Download, Guard, Overrides, Read, Reply, Routes, Tagged, Text};
}

/// The whole server: the API, with `pages` beside it.
pub fn router(control: Control, pages: Router) -> Router {
    let routes = [
        installation::routes(),
        teams::routes(),
        topologies::routes(),
        variables::routes(),
        drafts::routes(),
        dead_letters::routes(),
        streams::routes(),
        connections::routes(),
        graph::routes(),
        live::routes(),
        delivery::routes(),
        metrics::routes(),
        reconciliations::routes(),
        replays::routes(),
        alerts::routes(),
    ];
    let panicked =
        |_| axum::response::IntoResponse::into_response(http::ApiError::from(Error::internal("a handler panicked")));
    let api = routes.into_iter().fold(http::Routes::api(), http::Routes::merge).into_router(control);
    api.merge(pages).layer(middleware::from_fn(http::same_origin)).layer(CatchPanicLayer::custom(panicked))
}
