//! `POST /reset`.

use serde_json::json;

use crate::fixture::*;

#[tokio::test]
async fn it_clears_one_subjects_counters_and_bans_under_every_algorithm() {
    for app in both_stores().await {
        for algorithm in ALGORITHMS {
            let fields = json!({"algorithm": algorithm, "ban_for": "1d"});
            app.add_rule(per_user(algorithm, 2, "1h").with(fields))
                .await;
        }
        assert_eq!(
            app.passes(4, alice()).await + app.passes(4, user("bob")).await,
            4
        );
        let reply = app.post("/reset", alice()).await.expect(200);
        assert_eq!(
            reply.json["reset"].as_array().unwrap().len(),
            ALGORITHMS.len()
        );
        assert_eq!(app.passes(4, alice()).await, 2);
        app.check(user("bob"))
            .await
            .has(json!({"reason": "banned"}));
    }
}

#[tokio::test]
async fn counters_that_others_share_are_cleared_only_when_named() {
    let check = alice().with(json!({"method": "GET", "url": "/a"}));
    for app in both_stores().await {
        for subject in ["endpoint", "global", "user"] {
            app.add_rule(per_user(subject, 9, "1h").with(json!({"subject": subject})))
                .await;
        }
        app.check(check.clone().with(json!({"cost": 4})))
            .await
            .expect(200);
        for (named, cleared, used) in [
            (Some("global"), "global", [4, 0, 4]),
            (None, "user", [4, 0, 0]),
            (Some("endpoint"), "endpoint", [0, 0, 0]),
        ] {
            let reply = app
                .post("/reset", check.clone().with(json!({"rule": named})))
                .await;
            assert_eq!(reply.json, json!({"reset": [cleared]}));
            assert_eq!(
                column(
                    &app.post("/explain", check.clone()).await.json["rules"],
                    "used"
                ),
                used
            );
        }
    }
}

#[tokio::test]
async fn a_named_rule_needs_only_its_subject() {
    for app in both_stores().await {
        app.add_rule(per_user("login", 1, "1h").with(json!({"match": {"paths": "/login"}})))
            .await;
        let login = alice().with(json!({"url": "/login"}));
        assert_eq!(app.passes(2, login.clone()).await, 1);
        app.post("/reset", json!({"user_id": "alice", "rule": "logn"}))
            .await
            .problem(404, "logn");
        app.post("/reset", json!({"ip": "192.0.2.1", "rule": "login"}))
            .await
            .problem(400, "user");
        app.check(login.clone()).await.expect(429);
        app.post("/reset", json!({"user_id": "alice", "rule": "login"}))
            .await
            .expect(200);
        app.check(login).await.expect(200);
    }
}

#[tokio::test]
async fn an_endpoint_is_not_reported_as_cleared_without_its_method() {
    for app in both_stores().await {
        let by_endpoint = json!({"subject": ["user", "endpoint"], "match": {"methods": "POST"}});
        app.add_rule(per_user("own", 1, "1h").with(by_endpoint))
            .await;
        let vague = alice().with(json!({"url": "/login"}));
        app.post("/reset", vague.clone())
            .await
            .has(json!({"reset": []}));
        app.post("/reset", vague.with(json!({"rule": "own"})))
            .await
            .expect(400);
    }
}
