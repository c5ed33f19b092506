//! The benchmark's contenders and tools, one subcommand each.

mod bare;
mod delay;
mod grpc_load;
mod limitador;
mod rules;
mod server;
mod textbook;

use std::net::SocketAddr;
use std::time::Duration;

use clap::Parser;

use crate::rules::Rules;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Command {
    /// Parse each check and send a fixed decision: the ceiling for axum.
    Bare {
        #[arg(long)]
        listen: SocketAddr,
    },
    /// Decide with one Redis script call per rule.
    Textbook {
        #[arg(long)]
        listen: SocketAddr,
        #[command(flatten)]
        rules: Rules,
    },
    /// Decide with the `limitador` library on Redis.
    Limitador {
        #[arg(long)]
        listen: SocketAddr,
        #[command(flatten)]
        rules: Rules,
        /// Use its cached storage, with room for this many counters.
        #[arg(long)]
        cache: Option<usize>,
    },
    /// Relay TCP as if the other end were far away.
    Delay {
        #[arg(long)]
        listen: SocketAddr,
        #[arg(long)]
        upstream: SocketAddr,
        #[arg(long)]
        round_trip_ms: u64,
    },
    /// Call Envoy's rate-limit protocol in a closed loop and print a summary as JSON.
    GrpcLoad(grpc_load::Load),
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Bare { listen } => server::serve(listen, bare::router()).await,
        Command::Textbook { listen, rules } => {
            server::serve(listen, textbook::router(rules).await?).await
        }
        Command::Limitador {
            listen,
            rules,
            cache,
        } => server::serve(listen, limitador::router(rules, cache).await?).await,
        Command::Delay {
            listen,
            upstream,
            round_trip_ms,
        } => delay::relay(listen, upstream, Duration::from_millis(round_trip_ms) / 2).await,
        Command::GrpcLoad(load) => load.run().await,
    }
}
