//! Every error leaves as an RFC 9457 problem document.

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Serialize;
use weir_control::Error;
use weir_model::{
    engine::StateCompatibility,
    message::{Message, Worded, json},
    problem::Problem,
};

pub const PROBLEM_JSON: &str = "application/problem+json";
const MAX_REJECTION_BYTES: usize = 64 << 10;

/// An error, as an RFC 9457 problem document.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "ProblemDocument")]
pub struct ApiError {
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    status: u16,
    #[serde(flatten, with = "json::detail")]
    #[schemars(with = "json::detail::Members<Message>")]
    detail: Message,
    /// Everything that is wrong with a document.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    problems: Vec<Problem>,
    /// The nodes whose stored state stands in the way of a deploy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    nodes: Vec<String>,
}

impl ApiError {
    fn new(status: StatusCode, detail: Message) -> Self {
        let title = status.canonical_reason().unwrap_or("Error");
        Self { kind: "about:blank", title, status: status.as_u16(), detail, problems: Vec::new(), nodes: Vec::new() }
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let mut document = Self::new(StatusCode::from_u16(error.status()).unwrap_or_default(), error.message());
        match error {
            Error::Invalid(problems) => document.problems = problems,
            Error::NeedsReset(nodes) => {
                document.nodes = nodes
                    .into_iter()
                    .filter(|state| state.compatibility == StateCompatibility::Changed)
                    .map(|state| state.node)
                    .collect();
            }
            _ => {}
        }
        document
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or_default();
        let mut response = (status, [(header::CONTENT_TYPE, PROBLEM_JSON)], axum::Json(self)).into_response();
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

/// Turns the plain text in which axum refuses a request into a problem document.
pub async fn as_problem(response: Response) -> Response {
    let status = response.status();
    if status.as_u16() < 400 || response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == PROBLEM_JSON) {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), MAX_REJECTION_BYTES).await.unwrap_or_default();
    let detail =
        if text.is_empty() { Message::verbatim(status) } else { Message::verbatim(String::from_utf8_lossy(&text)) };
    ApiError::new(status, detail).into_response()
}
