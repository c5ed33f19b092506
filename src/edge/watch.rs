//! What a connection is up to, noted as it happens and looked at twice a second. This costs a
//! request less than a timer, and tells slow headers from an idle connection, which hyper's one
//! timeout cannot.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

#[derive(Default)]
pub struct Activity {
    started: AtomicU64,
    finished: AtomicU64,
    /// Bytes have come while no request was open.
    has_partial_head: AtomicBool,
    is_http2: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Idle,
    ReadingHead,
    Answering,
}

impl Activity {
    pub fn request_started(&self) {
        self.started.fetch_add(1, Relaxed);
        self.has_partial_head.store(false, Relaxed);
    }

    pub fn request_finished(&self) {
        self.finished.fetch_add(1, Relaxed);
    }

    pub fn is_http2(&self) -> bool {
        self.is_http2.load(Relaxed)
    }

    fn is_answering(&self) -> bool {
        self.started.load(Relaxed) != self.finished.load(Relaxed)
    }

    /// Equal twice in a row means that nothing happened in between.
    pub fn state(&self) -> (Phase, u64) {
        // HTTP/2 sends frames between requests too.
        let phase = match (
            self.is_answering(),
            self.has_partial_head.load(Relaxed) && !self.is_http2(),
        ) {
            (true, _) => Phase::Answering,
            (false, true) => Phase::ReadingHead,
            (false, false) => Phase::Idle,
        };
        (phase, self.started.load(Relaxed))
    }
}

pub struct Watched {
    pub stream: TcpStream,
    pub activity: Arc<Activity>,
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buf: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        let polled = Pin::new(&mut self.stream).poll_read(cx, buf);
        let (read, activity) = (&buf.filled()[before..], &self.activity);
        if !read.is_empty() && !activity.is_answering() {
            activity.has_partial_head.store(true, Relaxed);
            if read.starts_with(HTTP2_PREFACE) {
                activity.is_http2.store(true, Relaxed);
            }
        }
        polled
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
