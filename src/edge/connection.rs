//! One connection, from its first byte to its end.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hyper::header::{CONNECTION, HeaderValue};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

use super::watch::{Activity, Phase, Watched};
use super::{Edge, Handler};

const TICK: Duration = Duration::from_millis(500);

/// Each request clones this one handle, which no other connection contends for.
struct Conversation<H> {
    edge: Arc<Edge<H>>,
    activity: Arc<Activity>,
    peer: SocketAddr,
}

/// Notes the end of a request, also of one that its client abandons.
struct OpenRequest<H>(Arc<Conversation<H>>);

impl<H> Drop for OpenRequest<H> {
    fn drop(&mut self) {
        self.0.activity.request_finished();
    }
}

impl<H: Handler> Edge<H> {
    pub(super) async fn converse(self: Arc<Self>, stream: TcpStream, peer: SocketAddr) {
        _ = stream.set_nodelay(true);
        let activity = Arc::<Activity>::default();
        let conversation = Arc::new(Conversation {
            edge: self.clone(),
            activity: activity.clone(),
            peer,
        });
        let service = service_fn(move |request| {
            conversation.activity.request_started();
            let open = OpenRequest(conversation.clone());
            async move {
                let Conversation {
                    edge,
                    activity,
                    peer,
                } = &*open.0;
                let mut response = edge.handler.handle(request, *peer).await;
                // Telling the client beats closing: its next request may be on its way already.
                if edge.is_closing.load(Relaxed) && !activity.is_http2() {
                    response
                        .headers_mut()
                        .insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response)
            }
        });
        let stream = TokioIo::new(Watched {
            stream,
            activity: activity.clone(),
        });
        let mut connection = pin!(self.protocols.serve_connection(stream, service));

        let (mut state, mut since) = (activity.state(), Instant::now());
        let (mut tick, mut was_closing, mut is_ending) = (pin!(sleep(TICK)), false, false);
        loop {
            tokio::select! {
                biased;
                _ = &mut connection => return,
                () = &mut tick => {}
            }
            let now = Instant::now();
            tick.as_mut().reset(now + TICK);
            if std::mem::replace(&mut state, activity.state()) != state {
                since = now;
            }
            // An idle connection gets one whole tick to send what it was about to.
            let must_close = std::mem::replace(&mut was_closing, self.is_closing.load(Relaxed));
            let (phase, unchanged_for) = (state.0, now - since);
            // A gRPC channel may connect long before its first call.
            let is_mute = state.1 == 0 && !activity.is_http2();
            let is_done = match phase {
                Phase::ReadingHead if unchanged_for >= self.limits.header_timeout => return,
                Phase::Idle
                    if (is_ending || is_mute) && unchanged_for >= self.limits.header_timeout =>
                {
                    return;
                }
                _ if self.shutdown.overdue.is_cancelled() => return,
                _ if was_closing && activity.is_http2() => true,
                Phase::Idle => must_close || unchanged_for >= self.limits.idle_timeout,
                Phase::ReadingHead | Phase::Answering => false,
            };
            if is_done && !is_ending {
                (is_ending, since) = (true, now);
                connection.as_mut().graceful_shutdown();
            }
        }
    }
}
