//! `POST /explain`.

use serde_json::json;

use crate::fixture::*;

#[tokio::test]
async fn it_gives_the_decision_and_each_rules_usage_and_spends_nothing() {
    for app in both_stores().await {
        app.add_rule(per_user("a", 3, "1h")).await;
        app.add_rule(
            per_user("b", 60, "1m").with(json!({"algorithm": "token_bucket", "burst": 8})),
        )
        .await;
        app.check(costing(2)).await.expect(200);
        for _ in 0..2 {
            app.post("/explain", alice()).await.expect(200).has(json!({
                "decision": {"allowed": true, "rule": "a", "remaining": 1, "degraded": false},
                "rules": [
                    {"name": "a", "applies": true, "subject": "user=alice", "outcome": "allowed", "limit": 3,
                     "window": "1h", "used": 2, "remaining": 1, "reset_ms": HOUR, "why_not": null},
                    {"name": "b", "limit": 60, "capacity": 8, "used": 2, "remaining": 6}
                ],
                "omitted": 0
            }));
        }
        let explained = app
            .post("/explain", costing(2))
            .await
            .expect(200)
            .has(json!({
                "rules": [{"outcome": "limit", "retry_after_ms": HOUR}, {"outcome": "allowed"}]
            }));
        assert_eq!(
            explained.json["decision"],
            app.check(costing(2)).await.expect(429).json
        );
        assert_eq!(app.metric("ratelimitd_checks_total", &[]).await, 2.0);
    }
}

#[tokio::test]
async fn it_says_why_a_rule_does_not_apply() {
    let app = Rig::embedded(&[]).await;
    app.add_rule(per_user("winner", 5, "1h").with(json!({"group": "g", "priority": 1})))
        .await;
    let cases = [
        ("off", json!({"mode": "off"})),
        ("expired", json!({"expires_at": "2029-01-01T00:00:01Z"})),
        ("api_key", json!({"subject": "api_key"})),
        ("path", json!({"match": {"paths": "/other"}})),
        ("method", json!({"match": {"methods": "PUT"}})),
        ("except", json!({"except": {"users": "alice"}})),
        ("winner", json!({"group": "g"})),
    ];
    for (cause, fields) in cases {
        let path = app
            .add_rule(per_user("another", 1, "1h").with(fields))
            .await;
        let check = alice().with(json!({"method": "GET", "url": "/here"}));
        let reply = app.at(HOUR).post("/explain", check).await.has(json!({
            "rules": [{"name": "winner", "applies": true}, {"name": "another", "applies": false, "used": null}]
        }));
        assert!(
            reply.json["rules"][1]["why_not"]
                .as_str()
                .unwrap()
                .contains(cause),
            "{reply:?}"
        );
        app.delete(&path).await.expect(200);
    }
}

#[tokio::test]
async fn it_shows_exemptions_and_blocks() {
    let app = Rig::embedded(&[]).await;
    app.add_rule(per_user("limit", 5, "1h")).await;
    for (action, outcome, allowed) in [("allow", "exempt", true), ("block", "blocked", false)] {
        app.add_rule(json!({"name": action, "action": action, "match": {"users": action}}))
            .await;
        let reply = app
            .post("/explain", user(action))
            .await
            .has(json!({"decision": {"allowed": allowed}}));
        let rules = reply.json["rules"].as_array().unwrap();
        let entry = rules.iter().find(|rule| rule["name"] == action).unwrap();
        assert_eq!(
            (&entry["applies"], &entry["outcome"]),
            (&json!(true), &json!(outcome))
        );
    }
}

#[tokio::test]
async fn it_lists_at_most_100_rules_that_do_not_apply() {
    let app = Rig::embedded(&[]).await;
    let rules: Vec<_> = (0..150)
        .map(|n| per_user(&format!("r{n}"), 1, "1h").with(json!({"match": {"users": n}})))
        .collect();
    app.post("/apply", json!({"rules": rules}))
        .await
        .expect(200);
    let reply = app
        .post("/explain", user("149"))
        .await
        .has(json!({"omitted": 49}));
    let names = column(&reply.json["rules"], "name");
    assert_eq!((names.len(), &names[0]), (101, &json!("r149")));
}
