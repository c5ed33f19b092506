//! Waiting for things that take real time.

use std::time::{Duration, Instant};

/// Generous, since it is only ever used up by a failing test.
const PATIENCE: Duration = Duration::from_secs(30);

/// Polls until `condition` holds: `eventually("B sees the rule", async || …).await`.
pub async fn eventually(what: &str, condition: impl AsyncFnMut() -> bool) {
    within(PATIENCE, what, condition).await;
}

/// Like [`eventually`], where the deadline is part of what is tested.
pub async fn within(deadline: Duration, what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !condition().await {
        assert!(
            started.elapsed() < deadline,
            "not within {deadline:?}: {what}"
        );
        tokio::time::sleep(Duration::from_millis(15)).await;
    }
}
