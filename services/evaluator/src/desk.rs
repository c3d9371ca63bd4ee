//! Where requests are decided: one at a time, each on the thread that brought it, into the batch that is open.
//!
//! So a call never leaves the core that prepared it. Its answer is held back until the writer has committed the batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use gate::{Refusal, Request};
use parking_lot::{Condvar, Mutex, MutexGuard};
use proto::{Record, Role};
use tokio::sync::oneshot;
use tonic::Status;

use crate::batch::{Batch, Commit, Sealed, Setback};

/// How long a thread that serves requests waits for the desk. After that another thread waits in its place.
const BRIEF: Duration = Duration::from_micros(200);
/// Agents' requests wait for the next batch once the open one is this large. People's never do.
const MAX_BATCH_BYTES: usize = 4 << 20;

pub struct Desk {
    /// Or why this node decides nothing.
    open: Mutex<Result<Open, String>>,
    /// Wakes the writer.
    work: Condvar,
    is_open: AtomicBool,
}

struct Open {
    batch: Batch,
    /// Whoever waits for the writer to end.
    stops: Vec<oneshot::Sender<()>>,
}

/// An answer that may be given once its batch is on disk. A refusal waits too, since it may rest on that batch.
pub struct Pending {
    answer: Result<Option<Record>, Refusal>,
    commit: Commit,
}

#[expect(clippy::large_enum_variant, reason = "nearly every request is decided at once, which a box would slow")]
enum Turn {
    Decided(Pending),
    Later(Box<Request>, Commit),
}

impl Desk {
    pub fn new() -> Self {
        Self {
            open: Mutex::new(Err("this node does not lead".to_owned())),
            work: Condvar::new(),
            is_open: false.into(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Ordering::Acquire)
    }

    pub fn open(&self, batch: Batch) {
        *self.open.lock() = Ok(Open { batch, stops: Vec::new() });
        self.is_open.store(true, Ordering::Release);
    }

    /// Drops all that is not committed. Gives whoever asked for a stop.
    pub fn close(&self, cause: &str) -> Vec<oneshot::Sender<()>> {
        let open = std::mem::replace(&mut *self.open.lock(), Err(cause.to_owned()));
        self.is_open.store(false, Ordering::Release);
        let Ok(Open { batch, stops }) = open else { return Vec::new() };
        batch.abandon(cause);
        stops
    }

    /// The receiver is closed once the writer has committed what was decided, and has ended.
    pub fn stop(&self) -> oneshot::Receiver<()> {
        let (stop, stopped) = oneshot::channel();
        if let Ok(open) = &mut *self.open.lock() {
            open.stops.push(stop);
        }
        self.work.notify_one();
        stopped
    }

    /// Once a request is decided it is committed, even if whoever waits for it goes away.
    pub async fn decide(self: &Arc<Self>, mut request: Request) -> Result<Pending, Status> {
        loop {
            let attempt = match self.open.try_lock_for(BRIEF) {
                Some(open) => Ok(self.take(open, request)?),
                None => Err(Box::new(request)),
            };
            let turn = match attempt {
                Ok(turn) => turn,
                Err(request) => {
                    let this = self.clone();
                    Box::pin(access::off_thread(move || this.take(this.open.lock(), *request))).await?
                }
            };
            match turn {
                Turn::Decided(pending) => return Ok(pending),
                Turn::Later(waiting, commit) => request = commit.done().await.map(|()| *waiting)?,
            }
        }
    }

    fn take(&self, mut open: MutexGuard<'_, Result<Open, String>>, request: Request) -> Result<Turn, Status> {
        let Open { batch, stops } = open.as_mut().map_err(|cause| Status::unavailable(&*cause))?;
        if !stops.is_empty() {
            return Err(Status::unavailable("this node is ceasing to lead"));
        }
        let (was_awaited, commit) = (batch.is_awaited(), batch.commit());
        if batch.bytes() >= MAX_BATCH_BYTES && request.principal.as_ref().is_some_and(|it| it.role() == Role::Agent) {
            return Ok(Turn::Later(Box::new(request), commit));
        }
        if !was_awaited {
            // It cannot begin before the lock is free.
            self.work.notify_one();
        }
        Ok(Turn::Decided(Pending { answer: batch.decide(request), commit }))
    }

    /// Waits until there is something to commit, or for `patience`. Also says whether that is the last batch.
    pub fn next(&self, patience: Duration) -> Result<(Sealed, bool), Setback> {
        let mut open = self.open.lock();
        let idle = open.iter().find(|open| !open.batch.is_awaited() && open.stops.is_empty());
        if let Some(wait) = idle.map(|open| open.batch.until_deadline().min(patience)) {
            self.work.wait_for(&mut open, wait);
        }
        let Open { batch, stops } = open.as_mut().map_err(|_| Setback::Interrupted)?;
        Ok((batch.seal()?, !stops.is_empty()))
    }
}

impl Pending {
    pub async fn answer(self) -> Result<Option<Record>, Status> {
        self.commit.done().await?;
        self.answer.map_err(access::refused)
    }
}
