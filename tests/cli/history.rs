use serde_json::json;

use crate::shell::{Outcome, PER_USER, admin};
use crate::support::Daemon;

#[tokio::test]
async fn a_lowered_limit_is_found_and_undone() {
    let service = Daemon::start(&[]).await;
    admin(&service, PER_USER).succeeds();
    admin(&service, "rules update per-user --limit 1").succeeds();
    admin(&service, "rules update per-user --mode off").succeeds();
    admin(&service, "history per-user").shows(&["2 ", "admin", "update", "limit: 2 -> 1"]);

    let diff = admin(&service, "revert 2").succeeds();
    assert_eq!(
        diff,
        "~ per-user\n    mode: off -> enforce\n    limit: 1 -> 2\n"
    );
    service
        .get("/rule/1")
        .await
        .has(json!({"limit": 2, "mode": "enforce"}));
    admin(&service, "revert 2 --to after").shows(&["limit: 2 -> 1"]);
    admin(&service, "revert 99").fails(5, "no change 99");
}

#[tokio::test]
async fn a_deleted_rule_is_found_by_name_and_restored() {
    let service = Daemon::start(&[]).await;
    admin(&service, PER_USER).succeeds();
    admin(&service, "rules delete per-user").succeeds();
    admin(&service, "rules create other --action allow --user x").succeeds();
    let history = admin(&service, "history per-user --json").json();
    assert_eq!(history["changes"].as_array().unwrap().len(), 2);
    admin(&service, "history never").fails(5, "never");

    admin(&service, "revert 1").shows(&["per-user stays deleted"]);
    admin(&service, "revert 2").shows(&["+ per-user"]);
    service
        .get("/rule/1")
        .await
        .has(json!({"name": "per-user"}));
}

#[tokio::test]
async fn history_says_how_to_reach_older_changes() {
    let service = Daemon::start(&[]).await;
    admin(&service, PER_USER).succeeds();
    admin(&service, "rules create other --action allow --user x").succeeds();
    admin(&service, "history -n 1").shows(&["--before 2"]);
    admin(&service, "history -n 1 --before 2").shows(&["create", "2 per 1h by user"]);
}
