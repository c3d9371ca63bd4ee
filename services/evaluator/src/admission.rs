//! Bounds what may wait to be decided, so that one agent in a loop starves nobody and a halt gets through.

use std::sync::Arc;

use access::room::overloaded;
use foldhash::HashMap;
use gate::Principal;
use parking_lot::RwLock;
use proto::Role;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;

/// Room is counted in places. A request takes one, and one more for each so many bytes.
const BYTES_PER_PLACE: usize = 32 * 1024;
const PLACES_PER_CALLER: usize = 2_560;
const PLACES_FOR_AGENTS: usize = 3 * PLACES_PER_CALLER;

pub struct Admission {
    /// By root agent or person. People have no share in `agents`, so no load of calls keeps them out.
    callers: RwLock<HashMap<String, Arc<Semaphore>>>,
    agents: Arc<Semaphore>,
}

/// Held until the request is decided.
pub struct Permit {
    _own: OwnedSemaphorePermit,
    _shared: Option<OwnedSemaphorePermit>,
}

impl Admission {
    pub fn new() -> Self {
        Self { callers: RwLock::default(), agents: Arc::new(Semaphore::new(PLACES_FOR_AGENTS)) }
    }

    pub fn admit(&self, principal: &Principal, bytes: usize) -> Result<Permit, Status> {
        let take = |room: Arc<Semaphore>| room.try_acquire_many_owned(places(bytes)).map_err(|_| overloaded());
        Ok(Permit {
            _own: take(self.room(principal))?,
            _shared: (principal.role() == Role::Agent).then(|| take(self.agents.clone())).transpose()?,
        })
    }

    /// For a stream, which is slowed down where a single request would be refused.
    pub async fn wait(&self, agent: &Principal, bytes: usize) -> Result<Permit, Status> {
        let take = async |room: Arc<Semaphore>| room.acquire_many_owned(places(bytes)).await.map_err(|_| overloaded());
        Ok(Permit { _own: take(self.room(agent)).await?, _shared: Some(take(self.agents.clone()).await?) })
    }

    /// How many places agents' requests hold now.
    pub fn waiting(&self) -> usize {
        PLACES_FOR_AGENTS - self.agents.available_permits()
    }

    fn room(&self, principal: &Principal) -> Arc<Semaphore> {
        let root = principal.caller.root();
        let known = self.callers.read().get(root).cloned();
        known.unwrap_or_else(|| {
            self.callers
                .write()
                .entry(root.to_owned())
                .or_insert_with(|| Arc::new(Semaphore::new(PLACES_PER_CALLER)))
                .clone()
        })
    }
}

fn places(bytes: usize) -> u32 {
    (1 + bytes / BYTES_PER_PLACE).min(PLACES_PER_CALLER) as u32
}
