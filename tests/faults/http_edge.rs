//! Callers that are slow, idle, too many or too large.

use std::time::Duration;

use ratelimitd::settings::Settings;
use tokio::time::{sleep, timeout};

use crate::fixtures::*;
use crate::support::Daemon;

async fn connect(service: &Daemon) -> Wire {
    Wire::open(service.http_addr).await.unwrap()
}

#[tokio::test]
async fn a_caller_that_never_finishes_its_headers_is_dropped() {
    let service = Daemon::start(&["--header-timeout", "500ms"]).await;
    let mut stalled = Vec::new();
    // Nothing at all, half a request, and half of HTTP/2's preface.
    for start in [
        "",
        "POST /check HTTP/1.1\r\nhost: loc",
        "PRI * HTTP/2.0\r\n",
    ] {
        let mut wire = connect(&service).await;
        wire.send(start).await.unwrap();
        stalled.push(wire);
    }
    for mut wire in stalled {
        wire.wait_for_close().await;
    }
}

#[tokio::test]
async fn trickling_the_headers_of_a_later_request_buys_no_time() {
    let service = Daemon::start(&["--header-timeout", "1s"]).await;
    let mut wire = connect(&service).await;
    assert_eq!(wire.check("{}").await.unwrap().status, 200);

    wire.send("POST /check HTTP/1.1\r\nx-slow: ").await.unwrap();
    let trickle = async {
        while wire.send("a").await.is_ok() {
            sleep(Duration::from_millis(100)).await;
        }
    };
    timeout(Duration::from_secs(30), trickle)
        .await
        .expect("the connection is dropped");
}

#[tokio::test]
async fn a_body_that_never_ends_is_a_408_and_spends_nothing() {
    let service = Daemon::start(&["--body-timeout", "500ms"]).await;
    service.add_rule(per_user(1)).await;
    for (path, body) in [
        ("/check", r#"{"user_id":"a"}"#),
        ("/check/batch", r#"[{"user_id":"a"}]"#),
    ] {
        let mut wire = connect(&service).await;
        wire.send(&(Wire::head(path, body.len() + 1) + body))
            .await
            .unwrap();
        assert_eq!(wire.response().await.unwrap().status, 408);
        wire.wait_for_close().await;
    }
    service.check(user("a")).await.expect(200);
}

#[tokio::test]
async fn an_idle_connection_outlives_the_header_timeout_but_not_the_idle_timeout() {
    let patient = Daemon::start(&["--header-timeout", "1s"]).await;
    let impatient = Daemon::start(&["--idle-timeout", "1s"]).await;
    let (mut kept, mut dropped) = (connect(&patient).await, connect(&impatient).await);
    for wire in [&mut kept, &mut dropped] {
        assert_eq!(wire.check("{}").await.unwrap().status, 200);
    }

    tokio::join!(dropped.wait_for_close(), sleep(Duration::from_secs(3)));
    assert_eq!(kept.check("{}").await.unwrap().status, 200);
}

#[test]
fn by_default_idle_connections_outlive_the_usual_pools() {
    let longest_usual_pool = Duration::from_secs(90);
    assert!(Settings::from_flags([""; 0]).unwrap().edge.idle_timeout > longest_usual_pool);
}

#[tokio::test]
async fn connections_beyond_the_cap_wait_for_a_free_place() {
    // The harness keeps one connection open itself.
    let service = Daemon::start(&["--max-connections", "4"]).await;
    let mut admitted = Vec::new();
    for _ in 0..3 {
        let mut wire = connect(&service).await;
        assert_eq!(wire.check("{}").await.unwrap().status, 200);
        admitted.push(wire);
    }

    let mut extra = connect(&service).await;
    let mut waiting = std::pin::pin!(extra.check("{}"));
    assert!(
        timeout(Duration::from_millis(500), &mut waiting)
            .await
            .is_err()
    );
    assert_eq!(admitted[0].check("{}").await.unwrap().status, 200);
    admitted.pop();
    assert_eq!(waiting.await.unwrap().status, 200);
}

#[tokio::test]
async fn an_oversized_body_is_refused_before_it_has_all_arrived() {
    const MIB: usize = 1 << 20;
    let service = Daemon::start(&["--body-timeout", "5m"]).await;
    for (path, limit) in [("/check", MIB), ("/check/batch", 8 * MIB)] {
        let mut announced = connect(&service).await;
        announced.send(&Wire::head(path, limit + 1)).await.unwrap();
        assert_eq!(announced.response().await.unwrap().status, 413, "{path}");

        let mut chunked = connect(&service).await;
        let head = format!("POST {path} HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n");
        let chunk = format!("{:x}\r\n{}", limit + 1, " ".repeat(limit + 1));
        chunked.send(&(head + &chunk)).await.unwrap();
        assert_eq!(
            chunked.response().await.unwrap().status,
            413,
            "{path} in chunks"
        );
    }
}
