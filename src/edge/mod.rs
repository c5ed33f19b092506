//! Accepting connections and ending them, for HTTP and gRPC alike.

mod connection;
mod watch;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use hyper::Request;
use hyper::body::Incoming;
use hyper_util::rt::TokioExecutor;
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::lanes::Lanes;
use crate::settings::EdgeLimits;

/// Gateways pass on their clients' headers. Refusing many or long ones would let a client choose
/// to have its gateway fail open.
const MAX_HEADERS: usize = 1024;
const MAX_HEAD_BYTES: usize = 2 << 20;

pub trait Handler: Send + Sync + 'static {
    fn handle(
        &self,
        request: Request<Incoming>,
        peer: SocketAddr,
    ) -> impl Future<Output = Response> + Send;
}

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// How the service ends: first `closing`, then, for whoever has not finished, `overdue`.
#[derive(Clone, Default)]
pub struct Shutdown {
    pub closing: CancellationToken,
    pub overdue: CancellationToken,
    pub tasks: TaskTracker,
}

struct Edge<H> {
    handler: H,
    protocols: auto::Builder<TokioExecutor>,
    limits: EdgeLimits,
    lanes: Lanes,
    shutdown: Shutdown,
    /// The same as `shutdown.closing`, without the lock that each request would take.
    is_closing: std::sync::atomic::AtomicBool,
}

pub fn serve(
    listener: TcpListener,
    handler: impl Handler,
    limits: EdgeLimits,
    lanes: &Lanes,
    shutdown: &Shutdown,
) {
    let mut protocols = auto::Builder::new(TokioExecutor::new());
    protocols
        .http1()
        .writev(false)
        .ignore_invalid_headers(true)
        .max_headers(MAX_HEADERS)
        .max_buf_size(MAX_HEAD_BYTES);
    protocols
        .http2()
        .max_concurrent_streams(1024)
        .max_header_list_size(MAX_HEAD_BYTES as u32);
    let edge = Edge {
        handler,
        protocols,
        limits,
        lanes: lanes.clone(),
        shutdown: shutdown.clone(),
        is_closing: false.into(),
    };
    shutdown.tasks.spawn(Arc::new(edge).accept(listener));
}

impl<H: Handler> Edge<H> {
    async fn accept(self: Arc<Self>, listener: TcpListener) -> io::Result<()> {
        let places = Arc::new(Semaphore::new(self.limits.max_connections));
        let accepting = async {
            // At the cap, newcomers wait in the kernel's queue.
            while let Ok(place) = places.clone().acquire_owned().await {
                match listener
                    .accept()
                    .await
                    .and_then(|(stream, peer)| Ok((stream.into_std()?, peer)))
                {
                    Ok((stream, peer)) => self.spawn(stream, peer, Some(place)),
                    Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => {}
                    Err(cause) => {
                        tracing::error!(%cause, "cannot accept a connection");
                        tokio::time::sleep(Duration::from_millis(200)).await;
                    }
                }
            }
        };
        self.shutdown.closing.run_until_cancelled(accepting).await;
        self.is_closing
            .store(true, std::sync::atomic::Ordering::Relaxed);

        // Those in the kernel's queue believe that they were accepted.
        let listener = listener.into_std()?;
        let waiting: Vec<_> = std::iter::from_fn(|| listener.accept().ok())
            .take(4096)
            .collect();
        drop(listener);
        for (stream, peer) in waiting {
            stream.set_nonblocking(true)?;
            self.spawn(stream, peer, None);
        }
        Ok(())
    }

    fn spawn(
        self: &Arc<Self>,
        stream: std::net::TcpStream,
        peer: SocketAddr,
        place: Option<OwnedSemaphorePermit>,
    ) {
        let (edge, lane) = (self.clone(), self.lanes.least_loaded());
        let held = (place, lane.clone());
        let conversation = async move {
            match TcpStream::from_std(stream) {
                Ok(stream) => edge.converse(stream, peer).await,
                Err(cause) => tracing::error!(%cause, "cannot serve a connection"),
            }
            drop(held);
        };
        self.shutdown.tasks.spawn_on(conversation, &lane);
    }
}
