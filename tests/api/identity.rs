//! Which checks are one subject, and which are not.

use serde_json::{Value, json};

use crate::fixture::*;
use crate::support::Reply;

/// Under a limit of one with `fields`, each group of checks shares a counter of its own.
async fn assert_subjects(fields: Value, groups: &[Vec<Value>]) {
    for app in both_stores().await {
        app.add_rule(per_user("one", 1, "1h").with(fields.clone()))
            .await;
        for group in groups {
            expect_statuses(&app, [(group[0].clone(), 200)]).await;
            expect_statuses(&app, group.iter().map(|check| (check.clone(), 429))).await;
        }
    }
}

/// A check for each of `values`, a JSON array, with the value in `field`.
fn each(field: &str, values: Value) -> Vec<Value> {
    values
        .as_array()
        .unwrap()
        .iter()
        .map(|value| json!({field: value}))
        .collect()
}

#[tokio::test]
async fn the_parts_of_a_subject_never_run_together() {
    let pair = |user: String, key: String| vec![json!({"user_id": user, "api_key": key})];
    let mut groups = Vec::new();
    for glue in ["", ":", "_", "/", "{}", "|", ",", " ", "\0", "\u{1}"] {
        groups.push(pair(format!("a{glue}b"), "c".into()));
        groups.push(pair("a".into(), format!("b{glue}c")));
    }
    assert_subjects(json!({"subject": ["user", "api_key"]}), &groups).await;
}

#[tokio::test]
async fn rules_never_share_a_counter_by_accident() {
    for app in both_stores().await {
        for (name, path) in [("a", "/1"), ("a:b", "/2")] {
            app.add_rule(per_user(name, 1, "1h").with(json!({"match": {"paths": path}})))
                .await;
        }
        let steps = [("b:c", "/1"), ("c", "/2"), ("c", "/1")];
        expect_statuses(
            &app,
            steps.map(|(id, url)| (json!({"user_id": id, "url": url}), 200)),
        )
        .await;
    }
}

#[tokio::test]
async fn ids_are_compared_as_text() {
    let groups = [
        json!([42, "42"]),
        json!([true, "true"]),
        json!([-1.5, "-1.5"]),
        json!(["042"]),
    ]
    .into_iter()
    .chain([
        json!(["Ann"]),
        json!(["ann"]),
        json!([" ann"]),
        json!(["é\"\n"]),
    ])
    .chain([
        json!([9_007_199_254_740_993_u64, "9007199254740993"]),
        json!([9_007_199_254_740_992_u64]),
    ])
    .map(|ids| each("user_id", ids));
    assert_subjects(json!({}), &groups.collect::<Vec<_>>()).await;
}

