//! The audit service: searches, replays and proves the ledger. It appends nothing itself.

mod blocks;
pub mod bundle;
mod candidate;
pub mod checkpoint;
mod erasure;
mod explain;
pub mod incident;
mod index;
mod pipeline;
pub mod replay;
mod report;
mod search;
mod service;
mod tree;
mod values;
pub mod verify;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use access::{Access, failed, off_thread};
use api::Client;
use proto::Checkpoint;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tonic::Status;

pub use checkpoint::Signer;

use candidate::Candidate;
use index::Index;
use tree::Tree;

/// While the gate is busy, the index may fall this far behind before it takes time from calls.
const MAX_INDEX_LAG: u64 = 200_000;
const UPKEEP: Duration = Duration::from_millis(500);
/// The gate is busy if it adds more entries than this between two rounds of upkeep.
const BUSY: u64 = 500;

/// A handle on the service. It is cheap to clone.
#[derive(Clone)]
pub struct Audit(Arc<Shared>);

struct Shared {
    access: Arc<Access>,
    evaluator: Client,
    signer: Signer,
    index: Index,
    candidate: Candidate,
    /// Each replay takes two threads and a temporary copy of the state, so few run at a time.
    replays: Arc<Semaphore>,
    shutdown: CancellationToken,
}

impl Audit {
    /// Keeps its index and its candidate in `folder`. `evaluator` must carry no token of its own.
    pub fn open(
        access: Arc<Access>,
        evaluator: Client,
        signer: Signer,
        folder: &Path,
        shutdown: CancellationToken,
    ) -> Result<Self, store::Error> {
        let (index, candidate) = (Index::open(&folder.join("index"), &access.store)?, Candidate::new(folder));
        Ok(Self(Arc::new(Shared {
            access,
            evaluator,
            signer,
            index,
            candidate,
            replays: Arc::new(Semaphore::new(2)),
            shutdown,
        })))
    }

    /// Signs the entries that are synced by now.
    pub async fn checkpoint(&self) -> Result<Checkpoint, Status> {
        self.with_tree(|this, tree, size| Ok(this.signer.checkpoint(size, tree.root(size).map_err(failed)?))).await
    }

    /// Keeps the index and the candidate near the head, until it is dropped. Requests do not rely on it:
    /// each first catches up by itself, or reads what the index lacks.
    pub async fn keep_up(self) {
        let (mut head, mut done) = (self.0.access.store.watch_head(), None);
        loop {
            let before = *head.borrow_and_update();
            tokio::time::sleep(UPKEEP).await;
            let (now, this) = (*head.borrow(), self.0.clone());
            let is_quiet = now - before <= BUSY;
            let is_due = is_quiet || now - this.index.reached().min(now) > MAX_INDEX_LAG;
            let upkeep = move || {
                let go_on = || !this.shutdown.is_cancelled();
                let store = &this.access.store;
                this.index.catch_up(store, || is_due && go_on()).map_err(failed)?;
                let stays_quiet = || is_quiet && store.head().seq - now <= BUSY && go_on();
                this.index.values.catch_up(store, stays_quiet).map_err(failed)?;
                this.candidate.catch_up(&this.access, go_on).map(drop)
            };
            if let Err(status) = off_thread(upkeep).await {
                tracing::warn!(problem = status.message(), "the index or the candidate is held up");
            }
            if done.replace(now) == Some(now) && head.wait_for(|head| *head != now).await.is_err() {
                return;
            }
        }
    }

    /// Sees that what was erased leaves this node's files, also after a crash. Runs until it is dropped.
    pub async fn keep_purged(self) {
        let mut erasures = self.0.access.store.watch_erasures();
        loop {
            // A failure is logged, and the next erasure or start tries again.
            let _ = self.purge().await;
            if erasures.changed().await.is_err() {
                return;
            }
        }
    }

    async fn purge(&self) -> Result<(), Status> {
        let this = self.0.clone();
        let purge = move || this.access.store.purge().and_then(|()| this.index.values.purge(&this.access.store));
        off_thread(move || purge().map_err(failed)).await
    }

    /// `work` also gets the present size.
    async fn with_tree<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared, &Tree<'_>, u64) -> Result<T, Status> + Send + 'static,
    ) -> Result<T, Status> {
        let this = self.0.clone();
        off_thread(move || {
            let (store, size) = (&this.access.store, this.access.store.head().seq);
            this.index.catch_up(store, || true).map_err(failed)?;
            work(&this, &Tree::new(store, &this.index), size)
        })
        .await
    }
}
