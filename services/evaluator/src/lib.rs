//! The evaluator: the service that decides, and the only one that appends to the ledger.
//!
//! Request threads authenticate and prepare. One writer thread decides, commits a batch, and answers.

mod admission;
mod clock;
mod facts;
mod lead;
mod metrics;
mod retention;
mod service;
mod writer;

use std::sync::{Arc, mpsc};

use access::Access;
use gate::{Command, Principal, Request};
use parking_lot::RwLock;
use proto::Record;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio_util::sync::CancellationToken;
use tonic::Status;

pub use facts::{Source, Sources};
pub use lead::{Error, Opening, new_token};

use admission::{Admission, Permit};
use metrics::Metrics;
use writer::{Job, Message};

/// A handle on the evaluator. It is cheap to clone.
#[derive(Clone)]
pub struct Evaluator(Arc<Shared>);

struct Shared {
    access: Arc<Access>,
    /// The way to the writer, or why there is none.
    queue: RwLock<Result<mpsc::Sender<Message>, String>>,
    admission: Admission,
    /// A large request takes many times its size to prepare, so no more are prepared at once than there are cores.
    large: Arc<Semaphore>,
    sources: Sources,
    metrics: Metrics,
    /// Set once the store has failed, which only a restart mends.
    failure: watch::Sender<Option<String>>,
    shutdown: CancellationToken,
}

/// An answer that the writer will give once it is on disk.
struct Pending(oneshot::Receiver<Result<Option<Record>, Status>>);

impl Evaluator {
    /// It answers nothing until it leads. `shutdown` ends its open streams.
    pub fn new(access: Arc<Access>, sources: Sources, shutdown: CancellationToken) -> Self {
        let (queue, failure) = (RwLock::new(Err("this node does not lead".to_owned())), watch::Sender::new(None));
        Self(Arc::new(Shared {
            access,
            queue,
            admission: Admission::new(),
            large: Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from))),
            sources,
            metrics: Metrics::default(),
            failure,
            shutdown,
        }))
    }

    pub fn is_leading(&self) -> bool {
        self.0.queue.read().is_ok()
    }

    /// Why it will give no more answers, once that is so.
    pub fn failure(&self) -> watch::Receiver<Option<String>> {
        self.0.failure.subscribe()
    }

    /// Answers what is queued, ends the writer in good order, and returns when that is done.
    pub async fn stop(&self) {
        let (done, stopped) = oneshot::channel();
        let queue = self.0.queue.read().clone();
        // With no writer, `done` is dropped and there is nothing to wait for.
        match queue {
            Ok(queue) => drop(queue.send(Message::Stop(done))),
            Err(_) => drop(done),
        }
        let _ = stopped.await;
    }

    /// Carries out a command of the gate's own process.
    pub async fn command(&self, command: Command) -> Result<Option<Record>, Status> {
        self.enqueue(None, String::new(), command, Permit::default()).answer().await
    }

    /// Once a command is queued it is carried out, even if whoever waits for it goes away.
    fn enqueue(
        &self,
        principal: Option<Arc<Principal>>,
        traceparent: String,
        command: Command,
        permit: Permit,
    ) -> Pending {
        let (reply, pending) = oneshot::channel();
        match &*self.0.queue.read() {
            Ok(queue) => drop(queue.send(Message::Job(Job {
                request: Request { principal, traceparent, command },
                reply,
                permit,
            }))),
            Err(cause) => drop(reply.send(Err(Status::unavailable(cause)))),
        }
        Pending(pending)
    }
}

impl Pending {
    async fn answer(self) -> Result<Option<Record>, Status> {
        self.0.await.unwrap_or_else(|_| Err(Status::unavailable("the gate has stopped")))
    }
}
