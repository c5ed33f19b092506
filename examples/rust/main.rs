//! An application behind the layer: `cargo run --example rust`

mod rate_limit;

use std::{env, net::SocketAddr};

use axum::{Router, middleware::from_fn_with_state};
use rate_limit::{Limiter, rate_limit};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt::init();
    // This crate builds reqwest without a TLS provider; with its default features, drop this line.
    #[expect(deprecated, reason = "ring needs only a C compiler")]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let url = env::var("RATELIMITD_URL").unwrap_or("http://127.0.0.1:8080".into());
    let limiter = Limiter::new(&url, env::var("RATELIMITD_TOKEN").ok())?;
    let app = Router::new()
        .fallback(async || "hello")
        .layer(from_fn_with_state(limiter, rate_limit));

    let port = env::var("PORT").map_or(Ok(3000), |port| port.parse())?;
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    let service = app.into_make_service_with_connect_info::<SocketAddr>();
    Ok(axum::serve(listener, service).await?)
}
