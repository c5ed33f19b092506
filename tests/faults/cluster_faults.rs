//! A Cluster whose slots move, or that loses a node.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::{Redis, eventually};

#[tokio::test]
async fn a_live_reshard_loses_no_charge_and_degrades_no_check() {
    const LIMIT: u64 = 1_000;
    const USERS: usize = 100;
    let cluster = Cluster::start().await;
    let service = enforcing_on(&cluster.url(), LONG_TIMEOUT, LIMIT).await;
    let load = Load::start(service.http_addr, 400, |serial| serial % USERS).await;
    load.wait_for(2 * USERS).await;

    for slot in cluster.slots_in_use(0).await {
        let moving = cluster.begin_move(slot, 0, 1).await;
        moving.carry(1).await;
        load.wait_for(20).await;
        moving.finish().await;
    }
    load.wait_for(USERS).await;

    let answers = load.stop().await;
    assert!(answers.iter().all(Answer::is_enforced));
    assert!(cluster.slots_in_use(0).await.is_empty());
    for id in 0..USERS {
        let sent = answers
            .iter()
            .filter(|answer| answer.serial % USERS == id)
            .count();
        assert_eq!(
            remaining(&service, user(id)).await,
            LIMIT - sent as u64,
            "user {id}"
        );
    }
}

#[tokio::test]
async fn a_half_moved_slot_serves_moved_unmoved_and_new_counters() {
    let cluster = Cluster::start().await;
    let service = enforcing_on(&cluster.url(), LONG_TIMEOUT, 2).await;
    assert_eq!(batch_passes(&service, users(0..300)).await, 300);

    let mut moves = Vec::new();
    for slot in cluster.slots_in_use(0).await {
        let moving = cluster.begin_move(slot, 0, 1).await;
        moving.carry(2).await;
        moves.push(moving);
    }
    // One call for many counters in such a slot is refused, so the service must take them apart.
    assert_eq!(batch_passes(&service, users(0..400)).await, 400);
    assert_eq!(batch_passes(&service, users(0..400)).await, 100);

    for moving in moves {
        moving.finish().await;
    }
    assert_eq!(batch_passes(&service, users(0..500)).await, 100);
}

#[tokio::test]
async fn a_check_whose_counters_are_on_both_sides_of_a_move_is_all_or_nothing() {
    let cluster = Cluster::start().await;
    let service = enforcing_on(&cluster.url(), LONG_TIMEOUT, 2).await;
    service.add_rule(rule(9, json!({"name": "roomy"}))).await;
    assert_eq!(service.passes(1, user("a")).await, 1);

    let moving = cluster.begin_only_move().await;
    moving.carry(1).await;
    assert_eq!(service.passes(4, user("a")).await, 1);
    moving.finish().await;
    let usage = json!([{"name": "per-user", "used": 2}, {"name": "roomy", "used": 2}]);
    service
        .post("/explain", user("a"))
        .await
        .has(json!({"rules": usage}));
}

#[tokio::test]
async fn a_rule_with_a_ban_waits_for_its_slot_to_move_until_the_timeout() {
    let cluster = Cluster::start().await;
    let service = on_redis(&cluster.url(), SHORT_TIMEOUT).await;
    service.add_rule(rule(2, json!({"ban_for": "1h"}))).await;
    wait_until_enforcing(&service).await;
    assert_eq!(service.passes(1, user("a")).await, 1);

    // Redis serves a counter and its ban together only if both exist.
    let moving = cluster.begin_only_move().await;
    degraded(&service, user("a")).await.expect(200);
    moving.finish().await;
    assert_eq!(service.passes(3, user("a")).await, 1);
}

#[tokio::test]
async fn subjects_on_other_nodes_stay_enforced_when_one_is_killed() {
    assert_only_the_lost_node_is_missed(Redis::kill).await;
}

#[tokio::test]
async fn subjects_on_other_nodes_stay_enforced_when_one_is_frozen() {
    assert_only_the_lost_node_is_missed(Redis::freeze).await;
}

