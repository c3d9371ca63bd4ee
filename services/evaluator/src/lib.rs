//! The evaluator: the service that decides, and the only one that appends to the ledger.
//!
//! Request threads authenticate, prepare, and take turns to decide. One writer thread commits what they decided.

mod admission;
mod batch;
mod calls;
mod clock;
mod desk;
mod facts;
mod lead;
mod metrics;
mod retention;
mod service;
mod writer;

use std::sync::Arc;

use access::Access;
use gate::Command;
use proto::Record;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

pub use facts::{Source, Sources};
pub use lead::{Error, Opening, new_token};

use admission::Admission;
use desk::Desk;
use metrics::Metrics;

/// A request larger than this is prepared off the threads that serve requests.
const LARGE: usize = 32 * 1024;

/// A handle on the evaluator. It is cheap to clone.
#[derive(Clone)]
pub struct Evaluator(Arc<Shared>);

struct Shared {
    access: Arc<Access>,
    desk: Desk,
    admission: Admission,
    /// A large request takes many times its size to prepare, so no more are prepared at once than there are cores.
    large: Arc<Semaphore>,
    sources: Sources,
    metrics: Metrics,
    /// Set once the store has failed, which only a restart mends.
    failure: watch::Sender<Option<String>>,
    shutdown: CancellationToken,
}

impl Evaluator {
    /// It answers nothing until it leads. `shutdown` ends its open streams.
    pub fn new(access: Arc<Access>, sources: Sources, shutdown: CancellationToken) -> Self {
        Self(Arc::new(Shared {
            access,
            desk: Desk::new(),
            admission: Admission::new(),
            large: Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from))),
            sources,
            metrics: Metrics::default(),
            failure: watch::Sender::new(None),
            shutdown,
        }))
    }

    pub fn is_leading(&self) -> bool {
        self.0.desk.is_open()
    }

    /// Why it will give no more answers, once that is so.
    pub fn failure(&self) -> watch::Receiver<Option<String>> {
        self.0.failure.subscribe()
    }

    /// Answers what is decided, ends the writer in good order, and returns when that is done.
    pub async fn stop(&self) {
        let _ = self.0.desk.stop().await;
    }

    /// Carries out a command of the gate's own process.
    pub async fn command(&self, command: Command) -> Result<Option<Record>, Status> {
        self.0.desk.committed(self.0.desk.decide(batch::own(command)).await?).await
    }

    async fn sized<T: Send + 'static>(
        &self,
        size: usize,
        work: impl FnOnce() -> Result<T, Status> + Send + 'static,
    ) -> Result<T, Status> {
        if size <= LARGE {
            return work();
        }
        let large = self.0.large.clone();
        apart(async move {
            let turn = large.acquire_owned().await;
            access::off_thread(move || (work(), turn).0).await
        })
        .await?
    }
}

/// For work that takes a turn which others wait for. A stream whose answers are not read is not polled, and would keep it.
async fn apart<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T, Status> {
    let done = AbortOnDropHandle::new(tokio::spawn(work)).await;
    done.map_err(|error| Status::internal(format!("the work was cut short: {error}")))
}

fn unexpected() -> Status {
    Status::internal("the gate answered with an entry of another kind")
}
