//! What is written down, and what never is.

use serde_json::{Value, json};

use crate::fixture::*;
use crate::support::{ADMIN_TOKEN, Daemon, Redis};

#[tokio::test]
async fn with_json_logs_every_line_is_an_event() {
    let mut daemon = Daemon::start(&["--log-format", "json"]).await;
    daemon
        .add_rule(per_user("a \"quoted\" name", 1, "1h"))
        .await;
    assert!(daemon.terminate().await.success());

    assert_eq!(daemon.process.stdout(), "");
    let logs = daemon.logs();
    assert!(logs.contains("\"listening\""), "{logs}");
    for line in logs.lines() {
        let event: Value = serde_json::from_str(line).expect(line);
        assert!(
            event["timestamp"].is_string() && event["level"].is_string(),
            "{line}"
        );
    }
}

#[tokio::test]
async fn text_logs_have_no_colour_in_a_file_and_no_line_per_check() {
    let daemon = Daemon::start(&[]).await;
    daemon.add_rule(per_user("r", 1, "1h")).await;
    daemon.passes(50, alice()).await;
    let logs = daemon.logs();
    assert!(
        logs.lines().count() < 20 && !logs.contains('\u{1b}'),
        "{logs}"
    );
}

#[tokio::test]
async fn api_keys_and_bodies_reach_neither_redis_nor_logs_nor_reports() {
    const KEY: &str = "sk-live-0123456789";
    const EMAIL: &str = "someone@example.com";
    let redis = Redis::start_with(&[
        "--slowlog-log-slower-than",
        "0",
        "--slowlog-max-len",
        "9999",
    ])
    .await;
    let daemon =
        Daemon::start(&[&redis_flags(&redis.url())[..], &["--log-level", "trace"]].concat()).await;
    let fields = json!({"subject": ["api_key", "body:/email"], "match": {"api_keys": KEY}});
    let path = daemon.add_rule(per_user("r", 1, "1h").with(fields)).await;
    let check = json!({"api_key": KEY, "body": {"email": EMAIL}});
    assert_eq!(daemon.passes(3, check.clone()).await, 1);
    daemon
        .post("/check", check.with(json!({"ip": "bad"})))
        .await
        .expect(400);

    let denials = daemon.get(&format!("{path}/denials")).await;
    let denials = denials.has(json!({"subjects": [{"count": 2, "check": null}]}));
    // At a threshold of 0, the slow log is a record of every command with its arguments.
    let commands: redis::Value = redis.run(&["SLOWLOG", "GET", "9999"]).await;
    let mut written = vec![
        daemon.logs(),
        daemon.process.stdout(),
        denials.text,
        flatten(&commands),
    ];
    assert!(written[3].contains("EVALSHA"));
    for page in ["/metrics", "/status", "/rule", "/history", "/export"] {
        written.push(daemon.get(page).await.expect(200).text);
    }
    for text in written {
        for secret in [KEY, EMAIL, ADMIN_TOKEN] {
            assert!(!text.contains(secret), "{secret} is in:\n{text}");
        }
    }
}

fn flatten(value: &redis::Value) -> String {
    match value {
        redis::Value::Array(items) => items.iter().map(flatten).collect(),
        redis::Value::BulkString(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        _ => String::new(),
    }
}
