//! A tower layer for axum that asks ratelimitd about each request.
//! Needs reqwest (with `json`), serde_json, tokio and tracing.

use std::{net::SocketAddr, time::Duration};

use axum::{
    body::Bytes,
    extract::{ConnectInfo, Request, State},
    http::{HeaderMap, StatusCode},
    middleware::Next,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

const TIMEOUT: Duration = Duration::from_millis(500);

/// Cheap to clone; clones share one pool of kept-alive connections.
#[derive(Clone)]
pub struct Limiter {
    client: reqwest::Client,
    check_url: String,
    token: Option<String>,
}

impl Limiter {
    pub fn new(url: &str, token: Option<String>) -> reqwest::Result<Self> {
        let client = reqwest::Client::builder().no_proxy().timeout(TIMEOUT);
        Ok(Self {
            client: client.build()?,
            check_url: format!("{}/check", url.trim_end_matches('/')),
            token,
        })
    }

    /// Fails only when ratelimitd cannot answer.
    async fn ask(&self, check: &Value) -> reqwest::Result<(StatusCode, HeaderMap, Bytes)> {
        let mut call = self.client.post(&self.check_url).json(check);
        if let Some(token) = &self.token {
            call = call.bearer_auth(token);
        }
        let answer = call.send().await?;
        if answer.status().is_server_error() {
            answer.error_for_status_ref()?;
        }
        let headers = answer.headers().clone();
        Ok((answer.status(), headers, answer.bytes().await?))
    }
}

/// The body of the check. Add `user_id`, `attributes` or `cost` here.
fn describe(request: &Request, peer: SocketAddr) -> Value {
    let api_key = request.headers().get("x-api-key");
    json!({
        "ip": peer.ip().to_string(),
        "method": request.method().as_str(),
        "url": request.uri().path(),
        "api_key": api_key.map(|key| String::from_utf8_lossy(key.as_bytes())),
    })
}

/// Use as `.layer(axum::middleware::from_fn_with_state(limiter, rate_limit))`, on the outermost
/// router: a nested one sees only the end of the path.
pub async fn rate_limit(
    State(limiter): State<Limiter>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let check = describe(&request, peer);
    let (status, headers, body) = match limiter.ask(&check).await {
        Ok(answer) => answer,
        Err(error) => {
            tracing::warn!(%error, "ratelimitd is unreachable, allowing the request");
            return next.run(request).await;
        }
    };
    let mut response = match status {
        StatusCode::OK => {
            let decision: Value = serde_json::from_slice(&body).unwrap_or_default();
            if let Some(delay_ms) = decision["delay_ms"].as_u64() {
                tokio::time::sleep(Duration::from_millis(delay_ms)).await;
            }
            next.run(request).await
        }
        StatusCode::TOO_MANY_REQUESTS => {
            (status, [("content-type", "application/json")], body).into_response()
        }
        // A wrong token or a bad check must be noticed, not switch the limits off.
        _ => {
            tracing::error!(?body, "ratelimitd refused the check");
            StatusCode::INTERNAL_SERVER_ERROR.into_response()
        }
    };
    for (name, value) in &headers {
        if name.as_str().starts_with("x-ratelimit-") || name == "retry-after" {
            response.headers_mut().insert(name, value.clone());
        }
    }
    response
}