async fn assert_only_the_lost_node_is_missed(lose: fn(&mut Redis)) {
    let mut cluster = Cluster::start().await;
    let service = enforcing_on(&cluster.url(), SHORT_TIMEOUT, 1).await;
    assert_eq!(batch_passes(&service, users(0..90)).await, 90);
    let on_lost_node = cluster.nodes[0].counter_keys().await.len();

    // The one that the service was told of.
    lose(&mut cluster.nodes[0]);
    wait_for_status(&service, "/counters/healthy", false).await;
    let again = |id| json!({"user_id": id, "peek": true});
    let decisions = batch(&service, (0..90).map(again).collect()).await;
    assert_eq!(count(&decisions, "degraded"), on_lost_node);
    assert!(
        decisions
            .iter()
            .all(|decision| decision["allowed"] == decision["degraded"])
    );

    // A check that spans a lost and a living node is still held to the living one's rule.
    service
        .add_rule(rule(1000, json!({"name": "per-key", "subject": "api_key"})))
        .await;
    let spent = decisions
        .iter()
        .position(|decision| decision["degraded"] == false)
        .unwrap();
    let spanning: Vec<Value> = (0..30)
        .map(|n| json!({"user_id": spent, "api_key": n}))
        .collect();
    assert_eq!(count(&batch(&service, spanning).await, "allowed"), 0);

    cluster.nodes[0].restart().await;
    wait_until_enforcing(&service).await;
}

#[tokio::test]
async fn a_replica_takes_over_from_a_primary_that_hangs() {
    let mut cluster = Cluster::start().await.with_replica().await;
    let service = enforcing_on(&cluster.url(), SHORT_TIMEOUT, 2).await;
    assert_eq!(batch_passes(&service, users(0..90)).await, 90);
    wait_for_copy(&cluster.nodes[0], &cluster.nodes[3]).await;
    let load = Load::start(service.http_addr, 80, |serial| 90 + serial).await;

    cluster.detect_failures_quickly().await;
    cluster.nodes[0].freeze();
    eventually("the replica is promoted", async || {
        is_primary(&cluster.nodes[3]).await
    })
    .await;
    wait_until_enforcing(&service).await;

    assert!(load.stop().await.iter().all(Answer::is_decision));
    assert_eq!(
        batch_passes(&service, vec![users(0..90); 2].concat()).await,
        90
    );
    wait_for_status(&service, "/counters/healthy", true).await;
}

#[tokio::test]
async fn a_planned_failover_degrades_no_check() {
    let cluster = Cluster::start().await.with_replica().await;
    let service = enforcing_on(&cluster.url(), LONG_TIMEOUT, 2).await;
    assert_eq!(batch_passes(&service, users(0..90)).await, 90);
    let load = Load::start(service.http_addr, 200, |serial| 90 + serial).await;

    cluster.nodes[3].run::<()>(&["CLUSTER", "FAILOVER"]).await;
    eventually("the primary has stepped down", async || {
        !is_primary(&cluster.nodes[0]).await
    })
    .await;
    load.wait_for(100).await;

    assert!(load.stop().await.iter().all(Answer::is_enforced));
    assert_eq!(
        batch_passes(&service, vec![users(0..90); 2].concat()).await,
        90
    );
    wait_for_status(&service, "/counters/healthy", true).await;
}

#[tokio::test]
async fn any_living_seed_is_enough_to_start() {
    let mut cluster = Cluster::start().await;
    let url = format!("{},{}", cluster.url(), cluster.nodes[1].address());
    cluster.nodes[0].kill();
    let service = on_redis(&url, SHORT_TIMEOUT).await;
    service.add_rule(per_user(1000)).await;

    eventually("the living nodes enforce", async || {
        (1..60).contains(&count(&batch(&service, users(0..90)).await, "degraded"))
    })
    .await;
    cluster.nodes[0].restart().await;
    wait_until_enforcing(&service).await;
}

#[tokio::test]
async fn a_node_that_knows_only_some_slots_does_not_switch_off_the_rest() {
    let (cluster, uninformed) = tokio::join!(Cluster::start(), Cluster::uninformed_node());
    let url = format!("{},{}", uninformed.url(), cluster.nodes[0].address());
    let service = on_redis(&url, LONG_TIMEOUT).await;
    service.add_rule(per_user(1)).await;

    assert_eq!(batch_passes(&service, users(0..90)).await, 90);
}
