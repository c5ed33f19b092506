//! The real binary as a child process, for what needs signals, logs or the environment.

use std::net::SocketAddr;
use std::ops::Deref;
use std::process::{Command, ExitStatus};

use serde_json::Value;
use tempfile::TempDir;

use super::flags::with_defaults;
use super::{Client, Process, Signal, eventually};

/// The binary, without any settings from the developer's own environment.
pub fn ratelimitd() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ratelimitd"));
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("RATELIMITD_") || text.starts_with("OTEL_") {
            command.env_remove(name);
        }
    }
    command
}

/// Derefs to a [`Client`] with the admin token.
pub struct Daemon {
    pub http_addr: SocketAddr,
    pub grpc_addr: Option<SocketAddr>,
    client: Client,
    pub process: Process,
    command: Command,
    /// Its working folder, and its data folder when started by [`Daemon::start`].
    pub dir: TempDir,
}

impl Daemon {
    /// Serves on a free port with a fresh data folder, unless `flags` say otherwise.
    pub async fn start(flags: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        let mut command = ratelimitd();
        command.args(with_defaults(flags, dir.path()));
        Self::start_in(dir, command).await
    }

    /// Runs `command` in `dir` with nothing added, and waits until it listens.
    pub async fn start_in(dir: TempDir, mut command: Command) -> Self {
        let mut process = Process::spawn(command.current_dir(&dir));
        process
            .wait_until(async |process| announced(process, "HTTP").is_some())
            .await;
        let http_addr = announced(&process, "HTTP").unwrap();
        let client = Client::new(http_addr);
        // Once it answers, the whole banner is out.
        client.get("/healthz").await.expect(200);
        let grpc_addr = announced(&process, "gRPC");
        Self {
            http_addr,
            grpc_addr,
            client,
            process,
            command,
            dir,
        }
    }

    /// Kills it if it still runs, then starts it with the same flags and folder.
    pub async fn restart(mut self) -> Self {
        self.process.kill();
        Self::start_in(self.dir, self.command).await
    }

    /// Sends SIGTERM and waits for the end.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.process.signal(Signal::TERM);
        self.process.exit_status().await
    }

    pub fn logs(&self) -> String {
        self.process.stderr()
    }

    pub async fn wait_for_log(&self, text: &str) {
        eventually(&format!("the log says {text:?}"), async || {
            self.logs().contains(text)
        })
        .await;
    }
}

impl Deref for Daemon {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// The address that the banner, or else the JSON log, gives for `protocol`.
fn announced(process: &Process, protocol: &str) -> Option<SocketAddr> {
    let parse = |text: &str| text.trim().trim_start_matches("http://").parse().ok();
    let field = protocol.to_lowercase();
    let in_banner = |line: &str| parse(line.trim_start().strip_prefix(protocol)?);
    let in_log = |line: &str| {
        let event: Value = serde_json::from_str(line).ok()?;
        parse(event.get("fields").unwrap_or(&event)[&field].as_str()?)
    };
    let banner = process.stdout().lines().find_map(in_banner);
    banner.or_else(|| process.stderr().lines().find_map(in_log))
}
