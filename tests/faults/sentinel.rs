//! Following the primary that Sentinel names.

use serde_json::json;

use crate::fixtures::*;
use crate::support::{Daemon, eventually};

/// User `a` has one check left, on both the primary and the replica.
async fn partly_spent(timeout: &str) -> (Sentinel, Daemon) {
    let sentinel = Sentinel::start().await;
    let service = enforcing_on(&sentinel.url(), timeout, 3).await;
    service
        .get("/status")
        .await
        .has(json!({"counters": {"store": "sentinel"}}));
    assert_eq!(service.passes(2, user("a")).await, 2);
    wait_for_copy(&sentinel.primary, &sentinel.replica).await;
    (sentinel, service)
}

#[tokio::test]
async fn a_primary_that_hangs_with_its_sockets_open_is_left() {
    let (mut sentinel, service) = partly_spent(SHORT_TIMEOUT).await;
    let load = Load::start(service.http_addr, 80, |serial| serial).await;

    sentinel.detect_failures_quickly().await;
    sentinel.primary.freeze();
    sentinel.wait_for_promotion().await;
    wait_until_enforcing(&service).await;

    assert!(load.stop().await.iter().all(Answer::is_decision));
    assert_eq!(service.passes(3, user("a")).await, 1);
}

#[tokio::test]
async fn the_replica_that_sentinel_has_chosen_is_probed_before_its_promotion() {
    let (mut sentinel, service) = partly_spent(LONG_TIMEOUT).await;
    // The replica will ignore Sentinel's order, so that the failover stays at this step.
    let misdirect = [
        "SENTINEL",
        "SET",
        "main",
        "rename-command",
        "SLAVEOF",
        "NOTHING",
    ];
    sentinel.watcher.run::<()>(&misdirect).await;
    sentinel.detect_failures_quickly().await;
    sentinel.primary.kill();
    wait_for_status(
        &service,
        "/counters/nodes/0/address",
        sentinel.replica.address(),
    )
    .await;
    degraded(&service, user("a")).await.expect(200);

    sentinel
        .replica
        .run::<()>(&["REPLICAOF", "NO", "ONE"])
        .await;
    wait_until_enforcing(&service).await;
    assert_eq!(service.passes(3, user("a")).await, 1);
}

#[tokio::test]
async fn a_planned_failover_is_followed_while_the_old_primary_still_takes_writes() {
    let (sentinel, service) = partly_spent(LONG_TIMEOUT).await;
    // Sentinel then cannot demote it or close its clients, as across a network partition.
    let deaf = [
        "ACL",
        "SETUSER",
        "default",
        "-slaveof",
        "-replicaof",
        "-client|kill",
    ];
    sentinel.primary.run::<()>(&deaf).await;

    sentinel
        .watcher
        .run::<()>(&["SENTINEL", "FAILOVER", "main"])
        .await;
    sentinel.wait_for_promotion().await;
    let copied = sentinel.replica.counter_keys().await.len();
    let mut newcomers = 0..;
    eventually("new counters go to the new primary", async || {
        service
            .post("/check", user(newcomers.next()))
            .await
            .expect(200);
        sentinel.replica.counter_keys().await.len() > copied
    })
    .await;

    assert!(is_primary(&sentinel.primary).await);
    assert_eq!(service.passes(3, user("a")).await, 1);
}

#[tokio::test]
async fn losing_the_sentinels_is_reported_and_affects_no_check() {
    let (mut sentinel, service) = partly_spent(LONG_TIMEOUT).await;
    let load = Load::start(service.http_addr, 80, |serial| serial).await;

    sentinel.watcher.kill();
    service.wait_for_log("no Sentinel").await;
    load.wait_for(80).await;
    assert_eq!(log_lines(&service, "ERROR").len(), 1);
    assert_eq!(
        service
            .metric("ratelimitd_redis_breaker_open", &[("node", "sentinel")])
            .await,
        1.0
    );
    assert!(load.stop().await.iter().all(Answer::is_enforced));

    // Nor are they needed to get back to a primary that has not moved.
    sentinel
        .primary
        .run::<()>(&["CLIENT", "KILL", "TYPE", "normal"])
        .await;
    wait_until_enforcing(&service).await;
    assert_eq!(service.passes(3, user("a")).await, 1);
}
