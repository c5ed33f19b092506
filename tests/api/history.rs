//! The record of changes, and going back.

use serde_json::{Value, json};

use crate::fixture::*;
use crate::support::{App, Client, Postgres, Reply};

async fn change_ids(client: &Client, path: &str) -> Vec<Value> {
    column(
        &client
            .get(&format!("{path}/history"))
            .await
            .expect(200)
            .json["changes"],
        "id",
    )
}

async fn revert(client: &Client, path: &str, body: Value) -> Reply {
    client.post(&format!("{path}/revert"), body).await
}

#[tokio::test]
async fn every_change_is_kept_newest_first_even_after_deletion() {
    for app in both_databases().await {
        let path = app.add_rule(per_user("r", 5, "1h")).await;
        app.add_rule(per_user("other", 5, "1h")).await;
        app.at(HOUR)
            .put(&path, per_user("s", 2, "1h"))
            .await
            .expect(200);
        // Refused edits leave no trace.
        app.put(&path, per_user("other", 2, "1h")).await.expect(409);
        app.put(&path, per_user("s", 2, "never")).await.expect(400);
        app.at(2 * HOUR).delete(&path).await.expect(200);

        let by = app.get("/status").await.json["token"]["name"].take();
        let history = app.get(&format!("{path}/history")).await.has(json!({"next": null, "changes": [
            {"action": "delete", "by": by, "rule_name": "s", "before": {"limit": 2}, "after": null},
            {"action": "update", "by": by, "before": {"name": "r", "limit": 5}, "after": {"name": "s", "limit": 2}},
            {"action": "create", "by": by, "rule_name": "r", "before": null, "after": {"limit": 5}}
        ]}));
        let times = column(&history.json["changes"], "at");
        let times: Vec<jiff::Timestamp> = serde_json::from_value(json!(times)).unwrap();
        assert!(
            times.is_sorted_by(|later, earlier| later >= earlier),
            "{times:?}"
        );
        app.get("/rule/999/history").await.problem(404, "");
    }
}

#[tokio::test]
async fn the_history_of_all_rules_comes_in_pages() {
    for app in both_databases().await {
        for name in ["a", "b", "c", "d"] {
            app.add_rule(per_user(name, 5, "1h")).await;
        }
        let first = app.get("/history?page_size=2").await.json;
        assert_eq!(column(&first["changes"], "rule_name"), ["d", "c"]);
        let rest = app
            .get(&format!("/history?page_size=2&before={}", first["next"]))
            .await;
        rest.has(json!({"changes": [{"rule_name": "b"}, {"rule_name": "a"}], "next": null}));
    }
}

#[tokio::test]
async fn a_revert_restores_any_version_and_is_itself_a_change() {
    for app in both_databases().await {
        let path = app.add_rule(per_user("r", 5, "1h")).await;
        app.check(costing(2)).await.expect(200);
        app.put(&path, per_user("r", 50, "1d")).await.expect(200);
        app.put(&path, per_user("r", 500, "1d")).await.expect(200);
        let [newest, _, oldest] = change_ids(&app, &path).await.try_into().unwrap();

        revert(&app, &path, json!({"change": newest}))
            .await
            .has(json!({"rule": {"limit": 50}}));
        revert(&app, &path, json!({"change": oldest, "to": "after"}))
            .await
            .expect(200);
        app.check(alice())
            .await
            .has(json!({"limit": 5, "remaining": 2}));
        assert_eq!(change_ids(&app, &path).await.len(), 5);

        let undone = revert(&app, &path, json!({"change": oldest}))
            .await
            .expect(200);
        assert_eq!(undone.json, json!({"rule": null}));
        app.get(&path).await.expect(404);
    }
}

#[tokio::test]
async fn a_deleted_rule_comes_back_under_its_old_id_unless_its_name_is_taken() {
    for app in both_databases().await {
        let path = app.add_rule(per_user("r", 5, "1h")).await;
        let etag = app.get(&path).await.header("etag").unwrap().to_owned();
        app.put(&path, per_user("r", 6, "1h")).await.expect(200);
        app.check(costing(2)).await.expect(200);
        app.delete(&path).await.expect(200);
        let undo = json!({"change": change_ids(&app, &path).await[0]});

        let usurper = app.add_rule(per_user("r", 9, "1d")).await;
        revert(&app, &path, undo.clone()).await.problem(409, "name");
        revert(&app, &usurper, undo.clone())
            .await
            .problem(404, "change");
        app.delete(&usurper).await.expect(200);

        revert(&app, &path, undo).await.expect(200);
        let restored = app.get(&path).await.expect(200).has(json!({"limit": 6}));
        assert_ne!(
            restored.header("etag"),
            Some(etag.as_str()),
            "that was another version's"
        );
        app.check(alice()).await.has(json!({"remaining": 3}));
        app.add_rule(per_user("next", 1, "1h")).await;
    }
}

#[tokio::test]
async fn an_unreadable_rule_is_kept_in_the_history_and_an_undo_does_not_delete() {
    let postgres = Postgres::start().await;
    let app = App::start(&["--database-url", &postgres.url()]).await;
    let newer = per_user("r", 5, "1h").with(json!({"newer": 1}));
    for (spec, shown) in [
        (newer.to_string(), newer),
        ("{oops".into(), json!({"unreadable": "{oops"})),
    ] {
        let insert = format!(
            "INSERT INTO rules (id, name, source, spec, created_at, updated_at)
             VALUES (1, 'r', 'api', '{spec}', 0, 0), (2, 's', 'api', '{spec}', 0, 0)"
        );
        postgres.execute(&insert).await;
        app.put("/rule/1", per_user("r", 9, "1h")).await.expect(200);
        app.delete("/rule/2").await.expect(200);
        app.get("/history?page_size=2")
            .await
            .has(json!({"changes": [
                {"action": "delete", "before": shown}, {"action": "update", "before": shown},
            ]}));

        let undo = json!({"change": change_ids(&app, "/rule/1").await[0]});
        revert(&app, "/rule/1", undo)
            .await
            .problem(409, "cannot read");
        app.delete("/rule/1").await.has(json!({"limit": 9}));
    }
}

#[tokio::test]
async fn a_page_of_large_changes_ends_early_and_the_next_has_the_rest() {
    let users: Vec<_> = (0..10_000).map(|n| format!("{n:0250}")).collect();
    let rule = |limit| per_user("r", limit, "1h").with(json!({"match": {"users": users}}));
    for app in both_databases().await {
        let path = app.add_rule(rule(1)).await;
        for limit in 2..=4 {
            app.put(&path, rule(limit)).await.expect(200);
        }
        let first = app.get("/history").await.json;
        assert_eq!(column(&first["changes"], "id"), [4, 3]);
        let rest = app
            .get(&format!("{path}/history?before={}", first["next"]))
            .await
            .json;
        assert_eq!(column(&rest["changes"], "id"), [2, 1]);
        assert_eq!(rest["next"], Value::Null);
    }
}
