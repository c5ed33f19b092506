//! What an edit does to live counters.

use serde_json::json;

use crate::fixture::*;

#[tokio::test]
async fn a_changed_limit_keeps_what_was_used() {
    for app in both_stores().await {
        for algorithm in ALGORITHMS {
            let rule =
                |limit| per_user(algorithm, limit, "1h").with(json!({"algorithm": algorithm}));
            let path = app.add_rule(rule(100)).await;
            app.check(costing(5)).await.expect(200);
            app.put(&path, rule(10)).await.expect(200);
            app.check(alice())
                .await
                .expect(200)
                .has(json!({"limit": 10, "remaining": 4}));
            app.put(&path, rule(3)).await.expect(200);
            app.check(alice())
                .await
                .expect(429)
                .has(json!({"limit": 3, "remaining": 0}));
            app.put(&path, rule(7)).await.expect(200);
            assert_eq!(app.passes(2, alice()).await, 1, "{algorithm}");
            app.delete(&path).await.expect(200);
            assert_eq!(app.check(alice()).await.json, unlimited());
        }
    }
}

#[tokio::test]
async fn other_changes_that_keep_what_was_used() {
    for app in both_stores().await {
        let path = app.add_rule(per_user("r", 100, "1h")).await;
        let changes = [
            json!({}),
            json!({"name": "renamed"}),
            json!({"match": {"users": "alice"}}),
            json!({"except": {"users": "bob"}, "description": "text"}),
            json!({"window": 3_600, "subject": ["userId"], "algorithm": "sliding_window", "unit": "requests"}),
            json!({"group": "g", "priority": 3, "on_failure": "deny", "ban_for": "1m"}),
            json!({}),
        ];
        for (nth, change) in changes.into_iter().enumerate() {
            app.put(&path, per_user("r", 100, "1h").with(change))
                .await
                .expect(200);
            app.check(alice()).await.has(json!({"remaining": 99 - nth}));
        }
    }
}

#[tokio::test]
async fn changing_how_it_counts_selects_other_counters_and_going_back_resumes() {
    let check = json!({"user_id": "x", "api_key": "x", "cost": {"requests": 1, "tokens": 1}});
    let original = per_user("r", 200, "1h");
    for app in both_stores().await {
        let path = app.add_rule(original.clone()).await;
        assert_eq!(app.passes(5, check.clone()).await, 5);
        for change in [
            json!({"window": "2h"}),
            json!({"algorithm": "fixed_window"}),
            json!({"algorithm": "sliding_log"}),
            json!({"unit": "tokens"}),
            json!({"subject": "api_key"}),
            json!({"fold_case": true}),
            json!({"shards": 2}),
        ] {
            app.put(&path, original.clone().with(change.clone()))
                .await
                .expect(200);
            let peek = app.check(check.clone().with(json!({"peek": true}))).await;
            assert_eq!(peek.json["remaining"], 200, "{change}");
            app.check(check.clone()).await.expect(200);
        }
        app.put(&path, original.clone()).await.expect(200);
        app.check(check.clone())
            .await
            .has(json!({"remaining": 194}));
    }
}

#[tokio::test]
async fn a_recreated_rule_resumes_its_counters() {
    for app in both_stores().await {
        let path = app.add_rule(per_user("r", 5, "1h")).await;
        app.check(costing(3)).await.expect(200);
        app.delete(&path).await.expect(200);
        app.add_rule(per_user("r", 5, "1h")).await;
        app.check(alice()).await.has(json!({"remaining": 1}));
    }
}

#[tokio::test]
async fn a_rule_promoted_from_shadow_keeps_what_was_used() {
    for app in both_stores().await {
        let path = app
            .add_rule(per_user("r", 5, "1h").with(json!({"mode": "shadow"})))
            .await;
        app.check(costing(3)).await.expect(200);
        app.put(&path, per_user("r", 5, "1h")).await.expect(200);
        app.check(alice()).await.has(json!({"remaining": 1}));
    }
}

#[tokio::test]
async fn counter_id_is_the_first_name_and_gets_a_suffix_only_while_taken() {
    for app in both_databases().await {
        let first = app.add_rule(per_user("a", 5, "1h")).await;
        app.check(costing(3)).await.expect(200);
        app.put(&first, per_user("b", 5, "1h"))
            .await
            .has(json!({"counter_id": "a"}));

        let second = app.add_rule(per_user("a", 1, "1h")).await;
        let suffixed = app.get(&second).await.json["counter_id"]
            .as_str()
            .unwrap()
            .to_owned();
        assert!(suffixed.starts_with('a') && suffixed != "a", "{suffixed}");
        app.check(alice())
            .await
            .expect(200)
            .has(json!({"rule": "a", "remaining": 0}));

        app.delete(&first).await.expect(200);
        app.delete(&second).await.expect(200);
        let heir = per_user("c", 5, "1h").with(json!({"counter_id": "a"}));
        app.post("/rule", heir)
            .await
            .expect(201)
            .has(json!({"counter_id": "a"}));
        app.check(alice())
            .await
            .has(json!({"remaining": 0, "allowed": true}));
    }
}

#[tokio::test]
async fn a_new_counter_id_starts_everyone_afresh() {
    for app in both_stores().await {
        let path = app.add_rule(per_user("r", 1, "1h")).await;
        assert_eq!(app.passes(2, alice()).await, 1);
        app.put(
            &path,
            per_user("r", 1, "1h").with(json!({"counter_id": "r2"})),
        )
        .await
        .expect(200);
        assert_eq!(app.passes(2, alice()).await, 1);
    }
}
