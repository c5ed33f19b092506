//! What the console reads: `/status` and a rule's most denied subjects.

use serde_json::json;

use crate::fixture::*;

#[tokio::test]
async fn status_gives_totals_and_the_health_of_the_counter_store() {
    for (app, store) in both_stores().await.zip(["memory", "redis"]) {
        app.add_rule(per_user("real", 3, "1h")).await;
        app.add_rule(per_user("trial", 2, "1h").with(json!({"mode": "shadow"})))
            .await;
        assert_eq!(app.passes(3, alice()).await, 3);
        assert_eq!(app.passes(2, costing(4).with(user("bob"))).await, 0);
        let status = app.get("/status").await.expect(200).has(json!({
            "version": env!("CARGO_PKG_VERSION"),
            "token": {"role": "admin"},
            "checks": {"allowed": 3, "denied": 2, "degraded": 0},
            "counters": {"store": store, "healthy": true, "evictions": 0}
        }));
        assert!(
            status.json["checks"]["shadow_denied"].as_u64() >= Some(1),
            "{status:?}"
        );
        let ranking = status.json["most_denied"].as_array().unwrap();
        let real = ranking.iter().find(|rule| rule["name"] == "real").unwrap();
        assert_eq!((&real["allowed"], &real["denied"]), (&json!(3), &json!(2)));
    }
}

#[tokio::test]
async fn status_gives_the_health_of_the_rule_store() {
    for (app, store) in both_databases().await.zip(["sqlite", "postgres"]) {
        let before = app.get("/status").await.json["rules"]["revision"]
            .as_u64()
            .unwrap();
        app.add_rule(per_user("r", 3, "1h")).await;
        let status = app.get("/status").await.has(
            json!({"rules": {"store": store, "healthy": true, "count": 1, "unreadable": [], "file": null}}),
        );
        assert!(status.json["rules"]["revision"].as_u64().unwrap() > before);
    }
}

#[tokio::test]
async fn denials_rank_subjects_for_enforced_and_shadow_rules() {
    for mode in ["enforce", "shadow"] {
        for app in both_stores().await {
            let path = app
                .add_rule(per_user("r", 1, "1h").with(json!({"mode": mode})))
                .await;
            for (id, checks) in [("carol", 1), ("bob", 3), ("alice", 6)] {
                app.passes(checks, user(id)).await;
            }
            app.check(alice().with(json!({"peek": true}))).await;
            app.get(&format!("{path}/denials"))
                .await
                .has(json!({"subjects": [
                    {"subject": "user=alice", "count": 5, "check": {"user_id": "alice"}},
                    {"subject": "user=bob", "count": 2}
                ]}));
            app.get("/rule/999/denials").await.problem(404, "");
        }
    }
}

#[tokio::test]
async fn denials_are_bounded_and_keep_the_worst_offender() {
    let app = Rig::embedded(&[]).await;
    let path = app.add_rule(per_user("r", 0, "1h")).await;
    let crowd: Vec<_> = (0..1_000)
        .map(|n| {
            if n % 5 == 0 {
                alice()
            } else {
                json!({"user_id": n})
            }
        })
        .collect();
    app.post("/check/batch", json!(crowd)).await.expect(200);
    let subjects = column(
        &app.get(&format!("{path}/denials")).await.json["subjects"],
        "subject",
    );
    assert!(subjects.len() <= 32, "{subjects:?}");
    assert_eq!(subjects[0], "user=alice");
}
