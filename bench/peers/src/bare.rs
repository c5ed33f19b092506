//! No limiter at all: what HTTP and JSON alone cost on axum.

use axum::routing::post;
use axum::{Json, Router};

use crate::server::{Check, Decision};

const FIXED: Decision = Decision {
    allowed: true,
    rule: "user",
    limit: 1_000_000_000,
    remaining: 999_999_999,
    reset_ms: 3_600_000,
    degraded: false,
};

pub fn router() -> Router {
    Router::new()
        .route("/check", post(check))
        .route("/check/batch", post(batch))
}

async fn check(Json(_): Json<Check>) -> Decision<'static> {
    FIXED
}

async fn batch(Json(checks): Json<Vec<Check>>) -> Json<Vec<Decision<'static>>> {
    Json(vec![FIXED; checks.len()])
}