#[tokio::test]
async fn escapes_and_long_numbers_are_read_for_what_they_say() {
    let app = Rig::embedded(&[]).await;
    app.add_rule(per_user("one", 1, "1h")).await;
    for (id, status) in [
        (r#""ab""#, 200),
        (r#""\u0061b""#, 429),
        ("123456789012345678901234567890", 200),
        ("123456789012345678901234567891", 200),
        (r#""123456789012345678901234567891""#, 429),
    ] {
        let request = app
            .request("POST", "/check")
            .body(format!(r#"{{"user_id": {id}}}"#));
        assert_eq!(Reply::to(request).await.status, status, "{id}");
    }
}

#[tokio::test]
async fn aliases_name_the_same_fields() {
    let same = vec![
        json!({"user_id": "u", "ip": "192.0.2.1", "api_key": "k", "method": "GET", "url": "/a"}),
        json!({"userId": "u", "IP": "192.0.2.1", "apiKey": "k", "method": "GET", "path": "/a"}),
    ];
    assert_subjects(
        json!({"subject": ["user", "ip", "api_key", "endpoint"]}),
        &[same],
    )
    .await;
}

#[tokio::test]
async fn every_spelling_of_an_address_is_one_subject() {
    let groups = [
        json!([
            "203.0.113.7",
            "203.0.113.7:443",
            "::ffff:203.0.113.7",
            "::FFFF:CB00:7107",
            "[::ffff:203.0.113.7]:80"
        ]),
        json!(["203.0.113.8"]),
        json!([
            "2001:db8::1",
            "2001:db8::2",
            "2001:DB8:0:0:ffff::",
            "[2001:db8::1]",
            "[2001:db8::1]:443"
        ]),
        json!(["2001:db8:0:1::1"]),
        json!(["fe80::1", "fe80::1%eth0", "[fe80::1%25eth0]:80"]),
    ];
    assert_subjects(json!({"subject": "ip"}), &groups.map(|ips| each("ip", ips))).await;
}

#[tokio::test]
async fn ipv6_prefix_sets_how_addresses_are_grouped() {
    let v4 = [json!(["192.0.2.1"]), json!(["192.0.2.2"])];
    let wide = [
        json!(["2001:db8::1", "2001:db8:0:ffff::1"]),
        json!(["2001:db8:1::1"]),
    ];
    let narrow = [json!(["2001:db8::1"]), json!(["2001:db8::2"])];
    for (prefix, v6) in [(48, wide), (128, narrow)] {
        let groups: Vec<_> = v6
            .iter()
            .chain(&v4)
            .map(|ips| each("ip", ips.clone()))
            .collect();
        assert_subjects(json!({"subject": "ip", "ipv6_prefix": prefix}), &groups).await;
    }
}

#[tokio::test]
async fn no_spelling_of_a_path_escapes_its_limit() {
    let spellings = json!([
        "/login",
        "/login/",
        "//login",
        "/./login",
        "/%6cogin",
        "/%6Cogin",
        "/LOGIN?x=1",
        "/login#top",
        "/a/../login",
        "/../login",
        "/a/%2e%2e/login",
        "/login/.",
        "/login//",
        "login",
        "https://example.com/login?next=/home",
        "HTTP://example.com:80//login"
    ]);
    let fields = json!({"subject": "global", "match": {"paths": ["/login"]}});
    assert_subjects(fields, &[each("url", spellings)]).await;
}

#[tokio::test]
async fn an_endpoint_is_the_method_and_the_template_or_else_the_path() {
    let calls = |calls: &[(&str, &str)]| {
        calls
            .iter()
            .map(|(method, url)| json!({"method": method, "url": url}))
            .collect::<Vec<_>>()
    };
    let by_path = [
        calls(&[
            ("GET", "/orders/1"),
            ("get", "/Orders/1/?x=2"),
            ("HEAD", "/orders/1"),
        ]),
        calls(&[("GET", "/orders/2")]),
        calls(&[("POST", "/orders/1")]),
    ];
    assert_subjects(json!({"subject": "endpoint"}), &by_path).await;
    let by_template = [
        calls(&[("GET", "/orders/1"), ("GET", "/orders/2")]),
        calls(&[("PUT", "/orders/1")]),
        calls(&[("GET", "/carts/1")]),
    ];
    let templates = json!({"paths": ["/orders/{id}", "/carts/{id}"]});
    assert_subjects(
        json!({"subject": "endpoint", "match": templates}),
        &by_template,
    )
    .await;
}

#[tokio::test]
async fn a_path_parameter_is_decoded_and_keeps_its_case() {
    let groups = [
        json!(["/t/acme/a", "/T/acme/b", "/t/%61cme/c"]),
        json!(["/t/Acme/a"]),
        json!(["/t/a@b/x", "/t/a%40b/x"]),
        json!(["/t/é/x", "/t/%C3%A9/x", "/t/%c3%a9/x"]),
    ];
    let fields = json!({"subject": "param:tenant", "match": {"paths": "/t/{tenant}/{page}"}});
    assert_subjects(fields, &groups.map(|urls| each("url", urls))).await;
}

#[tokio::test]
async fn an_attribute_is_a_subject() {
    let groups = [
        json!([{"org": 7}, {"org": "7", "plan": "pro"}]),
        json!([{"org": 8}]),
    ];
    assert_subjects(
        json!({"subject": "attr:org"}),
        &groups.map(|all| each("attributes", all)),
    )
    .await;
}

#[tokio::test]
async fn letter_case_gives_no_new_allowance_under_fold_case() {
    let groups = [
        json!([{"email": "A@x.org"}, {"email": " a@x.org"}, {"email": "a@X.ORG\t"}]),
        json!([{"email": "É@x.org"}, {"email": "é@x.org"}]),
    ];
    let fields = json!({"subject": "body:/email", "fold_case": true});
    assert_subjects(fields, &groups.map(|bodies| each("body", bodies))).await;
}

#[tokio::test]
async fn arrays_and_objects_in_the_body_are_one_shared_subject() {
    let body = |value: Value| json!({"body": {"to": [{"a/b": value}]}});
    let groups = [
        vec![
            body(json!(["x"])),
            body(json!(["y"])),
            body(json!({"$ne": 1})),
            body(json!([])),
        ],
        vec![body(json!("x"))],
        vec![body(json!(5)), body(json!("5"))],
    ];
    assert_subjects(json!({"subject": "body:/to/0/a~1b"}), &groups).await;
}

#[tokio::test]
async fn callers_without_the_subject_are_not_pooled() {
    for app in both_stores().await {
        app.add_rule(per_user("user", 1, "1h")).await;
        app.add_rule(per_user("address", 5, "1h").with(json!({"subject": "ip"})))
            .await;
        let absent = [json!({}), json!({"user_id": null}), json!({"user_id": ""})];
        for (nth, fields) in absent.iter().cycle().take(6).enumerate() {
            let reply = app
                .check(fields.clone().with(json!({"ip": "192.0.2.1"})))
                .await;
            reply.has(json!({"allowed": nth < 5, "rule": "address"}));
        }
    }
}

#[tokio::test]
async fn a_rule_needs_every_part_of_its_subject() {
    let app = Rig::embedded(&[]).await;
    for subject in [
        json!("api_key"),
        json!("endpoint"),
        json!("attr:org"),
        json!("body:/email"),
        json!(["user", "ip"]),
    ] {
        let fields = json!({"subject": subject});
        app.add_rule(per_user(&subject.to_string(), 0, "1h").with(fields))
            .await;
    }
    for blank in [json!(null), json!("")] {
        let check = json!({"user_id": "u", "ip": blank, "api_key": blank, "method": blank, "url": blank,
                           "attributes": {"org": blank}, "body": {"email": blank}});
        assert_eq!(app.check(check).await.json, unlimited());
        let check = json!({"attributes": blank, "body": blank, "cost": blank, "peek": blank});
        assert_eq!(app.check(check).await.json, unlimited());
    }
}
