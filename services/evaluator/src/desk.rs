//! Where requests are decided: one at a time, each on the thread that brought it, into the batch that is open.
//!
//! So a call never leaves the core that prepared it. Its answer is held back until the writer has committed the batch.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use gate::Request;
use parking_lot::{Condvar, Mutex};
use proto::{Record, Role};
use tokio::sync::oneshot;
use tonic::Status;

use crate::batch::{Batch, Commit, Sealed, Setback};

/// Agents' requests wait for the next batch once the open one is this large. People's never do.
const MAX_BATCH_BYTES: usize = 4 << 20;

pub struct Desk {
    /// Or why this node decides nothing.
    open: Mutex<Result<Open, String>>,
    /// Whether someone has rung since the writer last came.
    is_rung: Mutex<bool>,
    bell: Condvar,
    is_open: AtomicBool,
}

struct Open {
    batch: Batch,
    /// Whoever waits for the writer to end.
    stops: Vec<oneshot::Sender<()>>,
}

/// An answer, and the commit that it must wait for. A refusal waits too, since it may rest on that batch.
pub type Decided = (Result<Option<Record>, Status>, Commit);

impl Desk {
    pub fn new() -> Self {
        Self {
            open: Mutex::new(Err("this node does not lead".to_owned())),
            is_rung: Mutex::new(false),
            bell: Condvar::new(),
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
        self.ring();
        stopped
    }

    /// Once a request is decided it goes with the next commit. Whoever waits for that must [`Self::ring`].
    pub async fn decide(&self, request: Request) -> Result<Decided, Status> {
        let is_agents = request.principal.as_ref().is_some_and(|sender| sender.role() == Role::Agent);
        loop {
            let mut commit = match &mut *self.open.lock() {
                Err(cause) => return Err(Status::unavailable(&*cause)),
                Ok(open) if !open.stops.is_empty() => return Err(Status::unavailable("this node is ceasing to lead")),
                Ok(Open { batch, .. }) if is_agents && batch.bytes() >= MAX_BATCH_BYTES => batch.commit(),
                Ok(Open { batch, .. }) => return Ok((batch.decide(request).map_err(access::refused), batch.commit())),
            };
            self.wait_for(&mut commit).await;
            commit.result()?;
        }
    }

    pub async fn committed(&self, (answer, mut commit): Decided) -> Result<Option<Record>, Status> {
        self.wait_for(&mut commit).await;
        commit.result().and(answer)
    }

    /// Rings, and waits until the commit has succeeded or failed.
    pub async fn wait_for(&self, commit: &mut Commit) {
        self.ring();
        commit.done().await;
    }

    /// Has the writer commit what is decided.
    pub fn ring(&self) {
        if !std::mem::replace(&mut *self.is_rung.lock(), true) {
            self.bell.notify_one();
        }
    }

    /// Seals the batch once someone rings, or after `wait`. Also says whether it is the last.
    pub fn next(&self, wait: Duration) -> Result<(Sealed, bool), Setback> {
        let mut is_rung = self.is_rung.lock();
        self.bell.wait_while_for(&mut is_rung, |is_rung| !*is_rung, wait);
        *is_rung = false;
        drop(is_rung);
        let mut open = self.open.lock();
        let Open { batch, stops } = open.as_mut().map_err(|_| Setback::Interrupted)?;
        Ok((batch.seal()?, !stops.is_empty()))
    }
}
