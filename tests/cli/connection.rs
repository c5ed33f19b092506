use std::fs::write;
use std::net::TcpListener;

use axum::Router;
use axum::response::Redirect;
use axum::routing::get;
use tempfile::TempDir;

use crate::shell::{Outcome, PER_USER, admin, bare};
use crate::support::{ADMIN_TOKEN, Daemon, free_port};

#[tokio::test]
async fn a_local_instances_generated_token_is_found_and_kept_from_proxies() {
    let listen = format!("127.0.0.1:{}", free_port());
    let mut serve = bare("");
    serve.env("RATELIMITD_LISTEN", &listen);
    let service = Daemon::start_in(TempDir::new().unwrap(), serve).await;
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy_url = format!("http://{}", proxy.local_addr().unwrap());

    let mut create = bare(PER_USER);
    create
        .env("RATELIMITD_LISTEN", &listen)
        .env("http_proxy", &proxy_url)
        .env("HTTP_PROXY", &proxy_url);
    create.env_remove("no_proxy").env_remove("NO_PROXY");
    create.current_dir(&service.dir).shows(&["+ per-user"]);
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err(), "the proxy was contacted");

    let elsewhere = TempDir::new().unwrap();
    let mut list = bare("rules list");
    list.env("RATELIMITD_LISTEN", &listen)
        .current_dir(&elsewhere)
        .fails(4, "RATELIMITD_TOKEN");
    assert_eq!(
        elsewhere.path().read_dir().unwrap().count(),
        0,
        "a client makes no data folder"
    );
    list.arg("--data-dir")
        .arg(service.dir.path().join("data"))
        .shows(&["per-user"]);
}

#[tokio::test]
async fn the_settings_file_gives_the_address_and_the_token() {
    let dir = TempDir::new().unwrap();
    let tokens =
        "[{name: wall, role: viewer, token: looks}, {name: kim, role: admin, token: edits}]";
    let settings = format!("listen: 127.0.0.1:{}\ntokens: {tokens}\n", free_port());
    write(dir.path().join("settings.yml"), settings).unwrap();
    let service = Daemon::start_in(dir, bare("--config settings.yml")).await;
    bare(PER_USER)
        .args(["--config", "settings.yml"])
        .current_dir(&service.dir)
        .succeeds();
    bare("--config settings.yml history")
        .current_dir(&service.dir)
        .shows(&["kim", "per-user"]);
    bare("health --config settings.yml")
        .current_dir(&service.dir)
        .succeeds();
}

#[tokio::test]
async fn a_refused_token_exits_with_4() {
    let service = Daemon::start(&["--viewer-token", "looks"]).await;
    admin(&service, "rules list --token wrong").fails(4, "--token");
    admin(&service, "rules list --token looks").shows(&["No rules yet"]);
    admin(&service, PER_USER)
        .args(["--token", "looks"])
        .fails(4, "admin");
    assert!(
        !admin(&service, "rules list --help")
            .succeeds()
            .contains(ADMIN_TOKEN)
    );
}

#[test]
fn a_service_that_is_down_is_named() {
    let url = format!("http://127.0.0.1:{}", free_port());
    bare("rules list --url")
        .arg(&url)
        .fails(3, &format!("cannot reach {url}"));
    bare("check --url").arg(&url).fails(3, "Connection refused");
    // Container health checks know only 0 and 1.
    bare("health --url").arg(&url).fails(1, "cannot reach");
}

#[tokio::test(flavor = "multi_thread")]
async fn another_server_is_not_mistaken_for_the_service() {
    let service = Daemon::start(&[]).await;
    let redirect = Redirect::temporary(&format!("{}/history", service.url));
    let routes = Router::new()
        .route("/history", get(async || redirect))
        .route("/rule", get(async || "<html>"));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, routes).await });
    for (line, cause) in [
        ("history", "307"),
        ("rules list", "not JSON"),
        ("check", "404"),
    ] {
        admin(&service, line).args(["--url", &url]).fails(3, cause);
    }
}
