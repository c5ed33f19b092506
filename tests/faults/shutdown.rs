//! SIGTERM.

use std::net::SocketAddr;

use crate::fixtures::*;
use crate::support::{Daemon, Postgres, Redis, Signal, eventually};

const BODY: &str = r#"{"user_id":"a"}"#;

/// A connection whose request the service has taken up, and whose body it is waiting for.
async fn awaiting_body(address: SocketAddr) -> Wire {
    let mut wire = Wire::open(address).await.unwrap();
    let head = Wire::head("/check", BODY.len()).replace("host:", "expect: 100-continue\r\nhost:");
    wire.send(&head).await.unwrap();
    assert_eq!(wire.response().await.unwrap().status, 100);
    wire
}

async fn signal_and_wait_for_refusals(service: &mut Daemon) {
    service.process.signal(Signal::TERM);
    let refused = async || Wire::open(service.http_addr).await.is_err();
    eventually("new connections are refused", refused).await;
}

#[tokio::test]
async fn requests_under_way_are_answered_and_idle_connections_hold_nothing_up() {
    let mut redis = Redis::start().await;
    let mut service = on_redis_with(&redis.url(), ["--drain-timeout", "5m"]).await;
    service.add_rule(per_user(5)).await;
    wait_until_enforcing(&service).await;
    let mut idle = Wire::open(service.http_addr).await.unwrap();
    idle.check("{}").await.unwrap();
    let mut at_redis = awaiting_body(service.http_addr).await;
    let mut unfinished = awaiting_body(service.http_addr).await;
    redis.freeze();
    at_redis.send(BODY).await.unwrap();

    signal_and_wait_for_refusals(&mut service).await;
    idle.wait_for_close().await;
    unfinished.send(BODY).await.unwrap();
    redis.thaw();
    for mut wire in [at_redis, unfinished] {
        let response = wire.response().await.unwrap();
        assert!(response.status == 200 && response.body.contains(r#""degraded":false"#));
    }
    assert!(service.process.exit_status().await.success());
}

#[tokio::test]
async fn under_load_every_check_that_was_charged_is_answered_and_saved() {
    const LIMIT: u64 = 1_000_000;
    let mut service = Daemon::start(&[]).await;
    service.add_rule(per_user(LIMIT)).await;
    let load = Load::start(service.http_addr, 1000, |_| 7).await;
    load.wait_for(500).await;

    assert!(service.terminate().await.success());
    let answers = load.stop().await;
    assert!(
        answers
            .iter()
            .all(|answer| answer.is_enforced() || answer.status.is_none())
    );
    let answered = answers.iter().filter(|answer| answer.is_enforced()).count() as u64;
    let service = service.restart().await;
    assert_eq!(remaining(&service, user(7)).await, LIMIT - answered);
}

#[tokio::test]
async fn during_the_drain_delay_it_is_unready_and_still_serves() {
    let mut service = Daemon::start(&["--drain-delay", "5m"]).await;
    service.get("/readyz").await.expect(200);

    service.process.signal(Signal::TERM);
    eventually("it is unready", async || {
        service.get("/readyz").await.status == 503
    })
    .await;
    service.get("/healthz").await.expect(200);
    let mut newcomer = Wire::open(service.http_addr).await.unwrap();
    assert_eq!(newcomer.check(BODY).await.unwrap().status, 200);
}

#[tokio::test]
async fn a_stuck_request_holds_it_up_only_until_the_deadline() {
    let mut service = Daemon::start(&["--drain-timeout", "500ms", "--body-timeout", "5m"]).await;
    service.add_rule(per_user(1)).await;
    service.check(user("a")).await.expect(200);
    let _stuck = awaiting_body(service.http_addr).await;

    assert!(service.terminate().await.success());
    service.restart().await.check(user("a")).await.expect(429);
}

#[tokio::test]
async fn silent_stores_do_not_hold_it_up() {
    let (mut redis, postgres) = tokio::join!(Redis::start(), Postgres::start());
    let network = Proxy::to(postgres.port).await;
    let flags = [
        "--redis-url",
        &redis.url(),
        "--database-url",
        &network.postgres_url(),
    ];
    let mut service = Daemon::start(&flags).await;
    service.add_rule(per_user(1)).await;

    redis.freeze();
    network.cause(Fault::BlackHole);
    assert!(service.terminate().await.success());
}
