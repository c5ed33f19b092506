//! A rule that makes no sense is refused with the field to mend, and changes nothing.

use serde_json::{Value, json};

use crate::fixture::*;
use crate::support::{App, Reply};

/// Lays each change over `valid`, and expects a 400 that names the field, from POST and PUT alike.
async fn assert_refused(valid: Value, cases: impl IntoIterator<Item = (&str, Value)>) {
    let app = App::start(&[]).await;
    let path = app.add_rule(valid.clone()).await;
    let before = app.get("/rule").await.json;
    for (field, change) in cases {
        println!("with {change:.200}");
        let rule = valid.clone().with(json!({"name": "new"})).with(change);
        app.post("/rule", rule.clone()).await.problem(400, field);
        app.put(&path, rule).await.problem(400, field);
    }
    assert_eq!(app.get("/rule").await.json, before);
}

#[tokio::test]
async fn a_bad_value_is_named() {
    let bad_values = json!({
        "name": [null, "", " ", ["a"], "nul\u{0}"],
        "limit": [null, -1, 1.5, 1_000_000_000_001_u64, 1e30, "many", true],
        "window": [null, 0, -5, "99ms", "367d", "fortnight", "", 1e300, "2 months", []],
        "subject": [null, "usr", "", [], "attr:", "param:", "body:email", ["user", 5], ["user", "user"]],
        "algorithm": ["gcra", 1],
        "action": ["deny"],
        "mode": ["dry_run"],
        "on_failure": ["open"],
        "unit": ["", ["tokens"]],
        "group": [""],
        "priority": ["high", 1.5],
        "ban_for": ["forever", 0, -1],
        "expires_at": ["tomorrow", "2030-01-01", "2030-01-01T00:00:00", "2030-02-30T00:00:00Z", 1],
        "fold_case": ["yes"],
        "shards": [0, -1, 1_000_000_000_000_u64],
        "counter_id": [""],
        "dry_run": [true],
        "match": [{}, [], "/a"],
        "except": [{}],
    });
    let cases = bad_values
        .as_object()
        .unwrap()
        .iter()
        .flat_map(|(field, values)| {
            values
                .as_array()
                .unwrap()
                .iter()
                .map(move |value| (field.as_str(), json!({field: value})))
        });
    assert_refused(
        per_user("r", 1_000, "1m").with(json!({"group": "g"})),
        cases,
    )
    .await;
}

#[tokio::test]
async fn a_bad_entry_of_a_list_is_named() {
    let bad_lists = [
        ("paths", json!([])),
        ("paths", json!(["/ok", "no-slash"])),
        ("paths", json!("/a/*/b")),
        ("paths", json!("/a*")),
        ("paths", json!("/a/{}")),
        ("paths", json!("/a/{id")),
        ("paths", json!("/{id}/{id}")),
        ("paths", json!("/a?x=1")),
        ("methods", json!([])),
        ("methods", json!("GET POST")),
        ("users", json!([])),
        ("users", json!([["a"]])),
        ("users", json!([""])),
        ("ips", json!("10.0.0.0/33")),
        ("ips", json!("example.com")),
        ("api_keys", json!("sha256:abc")),
        ("attributes", json!({})),
        ("attributes", json!({"plan": []})),
        ("attributes", json!(["plan"])),
        ("path", json!("/a")),
    ];
    let cases = ["match", "except"].into_iter().flat_map(|side| {
        bad_lists
            .iter()
            .map(move |(list, value)| (*list, json!({side: {*list: value}})))
    });
    assert_refused(per_user("r", 1, "1m"), cases).await;
}

