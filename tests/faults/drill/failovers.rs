//! A primary lost, with and without a replica to take over.

use std::collections::HashSet;
use std::time::Instant;

use super::measure::{failed, recovery};
use super::outages::under_load;
use super::{CHECKS_PER_SECOND, Row, hold, serve};
use crate::fixtures::*;
use crate::support::{Redis, eventually};

const TARGET: &str = "no 5xx; enforcing within 1 s of the promotion";

pub async fn sentinel() -> Row {
    let mut sentinel = Sentinel::start().await;
    sentinel.detect_failures_quickly().await;
    let url = sentinel.url();
    fail_over("Sentinel", &url, &mut sentinel.primary, &sentinel.replica).await
}

pub async fn cluster() -> Row {
    let mut cluster = Cluster::start().await.with_replica().await;
    cluster.detect_failures_quickly().await;
    let url = cluster.url();
    let [primary, .., replica] = &mut cluster.nodes[..] else {
        unreachable!()
    };
    fail_over("Cluster", &url, primary, replica).await
}

/// Freezing is harder on a client than killing, since no socket closes to tell it.
async fn fail_over(topology: &str, url: &str, primary: &mut Redis, replica: &Redis) -> Row {
    let (_service, load) = under_load(&["--redis-url", url]).await;
    primary.freeze();
    let mut last_seen_as_replica = Instant::now();
    eventually("the replica is promoted", async || {
        let asked = Instant::now();
        let promoted = is_primary(replica).await;
        if !promoted {
            last_seen_as_replica = asked;
        }
        promoted
    })
    .await;
    hold(4).await;
    let fault = format!("{topology} failover, primary frozen");
    recovery(&fault, TARGET, &load.stop().await, last_seen_as_replica)
}

pub async fn node_down() -> Row {
    // Enough users that none comes round again while its last denial is still replayed.
    const USERS: usize = 1000;
    let mut cluster = Cluster::start().await;
    cluster.detect_failures_quickly().await;
    let service = serve(&["--redis-url", &cluster.url()], per_user(1)).await;
    assert_eq!(batch_passes(&service, users(0..USERS)).await, USERS);
    let on_lost_node = cluster.nodes[0].counter_keys().await.len();

    let load = Load::start(service.http_addr, CHECKS_PER_SECOND, |serial| {
        serial % USERS
    })
    .await;
    hold(1).await;
    cluster.nodes[0].kill();
    hold(10).await;

    let answers = load.stop().await;
    let escaped = answers
        .iter()
        .filter(|answer| answer.degraded || answer.status != Some(429));
    let escaped = escaped
        .map(|answer| answer.serial % USERS)
        .collect::<HashSet<_>>()
        .len();
    let failed = failed(&answers);
    Row {
        fault: "One of three Cluster nodes down for 10 s".into(),
        target: "subjects on other nodes stay enforced",
        measured: format!(
            "{failed} of {} checks failed; {} of the {} subjects on other nodes enforced throughout",
            answers.len(),
            USERS - escaped,
            USERS - on_lost_node
        ),
        met: failed == 0 && escaped == on_lost_node,
    }
}
