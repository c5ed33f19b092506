//! The `limitador` library (not its server) behind the same handler as the other contenders.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context as _, anyhow};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use limitador::AsyncRateLimiter;
use limitador::limit::{Context, Expression, Limit, Namespace};
use limitador::storage::AsyncCounterStorage;
use limitador::storage::redis::{AsyncRedisStorage, CachedRedisStorageBuilder};

use crate::rules::{Rules, Subject};
use crate::server::{Check, Decision, Failure};

struct Limitador {
    limiter: AsyncRateLimiter,
    namespace: Namespace,
    subjects: Vec<Subject>,
}

pub async fn router(rules: Rules, cache: Option<usize>) -> anyhow::Result<Router> {
    let storage: Box<dyn AsyncCounterStorage> = match cache {
        None => Box::new(AsyncRedisStorage::new(&rules.redis_url).await?),
        Some(counters) => {
            let builder = CachedRedisStorageBuilder::new(&rules.redis_url);
            Box::new(builder.max_cached_counters(counters).build().await?)
        }
    };
    let limiter = AsyncRateLimiter::new_with_storage(storage);
    let namespace = Namespace::from("bench");
    for &subject in &rules.subjects {
        let variable = (subject != Subject::Global).then(|| Expression::parse(subject.name()));
        // Limits with an id get the library's shorter Redis keys.
        limiter.add_limit(Limit::with_id(
            subject.name(),
            namespace.clone(),
            rules.limit,
            rules.window_seconds,
            [],
            variable.transpose()?,
        ));
    }
    let state = Arc::new(Limitador {
        limiter,
        namespace,
        subjects: rules.subjects,
    });
    Ok(Router::new().route("/check", post(check)).with_state(state))
}

async fn check(
    State(state): State<Arc<Limitador>>,
    Json(check): Json<Check>,
) -> Result<Response, Failure> {
    let values: HashMap<String, String> = state
        .subjects
        .iter()
        .filter(|&&subject| subject != Subject::Global)
        .filter_map(|subject| Some((subject.name().to_owned(), subject.of(&check)?.to_owned())))
        .collect();
    let context = Context::from(values);
    let result = state
        .limiter
        .check_rate_limited_and_update(&state.namespace, &context, 1)
        .await
        .map_err(|error| anyhow!("{error}"))?;
    let tightest = result
        .counters
        .iter()
        .min_by_key(|counter| counter.remaining());
    let counter = tightest.context("no rule applies")?;
    let decision = Decision {
        allowed: !result.limited,
        rule: counter.id().unwrap_or_default(),
        limit: counter.max_value(),
        remaining: counter.remaining().unwrap_or_default(),
        reset_ms: counter
            .expires_in()
            .unwrap_or_default()
            .as_millis()
            .try_into()?,
        degraded: false,
    };
    Ok(decision.into_response())
}