#[tokio::test]
async fn fields_that_contradict_each_other_are_named() {
    let cases = [
        ("burst", json!({"burst": 5})),
        ("burst", json!({"burst": 5, "algorithm": "sliding_log"})),
        ("burst", json!({"burst": 0, "algorithm": "token_bucket"})),
        (
            "month",
            json!({"window": "month", "algorithm": "token_bucket"}),
        ),
        ("subject", json!({"subject": "param:id"})),
        (
            "subject",
            json!({"subject": "param:id", "match": {"paths": ["/a/{id}", "/b/{other}"]}}),
        ),
        ("ban_for", json!({"ban_for": "1m", "subject": "global"})),
        ("ban_for", json!({"ban_for": "1m", "subject": "endpoint"})),
        ("priority", json!({"priority": 1})),
        ("ipv6_prefix", json!({"ipv6_prefix": 48})),
        ("ipv6_prefix", json!({"ipv6_prefix": 129, "subject": "ip"})),
        ("fold_case", json!({"fold_case": true, "subject": "ip"})),
        ("shards", json!({"shards": 11})),
        (
            "shards",
            json!({"shards": 2, "algorithm": "token_bucket", "burst": 150}),
        ),
        ("shards", json!({"shards": 2, "algorithm": "sliding_log"})),
        ("shards", json!({"shards": 2, "algorithm": "leaky_bucket"})),
        ("shards", json!({"shards": 2, "ban_for": "1m"})),
        ("limit", json!({"requests_per_unit": 5})),
    ];
    assert_refused(per_user("r", 1_000, "1m"), cases).await;
}

#[tokio::test]
async fn allow_and_block_need_a_match_and_take_nothing_of_a_limit() {
    let of_a_limit = json!({"match": null, "limit": 5, "window": "1m", "subject": "user", "burst": 1,
        "algorithm": "token_bucket", "unit": "tokens", "group": "g", "priority": 1, "ban_for": "1m",
        "on_failure": "deny", "shards": 2, "ipv6_prefix": 48, "fold_case": true});
    for action in ["allow", "block"] {
        let cases = of_a_limit.as_object().unwrap().iter();
        let cases = cases.map(|(field, value)| (field.as_str(), json!({field: value})));
        assert_refused(
            json!({"name": "r", "action": action, "match": {"users": "u"}}),
            cases,
        )
        .await;
    }
}

#[tokio::test]
async fn the_problem_gives_the_path_of_the_field() {
    let app = App::start(&[]).await;
    let rule = per_user("r", 1, "1m").with(json!({"match": {"paths": ["/ok", "/a/*/b"]}}));
    app.post("/rule", rule.clone())
        .await
        .has(json!({"field": "match.paths[1]"}));
    let reply = app
        .post("/apply", json!({"rules": [per_user("ok", 1, "1m"), rule]}))
        .await;
    reply
        .expect(400)
        .has(json!({"field": "rules[1].match.paths[1]"}));
}

#[tokio::test]
async fn a_rule_past_the_stated_limits_is_refused() {
    let app = App::start(&[]).await;
    let users: Vec<u32> = (0..100_001).collect();
    let reply = app
        .post(
            "/rule",
            per_user("r", 1, "1m").with(json!({"match": {"users": users}})),
        )
        .await;
    reply.problem(400, "match.users");

    let padded = |size: usize| {
        let mut text = per_user("r", 1, "1m").to_string();
        text.push_str(&" ".repeat(size - text.len()));
        Reply::to(app.request("POST", "/rule").body(text))
    };
    padded((8 << 20) + 1).await.problem(413, "");
    padded(8 << 20).await.expect(201);
}

#[tokio::test]
async fn no_more_than_100_000_rules_are_kept() {
    let app = App::start(&[]).await;
    let rules: Vec<_> = (0..100_001)
        .map(|n| per_user(&n.to_string(), 1, "1m"))
        .collect();
    let reply = app.post("/apply", json!({"rules": rules})).await;
    assert!((400..500).contains(&reply.status), "{reply:?}");
    assert!(reply.text.replace(',', "").contains("100000"), "{reply:?}");
    assert!(rule_names(&app).await.is_empty());
}

#[tokio::test]
async fn a_missing_name_is_the_field_at_fault() {
    let app = Rig::embedded(&[]).await;
    let rule = json!({"limit": 1, "window": "1m", "subject": "user"});
    for (path, body, field) in [
        ("/apply", json!({"rules": [rule]}), "rules[0].name"),
        ("/rule", rule, "name"),
    ] {
        app.post(path, body)
            .await
            .problem(400, "missing")
            .has(json!({"field": field}));
    }
}
