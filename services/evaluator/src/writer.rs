//! The one writer: it takes the batch from the desk, commits it with one sync, and only then lets its answers go.
//!
//! There is no linger timer. Whatever is decided during one sync is the next batch.

use std::sync::Arc;
use std::time::Duration;

use access::Access;
use feed::Publisher;

use crate::batch::{Sealed, Setback};
use crate::desk::Desk;

pub struct Writer {
    pub access: Arc<Access>,
    /// In a cluster, a batch commits here first.
    pub feed: Option<Publisher>,
}

impl Writer {
    /// Runs until the desk is told to stop, or there is a setback.
    pub fn run(mut self, desk: &Desk) -> Result<(), Setback> {
        let patience = if self.feed.is_some() { feed::BEAT } else { Duration::from_secs(60) };
        let mut wait = Duration::ZERO;
        loop {
            let (sealed, is_last) = desk.next(wait)?;
            wait = sealed.until_deadline.min(patience);
            self.commit(sealed)?;
            if is_last {
                return Ok(());
            }
        }
    }

    pub fn commit(&mut self, Sealed { writes, copies, events, policy, outcome, .. }: Sealed) -> Result<(), Setback> {
        let commit = || {
            if let Some(feed) = self.feed.as_mut().filter(|feed| !events.is_empty() || feed.is_beat_due()) {
                feed.commit(copies, writes.head()).map_err(Setback::Stream)?;
            }
            writes.commit()?;
            self.access.set_policy(&policy);
            if let Some(feed) = self.feed.as_ref().filter(|_| !events.is_empty()) {
                feed.committed(events);
            }
            Ok(())
        };
        let committed: Result<(), Setback> = commit();
        outcome.send_replace(Some(committed.as_ref().map_err(Setback::to_string).copied()));
        committed
    }
}
