//! What every service does first and last: finds out who is calling, and turns errors into statuses.

pub mod room;
pub mod trace;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arc_swap::ArcSwap;
use foldhash::HashMap;
use gate::{Principal, Refusal, State, TokenDigest};
use parking_lot::RwLock;
use policies::{Key, Policy};
use proto::Role;
use store::Store;
use tonic::Status;
use tonic::metadata::MetadataMap;

/// More callers than this are forgotten, and looked up again as they come.
const MAX_CACHED: usize = 50_000;
/// So are callers whose delegations, which agents write, weigh more than this together.
const MAX_CACHED_BYTES: usize = 256 << 20;

/// One node's store, with the policy in force and the callers that it has lately seen.
pub struct Access {
    pub store: Arc<Store>,
    pub key: Key,
    policy: ArcSwap<Policy>,
    /// Each with the store's version of identities at which it was last found current.
    callers: RwLock<HashMap<TokenDigest, (u64, Arc<Principal>)>>,
    /// The weight of all that joined `callers` since it was last found full.
    weight: AtomicUsize,
}

impl Access {
    /// Loads the policy in force. An empty store has none, and a policy that knows no tool stands in.
    pub fn new(store: Arc<Store>, key: Key) -> Result<Self, store::Error> {
        if store.read(gate::view::genesis)?.is_some_and(|genesis| genesis.key_id != key.id()) {
            return Err(store::Error::OtherKey);
        }
        let policy = ArcSwap::from_pointee(store.policy(0)?.unwrap_or_default());
        Ok(Self { store, key, policy, callers: RwLock::default(), weight: AtomicUsize::new(0) })
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.load_full()
    }

    /// Says which policy the newest committed entry left in force.
    pub fn set_policy(&self, policy: &Arc<Policy>) {
        if !Arc::ptr_eq(&self.policy.load(), policy) {
            self.policy.store(policy.clone());
            self.callers.write().clear();
        }
    }

    pub fn authenticate(&self, metadata: &MetadataMap) -> Result<Arc<Principal>, Status> {
        let token = api::token(metadata)
            .ok_or_else(|| Status::unauthenticated("send a token, as `Authorization: Bearer TOKEN`"))?;
        self.principal(gate::token_digest(token))
    }

    /// Authenticates, and refuses any role but these.
    pub fn require(&self, metadata: &MetadataMap, roles: &[Role]) -> Result<Arc<Principal>, Status> {
        let principal = self.authenticate(metadata)?;
        principal.require(roles).map_err(refused)?;
        Ok(principal)
    }

    pub fn principal(&self, digest: TokenDigest) -> Result<Arc<Principal>, Status> {
        let (version, policy) = (self.store.identities_version(), self.policy.load());
        let cached = match self.callers.read().get(&digest) {
            Some((checked, principal)) if *checked == version && Arc::ptr_eq(&principal.policy, &policy) => {
                return Ok(principal.clone());
            }
            other => other.map(|(_, principal)| principal.clone()),
        };
        let look_up = |state: &dyn State| match cached {
            Some(principal) if principal.is_current(state, &policy) => Some(principal),
            _ => Principal::of_token(state, digest, &policy, &self.key).map(Arc::new),
        };
        let principal = self.read(look_up)?.ok_or_else(|| refused(Refusal::Unauthenticated))?;
        let mut callers = self.callers.write();
        let is_known = callers.get(&digest).is_some_and(|(_, known)| Arc::ptr_eq(known, &principal));
        let added = if is_known { 0 } else { principal.caller.weight };
        if self.weight.fetch_add(added, Ordering::Relaxed) + added > MAX_CACHED_BYTES || callers.len() >= MAX_CACHED {
            callers.clear();
            self.weight.store(0, Ordering::Relaxed);
        }
        callers.insert(digest, (version, principal.clone()));
        Ok(principal)
    }

    /// Waits until this node's copy has an entry that the evaluator has acknowledged.
    pub async fn reach(&self, entry: Option<&proto::EntryRef>) -> Result<(), Status> {
        let (seq, mut head) = (entry.map_or(0, |entry| entry.seq), self.store.watch_head());
        let reached = tokio::time::timeout(std::time::Duration::from_secs(10), async {
            head.wait_for(|head| *head >= seq).await.is_ok()
        })
        .await;
        if reached == Ok(true) {
            Ok(())
        } else {
            Err(Status::unavailable(format!("entry {seq} is recorded, but has not reached this node yet")))
        }
    }

    /// Asks the state something that takes no time to speak of.
    pub fn read<T>(&self, ask: impl FnOnce(&dyn State) -> T) -> Result<T, Status> {
        self.store.read(ask).map_err(failed)
    }
}

/// Does long work off the threads that serve requests.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Status> + Send + 'static,
) -> Result<T, Status> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| Err(Status::internal(format!("the work was cut short: {error}"))))
}

pub fn refused(refusal: Refusal) -> Status {
    let status = match refusal {
        Refusal::Unauthenticated => Status::unauthenticated,
        Refusal::Forbidden(_) => Status::permission_denied,
        Refusal::Invalid(_) => Status::invalid_argument,
        Refusal::NotFound(_) => Status::not_found,
        Refusal::Conflict(_) => Status::failed_precondition,
    };
    status(refusal.to_string())
}

pub fn failed(error: impl Into<store::Error>) -> Status {
    let error = error.into();
    tracing::error!(%error, "a read of the ledger failed");
    if error.is_damage() { Status::data_loss(error.to_string()) } else { Status::unavailable(error.to_string()) }
}

/// Reads a field such as `wait` or `ttl`. Empty is None.
pub fn duration(field: &str, text: &str) -> Result<Option<i64>, Status> {
    let duration = (!text.trim().is_empty()).then(|| proto::time::signed_duration(text)).transpose();
    match duration.map_err(|problem| Status::invalid_argument(format!("`{field}`: {problem}")))? {
        Some(..0) => Err(Status::invalid_argument(format!("`{field}` is negative"))),
        duration => Ok(duration),
    }
}
