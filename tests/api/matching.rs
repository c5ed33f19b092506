//! `match` and `except`, which come before any counter store.

use serde_json::{Value, json};

use crate::fixture::*;
use crate::support::App;

/// A limit of 0 with `fields` applies to each check of `hits` and to none of `misses`.
async fn assert_applies(fields: Value, hits: Vec<Value>, misses: Vec<Value>) {
    let app = App::start(&[]).await;
    let closed = json!({"name": "closed", "limit": 0, "window": "1h", "subject": "global"});
    app.add_rule(closed.with(fields)).await;
    expect_statuses(&app, hits.into_iter().map(|check| (check, 429))).await;
    expect_statuses(&app, misses.into_iter().map(|check| (check, 200))).await;
}

fn all(field: &str, values: &[&str]) -> Vec<Value> {
    values.iter().map(|value| json!({field: value})).collect()
}

#[tokio::test]
async fn methods_ignore_case_and_get_covers_head() {
    let rule = json!({"match": {"methods": ["get", "PURGE"]}});
    assert_applies(
        rule,
        all("method", &["GET", "Get", "HEAD", "purge"]),
        all("method", &["POST", ""]),
    )
    .await;
    let rule = json!({"match": {"methods": "HEAD"}});
    assert_applies(rule, all("method", &["head"]), all("method", &["GET"])).await;
}

#[tokio::test]
async fn a_path_matches_whole_segments() {
    let misses = all(
        "url",
        &[
            "/loginx",
            "/login/x",
            "/x/login",
            "/",
            "/x?/login",
            "/login%2Fx",
            "",
        ],
    );
    assert_applies(
        json!({"match": {"paths": "/Login"}}),
        all("url", &["/login"]),
        misses,
    )
    .await;
    let hits = all(
        "url",
        &[
            "/",
            "/?a",
            "/a/..",
            "http://example.com",
            "http://example.com?a=/b",
        ],
    );
    assert_applies(
        json!({"match": {"paths": "/"}}),
        hits,
        all("url", &["/a", ""]),
    )
    .await;
}

#[tokio::test]
async fn a_parameter_is_exactly_one_segment() {
    assert_applies(
        json!({"match": {"paths": "/orders/{id}/items"}}),
        all(
            "url",
            &[
                "/orders/7/items",
                "/orders/a%2Fb/items",
                "/orders/items/items",
            ],
        ),
        all(
            "url",
            &[
                "/orders/items",
                "/orders//items",
                "/orders/7/8/items",
                "/orders/7",
            ],
        ),
    )
    .await;
}

#[tokio::test]
async fn a_star_is_that_path_and_all_below() {
    assert_applies(
        json!({"match": {"paths": "/admin/*"}}),
        all(
            "url",
            &[
                "/admin",
                "/admin/",
                "/admin/a",
                "/ADMIN/a/b/c",
                "/x/../admin/a",
            ],
        ),
        all("url", &["/administrator", "/", "/admin/../x"]),
    )
    .await;
}

#[tokio::test]
async fn addresses_match_singly_or_by_network() {
    assert_applies(
        json!({"match": {"ips": ["10.0.0.0/8", "192.0.2.7", "2001:db8::/32", "2001:db9::1"]}}),
        all(
            "ip",
            &[
                "10.0.0.0",
                "10.255.255.255",
                "::ffff:10.1.2.3",
                "192.0.2.7:80",
                "2001:DB8:9::1",
                "2001:db9::1",
            ],
        ),
        all(
            "ip",
            &[
                "9.255.255.255",
                "11.0.0.0",
                "192.0.2.8",
                "2001:db9::2",
                "a00::1",
                "",
            ],
        ),
    )
    .await;
}

#[tokio::test]
async fn users_and_attributes_match_as_exact_text() {
    let hits = vec![user("ann"), user("42"), json!({"user_id": 42})];
    assert_applies(
        json!({"match": {"users": ["ann", 42]}}),
        hits,
        all("user_id", &["Ann", "anne", ""]),
    )
    .await;

    let with = |attributes: Value| json!({"attributes": attributes});
    assert_applies(
        json!({"match": {"attributes": {"plan": ["free", "trial"], "beta": true}}}),
        vec![
            with(json!({"plan": "free", "beta": "true"})),
            with(json!({"plan": "trial", "beta": true, "x": 1})),
        ],
        vec![
            with(json!({"plan": "free"})),
            with(json!({"plan": "pro", "beta": true})),
            json!({}),
        ],
    )
    .await;
}

