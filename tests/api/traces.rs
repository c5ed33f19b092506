//! OpenTelemetry traces, sent to a collector that the test plays.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::routing::post;
use serde_json::json;
use tokio::net::TcpListener;

use crate::fixture::*;
use crate::support::{Daemon, Reply, free_port};

const SAMPLED: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const UNSAMPLED: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT_SPAN: &str = "00f067aa0ba902b7";

/// Returns its URL, and all the bytes that it has been sent.
async fn start_collector() -> (String, Arc<Mutex<Vec<u8>>>) {
    let received = Arc::new(Mutex::new(Vec::new()));
    let sink = received.clone();
    let collect = move |body: Bytes| async move { sink.lock().unwrap().extend(body) };
    let routes = axum::Router::new().route("/v1/traces", post(collect));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, routes).await });
    (url, received)
}

async fn traced_check(daemon: &Daemon, traceparent: &str) -> Reply {
    let check = alice().with(json!({"api_key": "secret-key"}));
    Reply::to(
        daemon
            .request("POST", "/check")
            .header("traceparent", traceparent)
            .json(&check),
    )
    .await
}

#[tokio::test]
async fn a_check_continues_the_callers_trace() {
    let (url, received) = start_collector().await;
    let mut daemon = Daemon::start(&["--otlp-endpoint", &url]).await;
    daemon.add_rule(per_user("r", 5, "1h")).await;
    for traceparent in [
        format!("00-{SAMPLED}-{PARENT_SPAN}-01"),
        format!("00-{UNSAMPLED}-{PARENT_SPAN}-00"),
        "nonsense".into(),
    ] {
        traced_check(&daemon, &traceparent).await.expect(200);
    }
    // Stopping sends the spans that are still waiting.
    assert!(daemon.terminate().await.success());

    let received = received.lock().unwrap();
    let has = |bytes: &[u8]| received.windows(bytes.len()).any(|window| window == bytes);
    // A protobuf field of bytes is its number and wire type 2, its length, then the bytes.
    let has_field = |number: u8, id: &str| {
        let id = hex::decode(id).unwrap();
        has(&[&[number << 3 | 2, id.len() as u8], &id[..]].concat())
    };
    assert!(has_field(1, SAMPLED), "trace_id");
    assert!(has_field(4, PARENT_SPAN), "parent_span_id");
    assert!(!has_field(1, UNSAMPLED));
    assert!(has(b"ratelimitd") && has(b"http.response.status_code"));
    assert!(!has(b"secret-key"));
}

#[tokio::test]
async fn a_collector_that_is_down_affects_no_check() {
    let url = format!("http://127.0.0.1:{}", free_port());
    let mut daemon = Daemon::start(&["--otlp-endpoint", &url]).await;
    daemon.add_rule(per_user("r", 1, "1h")).await;
    for status in [200, 429] {
        traced_check(&daemon, &format!("00-{SAMPLED}-{PARENT_SPAN}-01"))
            .await
            .expect(status);
    }
    assert!(daemon.terminate().await.success());
}
