//! `POST /apply` and `GET /export`.

use serde_json::{Value, json};

use crate::fixture::*;
use crate::rules::varied_rules;

#[tokio::test]
async fn apply_goes_by_name_and_prunes_only_when_asked() {
    for app in both_databases().await {
        app.add_rule(per_user("same", 9, "1h")).await;
        let changed = app.add_rule(per_user("changed", 5, "1h")).await;
        app.add_rule(per_user("stray", 9, "1h")).await;
        app.check(alice()).await.expect(200);
        let rules = json!([
            per_user("same", 9, "hour"),
            per_user("changed", 3, "1h"),
            per_user("new", 9, "1h")
        ]);

        app.post("/apply", json!({"rules": rules})).await.expect(200).has(json!({
            "changes": [
                {"rule_name": "changed", "action": "update", "before": {"limit": 5}, "after": {"limit": 3}},
                {"rule_name": "new", "action": "create", "before": null}
            ],
            "unchanged": 1, "dry_run": false
        }));
        app.get(&changed).await.has(json!({"limit": 3}));
        app.check(alice())
            .await
            .has(json!({"rule": "changed", "remaining": 1}));

        let pruned = app
            .post("/apply", json!({"rules": rules, "prune": true}))
            .await;
        pruned
            .has(json!({"changes": [{"rule_name": "stray", "action": "delete"}], "unchanged": 3}));
        assert_eq!(rule_names(&app).await, ["changed", "new", "same"]);
        assert_eq!(
            column(&app.get("/history").await.json["changes"], "id").len(),
            6
        );
    }
}

#[tokio::test]
async fn a_dry_run_shows_the_same_changes_and_makes_none() {
    for app in both_databases().await {
        app.add_rule(per_user("old", 5, "1h")).await;
        let request = json!({"rules": [per_user("new", 1, "1h")], "prune": true});
        let dry = app
            .post("/apply", request.clone().with(json!({"dry_run": true})))
            .await;
        app.check(alice()).await.has(json!({"rule": "old"}));
        app.get("/history")
            .await
            .has(json!({"changes": [{"rule_name": "old"}]}));
        let real = app.post("/apply", request).await.expect(200);
        assert_eq!(dry.json, real.json.with(json!({"dry_run": true})));
    }
}

#[tokio::test]
async fn one_bad_rule_stops_the_whole_apply() {
    for app in both_databases().await {
        app.add_rule(per_user("old", 5, "1h")).await;
        for (bad, cause) in [
            (per_user("b", 1, "soon"), "rules[1].window"),
            (per_user("a", 2, "1h"), "rules[1].name"),
        ] {
            let request = json!({"rules": [per_user("a", 1, "1h"), bad], "prune": true});
            app.post("/apply", request).await.problem(400, cause);
        }
        app.post("/apply", json!({"prune": true}))
            .await
            .problem(400, "rules");
        app.post(
            "/apply",
            json!({"rules": [], "prune": true, "dryrun": true}),
        )
        .await
        .problem(400, "dryrun");
        assert_eq!(rule_names(&app).await, ["old"]);
    }
}

#[tokio::test]
async fn an_export_applies_without_a_change_and_rebuilds_the_rules_elsewhere() {
    for app in both_databases().await {
        app.post("/apply", json!({"rules": varied_rules()}))
            .await
            .expect(200);
        let path = app.add_rule(per_user("first name", 5, "1h")).await;
        app.put(&path, per_user("renamed", 5, "1h"))
            .await
            .expect(200);

        let export = app.get("/export").await.expect(200);
        assert_eq!(export.header("content-type"), Some("application/yaml"));
        let rules: Value = yaml_serde::from_str(&export.text).unwrap();
        let reply = app.post("/apply", rules.with(json!({"prune": true}))).await;
        reply.has(json!({"changes": [], "unchanged": 5}));

        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &export.text).unwrap();
        let elsewhere = Rig::embedded(&["--rules-file", file.path().to_str().unwrap()]).await;
        assert_eq!(elsewhere.get("/export").await.text, export.text);
        assert!(
            column(&elsewhere.get("/rule").await.json["rules"], "counter_id")
                .contains(&json!("first name"))
        );
    }
}
