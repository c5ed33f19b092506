//! The console's files, which `build.rs` embeds.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use hyper::StatusCode;
use hyper::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};

use super::{App, Problem};

const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/console.rs"));

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

pub fn router() -> Router<Arc<App>> {
    // Relative, so that it works behind a proxy's path prefix.
    let to_console = get(async || Redirect::temporary("ui/"));
    Router::new()
        .route("/", to_console.clone())
        .route("/ui", to_console)
        .route("/ui/", get(async || file("index.html")))
        .route(
            "/ui/{name}",
            get(async |name: Result<Path<String>, _>| {
                file(&name.map(|Path(name)| name).unwrap_or_default())
            }),
        )
}

fn file(name: &str) -> Result<Response, Problem> {
    let found = FILES.iter().find(|file| file.0 == name);
    let (_, content) =
        found.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "the console has no such file"))?;
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    };
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, *content).into_response())
}
