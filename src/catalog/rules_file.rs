//! Applies the rules file at start, and whenever it changes.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Catalog, Error};
use crate::rule::{self, Source};

/// Polling sees renames, symlink swaps and network volumes alike.
const POLL: Duration = Duration::from_millis(200);
/// A file must rest for a second before it is read: the first half of one can be valid.
const POLLS_AT_REST: u32 = 5;

pub struct RulesFile {
    pub path: PathBuf,
    catalog: Arc<Catalog>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The version that was applied or refused; `None` while it has to be tried again.
    handled: Option<Stamp>,
    error: Option<String>,
}

/// Tells versions of the file apart; `None` while there is no file.
type Stamp = Option<[i64; 6]>;

impl RulesFile {
    /// A bad file stops the start, unless an earlier one left rules to go on with.
    pub async fn open(path: PathBuf, catalog: Arc<Catalog>) -> anyhow::Result<Arc<Self>> {
        let has_last_good = catalog
            .rules()
            .entries
            .iter()
            .any(|entry| entry.source == Source::File);
        let file = Self {
            path,
            catalog,
            state: Mutex::default(),
        };
        match file.apply(file.stamp()).await {
            Err(cause) if !has_last_good => {
                anyhow::bail!("rules file {}: {cause}", file.path.display())
            }
            outcome => file.report(outcome),
        }
        Ok(Arc::new(file))
    }

    /// Why the file's current version is not in force.
    pub fn error(&self) -> Option<String> {
        self.state.lock().error.clone()
    }

    /// Runs until it is dropped.
    pub async fn watch(self: Arc<Self>) {
        let (mut last, mut at_rest) = (self.stamp(), 0u32);
        loop {
            tokio::time::sleep(POLL).await;
            let stamp = self.stamp();
            at_rest = if std::mem::replace(&mut last, stamp) == stamp {
                at_rest + 1
            } else {
                0
            };
            if at_rest >= POLLS_AT_REST && self.state.lock().handled != Some(stamp) {
                at_rest = 0;
                self.report(self.apply(stamp).await);
            }
            at_rest = at_rest.min(POLLS_AT_REST);
        }
    }

    fn stamp(&self) -> Stamp {
        let file = std::fs::metadata(&self.path).ok()?;
        Some([
            file.ino() as i64,
            file.size() as i64,
            file.mtime(),
            file.mtime_nsec(),
            file.ctime(),
            file.ctime_nsec(),
        ])
    }

    async fn apply(&self, stamp: Stamp) -> Result<(), String> {
        let path = self.path.clone();
        let reading = tokio::task::spawn_blocking(move || {
            let text = crate::files::read_text(&path).map_err(|error| error.to_string())?;
            rule::file::parse(&text).map_err(|invalid| invalid.to_string())
        });
        let specs = reading.await.map_err(|error| error.to_string())?;
        if self.stamp() != stamp {
            return Ok(());
        }
        self.state.lock().handled = Some(stamp);
        let specs = specs?;
        match self
            .catalog
            .edit("rules file", |draft| draft.apply(specs, Source::File, true))
            .await
        {
            Ok(_) => {}
            Err(Error::Unavailable(_)) => self.state.lock().handled = None,
            Err(refused) => return Err(refused.to_string()),
        }
        Ok(())
    }

    fn report(&self, outcome: Result<(), String>) {
        let (file, mut state) = (self.path.display(), self.state.lock());
        match &outcome {
            Err(cause) => {
                tracing::error!(%file, cause, "the rules file is refused; the last good rules hold")
            }
            Ok(()) if state.error.is_some() => {
                tracing::info!(%file, "the rules file is valid again")
            }
            Ok(()) => {}
        }
        state.error = outcome.err();
    }
}
