//! Requests written byte for byte, since an HTTP library would tidy them up or refuse them.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};

use crate::support::Reply;

#[derive(Clone)]
pub struct RawRequest {
    source: Ipv4Addr,
    head: Vec<u8>,
    body: Vec<u8>,
}

impl RawRequest {
    /// `line` is a method and a target: `GET /orders`.
    pub fn new(line: impl AsRef<[u8]>) -> Self {
        let rest = b" HTTP/1.1\r\nHost: shop.test\r\nConnection: close\r\n";
        Self {
            source: Ipv4Addr::LOCALHOST,
            head: [line.as_ref(), rest].concat(),
            body: Vec::new(),
        }
    }

    /// Sends it from 127.0.0.`host`, to be another client.
    pub fn sent_from(mut self, host: u8) -> Self {
        self.source = Ipv4Addr::new(127, 0, 0, host);
        self
    }

    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let line = [name.as_bytes(), b": ", value.as_ref(), b"\r\n"];
        self.head.extend(line.concat());
        self
    }

    pub fn body(mut self, body: &str) -> Self {
        self.body = body.into();
        self.header("Content-Length", body.len().to_string())
    }

    pub fn chunked_body(mut self, body: &str) -> Self {
        self.body = format!("{:x}\r\n{body}\r\n0\r\n\r\n", body.len()).into();
        self.header("Transfer-Encoding", "chunked")
    }

    pub async fn send(&self, to: SocketAddr) -> Reply {
        self.try_send(to).await.expect("an answer")
    }

    /// `None` if the server cannot be reached, or hangs up without an answer.
    pub async fn try_send(&self, to: SocketAddr) -> Option<Reply> {
        let reply = read_reply(BufReader::new(self.write(to).await?));
        let patience = Duration::from_secs(30);
        tokio::time::timeout(patience, reply).await.unwrap()
    }

    pub async fn send_and_hang_up(&self, to: SocketAddr) {
        self.write(to).await.expect("a connection");
    }

    async fn write(&self, to: SocketAddr) -> Option<TcpStream> {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((self.source, 0).into()).unwrap();
        let mut stream = socket.connect(to).await.ok()?;
        // A server may answer and hang up before it has read everything.
        let bytes = [&self.head[..], b"\r\n", &self.body].concat();
        let _ = stream.write_all(&bytes).await;
        Some(stream)
    }
}

impl std::fmt::Debug for RawRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let head = self.head.escape_ascii().to_string();
        write!(f, "{head:.300} ({} bytes)", self.head.len())
    }
}

async fn read_reply(mut stream: impl AsyncBufReadExt + Unpin) -> Option<Reply> {
    let (status, headers) = loop {
        let head = read_head(&mut stream).await?;
        if head.0 != 100 {
            break head;
        }
    };
    let length = headers.get("content-length");
    let length = length.map_or(u64::MAX, |value| value.to_str().unwrap().parse().unwrap());
    let mut text = String::new();
    let _ = stream.take(length).read_to_string(&mut text).await;
    let json = serde_json::from_str(&text).unwrap_or_default();
    Some(Reply {
        status,
        headers,
        text,
        json,
    })
}

async fn read_head(stream: impl AsyncBufReadExt + Unpin) -> Option<(u16, HeaderMap)> {
    let mut lines = stream.lines();
    let status = lines
        .next_line()
        .await
        .ok()??
        .split(' ')
        .nth(1)?
        .parse()
        .ok()?;
    let mut headers = HeaderMap::new();
    while let Some((name, value)) = lines.next_line().await.ok()??.split_once(':') {
        let value = HeaderValue::from_str(value.trim()).unwrap();
        headers.append(name.parse::<HeaderName>().unwrap(), value);
    }
    Some((status, headers))
}
