use serde_json::{Value, json};

use crate::shell::{Outcome, PER_USER, admin};
use crate::support::Daemon;

#[tokio::test]
async fn a_limit_is_tried_in_shadow_and_then_enforced() {
    let service = Daemon::start(&[]).await;
    admin(&service, PER_USER)
        .args(["--mode", "shadow"])
        .shows(&["+ per-user"]);
    assert_eq!(service.passes(5, json!({"user_id": "ann"})).await, 5);
    admin(&service, "rules denials per-user").shows(&["user=ann", " 3 "]);

    let diff = admin(&service, "rules update per-user --mode enforce").succeeds();
    assert_eq!(diff, "~ per-user\n    mode: shadow -> enforce\n");
    assert_eq!(service.passes(5, json!({"user_id": "bob"})).await, 2);
    admin(&service, "rules list").shows(&["per-user", "enforce", "2 per 1h by user", "api"]);
}

#[tokio::test]
async fn flags_reach_every_field_and_an_update_keeps_the_rest() {
    let service = Daemon::start(&[]).await;
    let create = "rules create r --limit 5 --window 60 --subject user --subject ip \
        --algorithm token_bucket --description why --method post --path /a --path /b \
        --user 007 --ip 10.0.0.0/8 --set burst=9 --set except.attributes.org.plan=[pro,max]";
    admin(&service, create).succeeds();
    service.get("/rule/1").await.has(json!({
        "limit": 5, "window": "1m", "subject": ["user", "ip"], "algorithm": "token_bucket",
        "description": "why", "burst": 9, "except": {"attributes": {"org.plan": ["pro", "max"]}},
        "match": {"methods": ["POST"], "paths": ["/a", "/b"], "users": ["007"], "ips": ["10.0.0.0/8"]},
    }));

    let update = "rules update r --path /b --path /c --unset except.attributes.org.plan";
    admin(&service, update).shows(&["match.paths: -/a +/c"]);
    let kept =
        json!({"burst": 9, "except": null, "match": {"paths": ["/b", "/c"], "users": ["007"]}});
    service.get("/rule/1").await.has(kept);
    admin(&service, "rules update r --limit 5").shows(&["r is unchanged"]);
}

#[tokio::test]
async fn a_bad_edit_names_its_cause() {
    let service = Daemon::start(&[]).await;
    admin(&service, PER_USER).succeeds();
    for (line, code, cause) in [
        (PER_USER, 6, "is taken"),
        ("rules create r --limit 5 --subject user", 2, "--window"),
        ("rules update per-user --window soon", 2, "window"),
        ("rules update per-user --set limt=3", 2, "limt"),
        ("rules update per-user --set limit.deep=3", 2, "limit.deep"),
        ("rules update per-user --unset limt", 2, "limt"),
        ("rules delete nobody", 5, "no rule is named \"nobody\""),
        ("rules get 99", 5, "99"),
    ] {
        admin(&service, line).fails(code, cause);
    }
    service
        .get("/history")
        .await
        .has(json!({"changes": [{"action": "create"}]}));
}

#[tokio::test]
async fn a_rule_goes_by_name_or_id_and_a_doubtful_number_is_refused() {
    let service = Daemon::start(&[]).await;
    for name in ["first", "1", "2030"] {
        admin(&service, "rules create --action block --user x")
            .arg(name)
            .succeeds();
    }
    assert_eq!(admin(&service, "rules get 2030 --json").json()["id"], 3);
    admin(&service, "rules get 3").shows(&["name:", "2030"]);
    admin(&service, "rules delete 1").fails(2, "the name of rule 2");
    admin(&service, "rules delete first").shows(&["- first"]);
    service
        .get("/rule")
        .await
        .has(json!({"rules": [{"id": 2}, {"id": 3}]}));
}

#[tokio::test]
async fn listing_and_naming_go_past_the_first_page() {
    let service = Daemon::start(&[]).await;
    let rule = |n| json!({"name": format!("r{n}"), "limit": n, "window": "1m", "subject": "ip"});
    let rules: Value = (1..=1001).map(rule).collect();
    service
        .post("/apply", json!({"rules": rules}))
        .await
        .expect(200);
    let listed = admin(&service, "rules list --json").json();
    assert_eq!(listed["rules"].as_array().unwrap().len(), 1001);
    assert_eq!(
        admin(&service, "rules get r1001 --json").json()["limit"],
        1001
    );
}

#[tokio::test]
async fn a_window_becomes_a_month_unless_another_algorithm_was_chosen() {
    let service = Daemon::start(&[]).await;
    admin(&service, PER_USER).succeeds();
    admin(&service, "rules update 1 --window month").shows(&["sliding_window -> fixed_window"]);
    admin(
        &service,
        "rules update 1 --window 1h --algorithm token_bucket",
    )
    .succeeds();
    admin(&service, "rules update 1 --window month").fails(2, "algorithm");
}
