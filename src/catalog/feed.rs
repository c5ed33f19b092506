//! Keeps this instance's rules current: notifications for speed, and a poll for certainty.

use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::PgListener;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::sql::promptly;
use super::{Catalog, Error};

const CHANNEL: &str = "ratelimitd_rules";
const POLL: Duration = Duration::from_secs(1);
/// A listener on a dead connection looks just like one with no news.
const LISTENER_CHECK: Duration = Duration::from_secs(5);
const FAILURES_WORTH_A_WARNING: u32 = 3;

impl Catalog {
    /// Runs until it is dropped.
    pub async fn keep_current(self: Arc<Self>) {
        let changed = Notify::new();
        let refreshing = async {
            loop {
                _ = timeout(POLL, changed.notified()).await;
                // The database logs its own outages.
                _ = self.refresh().await;
            }
        };
        let listening = async {
            let mut failures = 0_u32;
            while self.database.is_postgres() {
                if let Err(cause) = self.listen(&changed, &mut failures).await {
                    // The poll finds out whether the whole database is gone, and then logs that.
                    changed.notify_one();
                    failures = match self.health().fault {
                        Some(_) => 0,
                        None => failures.saturating_add(1),
                    };
                    if failures == FAILURES_WORTH_A_WARNING {
                        tracing::warn!(%cause, "rule notifications are interrupted; polling each second meanwhile");
                    }
                }
                sleep(POLL / 4).await;
            }
        };
        tokio::join!(refreshing, listening, self.keep_saved());
    }

    async fn listen(&self, changed: &Notify, failures: &mut u32) -> Result<(), Error> {
        let mut listener = promptly(PgListener::connect(self.database.url().as_str())).await?;
        listener.eager_reconnect(false);
        promptly(listener.listen(CHANNEL)).await?;
        *failures = 0;
        // For whatever changed while nobody listened.
        changed.notify_one();
        loop {
            match timeout(LISTENER_CHECK, listener.try_recv()).await {
                Ok(Ok(Some(_))) => changed.notify_one(),
                Ok(lost) => return Ok(lost.map(drop)?),
                Err(_) => _ = promptly(sqlx::Executor::execute(&mut listener, "SELECT 1")).await?,
            }
        }
    }
}
