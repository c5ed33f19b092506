//! Load for Envoy's rate-limit protocol. Unlike h2load, it varies the user and reads each answer.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::ensure;
use bytes::{BufMut, Bytes};
use futures_util::future::try_join_all;
use h2::client::SendRequest;
use http::{Request, Uri};
use prost::Message;
use tokio::net::TcpStream;

const METHOD: &str = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";
/// A compression flag and a 32-bit length precede each gRPC message.
const FRAME_HEADER: usize = 5;
const CODE_OK: i32 = 1;

#[derive(clap::Args)]
pub struct Load {
    #[arg(long)]
    target: SocketAddr,
    /// Envoy keeps one for each worker thread.
    #[arg(long, default_value_t = 4)]
    connections: usize,
    /// Calls in flight, over all connections.
    #[arg(long)]
    streams: usize,
    #[arg(long)]
    users: usize,
    #[arg(long)]
    seconds: u64,
}

struct Call {
    latency: Duration,
    allowed: bool,
}

impl Load {
    pub async fn run(self) -> anyhow::Result<()> {
        let uri: Uri = format!("http://{}{METHOD}", self.target).parse()?;
        let frames: Vec<Bytes> = (0..self.users).map(request_frame).collect();
        let connections = try_join_all((0..self.connections).map(|_| connect(self.target))).await?;

        let start = Instant::now();
        let deadline = start + Duration::from_secs(self.seconds);
        let callers = (0..self.streams).map(|stream| {
            let connection = connections[stream % connections.len()].clone();
            let share = frames
                .iter()
                .skip(stream)
                .step_by(self.streams)
                .cloned()
                .collect();
            tokio::spawn(call_until(deadline, connection, uri.clone(), share))
        });
        let mut calls = Vec::new();
        for caller in try_join_all(callers).await? {
            calls.extend(caller?);
        }
        let seconds = start.elapsed().as_secs_f64();

        ensure!(!calls.is_empty(), "no call was answered");
        calls.sort_unstable_by_key(|call| call.latency);
        let percentile = |rank: usize| calls[(calls.len() - 1) * rank / 100].latency.as_micros();
        let summary = serde_json::json!({
            "requests": calls.len(),
            "seconds": seconds,
            "refused": calls.iter().filter(|call| !call.allowed).count(),
            "p50_us": percentile(50),
            "p99_us": percentile(99),
            "max_us": percentile(100),
        });
        println!("{summary}");
        Ok(())
    }
}

async fn connect(target: SocketAddr) -> anyhow::Result<SendRequest<Bytes>> {
    let stream = TcpStream::connect(target).await?;
    stream.set_nodelay(true)?;
    let (sender, connection) = h2::client::handshake(stream).await?;
    tokio::spawn(connection);
    Ok(sender)
}

async fn call_until(
    deadline: Instant,
    mut connection: SendRequest<Bytes>,
    uri: Uri,
    frames: Vec<Bytes>,
) -> anyhow::Result<Vec<Call>> {
    let mut calls = Vec::new();
    for frame in frames.iter().cycle() {
        let sent = Instant::now();
        if sent >= deadline {
            break;
        }
        let request = Request::post(uri.clone())
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(())?;
        connection = connection.ready().await?;
        let (response, mut upload) = connection.send_request(request, false)?;
        upload.send_data(frame.clone(), true)?;

        let mut download = response.await?.into_body();
        let mut reply = Vec::new();
        while let Some(chunk) = download.data().await {
            let chunk = chunk?;
            download.flow_control().release_capacity(chunk.len())?;
            reply.extend_from_slice(&chunk);
        }
        download.trailers().await?;
        calls.push(Call {
            latency: sent.elapsed(),
            allowed: allowed_by_a_rule(&reply),
        });
    }
    Ok(calls)
}

fn request_frame(user: usize) -> Bytes {
    let entry = Entry {
        key: "user_id".into(),
        value: format!("user-{user}"),
    };
    let descriptors = vec![Descriptor {
        entries: vec![entry],
    }];
    let message = RateLimitRequest {
        domain: "bench".into(),
        descriptors,
    }
    .encode_to_vec();
    let mut frame = vec![0];
    frame.put_u32(message.len() as u32);
    frame.extend(message);
    frame.into()
}

/// An answer with nothing remaining would mean that no rule applied, and the run measured less work.
fn allowed_by_a_rule(reply: &[u8]) -> bool {
    let response = reply.get(FRAME_HEADER..).map(RateLimitResponse::decode);
    response.and_then(Result::ok).is_some_and(|response| {
        response.overall_code == CODE_OK
            && response
                .statuses
                .iter()
                .any(|status| status.limit_remaining > 0)
    })
}

// Only the fields of Envoy's messages that are used here.

#[derive(Message)]
struct RateLimitRequest {
    #[prost(string, tag = "1")]
    domain: String,
    #[prost(message, repeated, tag = "2")]
    descriptors: Vec<Descriptor>,
}

#[derive(Message)]
struct Descriptor {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<Entry>,
}

#[derive(Message)]
struct Entry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RateLimitResponse {
    #[prost(int32, tag = "1")]
    overall_code: i32,
    #[prost(message, repeated, tag = "2")]
    statuses: Vec<DescriptorStatus>,
}

#[derive(Message)]
struct DescriptorStatus {
    #[prost(uint32, tag = "3")]
    limit_remaining: u32,
}
