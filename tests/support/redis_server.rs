//! A real Redis. `REDIS_SERVER` names another program, such as Valkey's.

use std::process::Command;

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;
use tokio::net::TcpStream;

use super::{Process, Signal, free_port, program};

pub struct Redis {
    pub port: u16,
    pub process: Process,
    command: Command,
    pub dir: TempDir,
}

impl Redis {
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// `args` come last, so they win: `&["--maxmemory", "2mb"]`, `&["--sentinel", …]`.
    pub async fn start_with(args: &[&str]) -> Self {
        Self::start_on(free_port(), args).await
    }

    /// For arguments that name the port, as in `--port 0 --tls-port PORT`.
    pub async fn start_on(port: u16, args: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        // A Sentinel needs a file to keep its state in.
        let config = dir.path().join("redis.conf");
        std::fs::write(&config, format!("bind 127.0.0.1\nport {port}\nsave \"\"\n")).unwrap();
        let mut command = program("REDIS_SERVER", "redis-server");
        command.current_dir(&dir).arg(config).args(args);
        let process = launch(&mut command, port).await;
        Self {
            port,
            process,
            command,
            dir,
        }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// Runs one command: `redis.run::<u64>(&["DBSIZE"]).await`.
    pub async fn run<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.query(redis::cmd(words[0]).arg(&words[1..]))
            .await
            .unwrap_or_else(|error| panic!("{words:?}: {error}"))
    }

    /// For a command that has binary arguments, or that may fail.
    pub async fn query<T: FromRedisValue>(&self, command: &redis::Cmd) -> RedisResult<T> {
        let patient = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(Some(std::time::Duration::from_secs(30)));
        let client = redis::Client::open(self.url())?;
        let mut connection = client
            .get_multiplexed_async_connection_with_config(&patient)
            .await?;
        command.query_async(&mut connection).await
    }

    /// The keys of counters, without the heartbeat that each node gets.
    pub async fn counter_keys(&self) -> Vec<Vec<u8>> {
        const LASTING_KEYS: &str = "local lasting = {}
            for _, key in ipairs(redis.call('KEYS', '*')) do
              local ttl = redis.call('PTTL', key)
              if ttl == -1 or ttl > 1 then lasting[#lasting + 1] = key end
            end
            return lasting";
        self.run(&["EVAL", LASTING_KEYS, "0"]).await
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Leaves its sockets open and silent.
    pub fn freeze(&mut self) {
        self.process.signal(Signal::STOP);
    }

    pub fn thaw(&mut self) {
        self.process.signal(Signal::CONT);
    }

    /// Kills it if it runs, then starts it with the same port, folder and arguments.
    pub async fn restart(&mut self) {
        self.kill();
        self.process = launch(&mut self.command, self.port).await;
    }
}

async fn launch(command: &mut Command, port: u16) -> Process {
    let mut process = Process::spawn(command);
    process
        .wait_until(async |_| TcpStream::connect(("127.0.0.1", port)).await.is_ok())
        .await;
    process
}
