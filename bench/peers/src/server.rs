//! The HTTP side that every contender shares: ratelimitd's check in, its decision out.

use std::net::SocketAddr;

use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

const LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub user_id: Option<String>,
    pub ip: Option<String>,
    #[serde(rename = "method")]
    _method: Option<String>,
    #[serde(rename = "url")]
    _url: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Decision<'a> {
    pub allowed: bool,
    pub rule: &'a str,
    pub limit: u64,
    pub remaining: u64,
    pub reset_ms: u64,
    pub degraded: bool,
}

impl IntoResponse for Decision<'_> {
    fn into_response(self) -> Response {
        let status = if self.allowed {
            StatusCode::OK
        } else {
            StatusCode::TOO_MANY_REQUESTS
        };
        let headers = [
            (LIMIT, HeaderValue::from(self.limit)),
            (REMAINING, HeaderValue::from(self.remaining)),
            (RESET, HeaderValue::from(self.reset_ms.div_ceil(1000))),
        ];
        (status, headers, Json(self)).into_response()
    }
}

/// A check that could not be decided. Its 500 voids the run.
pub struct Failure(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (StatusCode::INTERNAL_SERVER_ERROR, self.0.to_string()).into_response()
    }
}

pub async fn serve(listen: SocketAddr, router: Router) -> anyhow::Result<()> {
    let listener = TcpListener::bind(listen).await?.tap_io(|stream| {
        if let Err(error) = stream.set_nodelay(true) {
            eprintln!("TCP_NODELAY: {error}");
        }
    });
    Ok(axum::serve(listener, router).await?)
}
