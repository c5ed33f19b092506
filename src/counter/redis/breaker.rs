//! Whether a node can be used. While it cannot, checks are answered at once without it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::link::Fault;

#[derive(Default)]
pub struct Breaker {
    is_open: AtomicBool,
    fault: Mutex<Option<Fault>>,
}

impl Breaker {
    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    pub fn fault(&self) -> Option<Fault> {
        self.fault.lock().clone()
    }

    /// Stops checks from waiting for a connection that is slow to come.
    pub fn open_quietly(&self) {
        self.is_open.store(true, Relaxed);
    }

    /// An outage is logged once, and again only if Redis starts to give a new reason.
    pub fn open(&self, node: impl std::fmt::Display, cause: Fault) {
        self.open_quietly();
        let mut known = self.fault.lock();
        let is_news = |known: &Fault| cause.code().is_some() && cause.code() != known.code();
        if known.as_ref().is_none_or(is_news) {
            tracing::error!(%node, %cause, "Redis is unavailable; checks follow each rule's on_failure");
            *known = Some(cause);
        }
    }

    pub fn close(&self, node: impl std::fmt::Display) {
        if self.fault.lock().take().is_some() {
            tracing::info!(%node, "Redis is available again");
        }
        self.is_open.store(false, Relaxed);
    }
}