#[tokio::test]
async fn api_keys_are_kept_as_digests_and_accepted_as_such() {
    // The SHA-256 of "abc".
    let digest = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    for key in ["abc", digest] {
        let fields = json!({"match": {"api_keys": key}});
        // Whoever has only read the rule does not hold the key.
        assert_applies(
            fields.clone(),
            all("api_key", &["abc"]),
            all("api_key", &["ABC", digest]),
        )
        .await;
        let app = App::start(&[]).await;
        let created = app.post("/rule", per_user("r", 1, "1h").with(fields)).await;
        created.has(json!({"match": {"api_keys": [digest]}}));
    }
}

#[tokio::test]
async fn every_list_given_must_fit() {
    let fitting = json!({"method": "POST", "url": "/a", "user_id": "u", "ip": "10.0.0.1",
                         "api_key": "k", "attributes": {"plan": "pro"}});
    let lists = json!({"methods": "POST", "paths": "/a", "users": "u", "ips": "10.0.0.0/24",
                       "api_keys": "k", "attributes": {"plan": "pro"}});
    let one_off: Vec<_> = [
        json!({"method": "GET"}),
        json!({"url": "/b"}),
        json!({"user_id": "v"}),
        json!({"ip": "10.0.1.1"}),
        json!({"api_key": "l"}),
        json!({"attributes": null}),
    ]
    .map(|change| fitting.clone().with(change))
    .into();
    assert_applies(
        json!({"match": lists}),
        vec![fitting.clone()],
        one_off.clone(),
    )
    .await;
    assert_applies(json!({"except": lists}), one_off, vec![fitting]).await;
}

#[tokio::test]
async fn except_cuts_a_hole_in_match() {
    assert_applies(
        json!({"match": {"paths": "/api/*"}, "except": {"paths": "/api/health"}}),
        all("url", &["/api", "/api/health/deep"]),
        all("url", &["/api/health", "/other"]),
    )
    .await;
}

#[tokio::test]
async fn an_exemption_needs_the_path_to_fit_as_it_was_sent() {
    let exempt = all(
        "url",
        &[
            "/Status",
            "/Status?full=1",
            "/public/a.css",
            "https://example.com/Status",
        ],
    );
    let disguised = all(
        "url",
        &[
            "/status",
            "/%53tatus",
            "//Status",
            "/admin/../Status",
            "/PUBLIC/a",
            "/public/../admin",
            "/public/%2e%2e/admin",
        ],
    );
    let paths = json!({"paths": ["/Status", "/public/*"]});
    assert_applies(json!({"except": paths}), disguised.clone(), exempt.clone()).await;

    let app = App::start(&[]).await;
    app.add_rule(per_user("closed", 0, "1h").with(json!({"subject": "global"})))
        .await;
    app.add_rule(json!({"name": "open", "action": "allow", "match": paths}))
        .await;
    expect_statuses(&app, exempt.into_iter().map(|check| (check, 200))).await;
    expect_statuses(&app, disguised.into_iter().map(|check| (check, 429))).await;
}

#[tokio::test]
async fn any_url_yields_a_path() {
    let long = "/a/..".repeat(20_000);
    let odd = [
        "%", "/%zz", "/%ff%fe", "/%00", "*", "?", "#", "://", "http://", "http://[", "\\a", " ",
        "/\0", "/é", "/%e", &long,
    ];
    assert_applies(
        json!({"match": {"paths": "/*"}}),
        all("url", &odd),
        vec![json!({})],
    )
    .await;
}

#[tokio::test]
async fn the_longest_list_of_addresses_matches() {
    let ips: Vec<_> = (0..100_000)
        .map(|n| std::net::Ipv4Addr::from(0x0a00_0000 + 2 * n))
        .collect();
    let hits = all("ip", &["10.0.0.0", "10.1.0.2", &ips[99_999].to_string()]);
    assert_applies(
        json!({"match": {"ips": ips}}),
        hits,
        all("ip", &["10.0.0.1", "10.9.0.0"]),
    )
    .await;
}
