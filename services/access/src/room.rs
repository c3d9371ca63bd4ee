//! Bounds the memory that requests hold, from their first byte to the last of their answer.
//!
//! Each root agent's tree, and each person, has a room. Agents also share one, of which each has a small part for
//! certain, so that callers who stall or flood keep out only themselves.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;
use gate::Principal;
use parking_lot::RwLock;
use proto::Role;
use tonic::Status;

/// What a request is taken to hold, with a small body.
pub const SMALL: usize = 16 << 10;
const PER_CALLER: usize = 128 << 20;
const FOR_AGENTS: usize = 256 << 20;
const ASSURED: usize = 2 << 20;
const FOR_STRANGERS: usize = 16 << 20;

#[derive(Default)]
pub struct Rooms {
    callers: RwLock<HashMap<String, Arc<Room>>>,
    agents: Arc<AtomicUsize>,
}

struct Room {
    held: AtomicUsize,
    size: usize,
    /// What all agents hold, if this is an agent's.
    agents: Option<Arc<AtomicUsize>>,
}

/// What one request holds. It is given back on drop.
pub struct Share {
    room: Arc<Room>,
    bytes: AtomicUsize,
}

impl Rooms {
    /// All strangers have one room.
    pub fn enter(&self, caller: Option<&Principal>) -> Result<Share, Status> {
        let name = caller.map_or("", |caller| caller.caller.root());
        let known = self.callers.read().get(name).cloned();
        let room = known.unwrap_or_else(|| {
            let agents = caller.filter(|caller| caller.role() == Role::Agent).map(|_| self.agents.clone());
            let room = Room { held: 0.into(), size: caller.map_or(FOR_STRANGERS, |_| PER_CALLER), agents };
            self.callers.write().entry(name.to_owned()).or_insert_with(|| Arc::new(room)).clone()
        });
        Share::of(room, SMALL)
    }
}

impl Share {
    fn of(room: Arc<Room>, bytes: usize) -> Result<Self, Status> {
        let share = Self { room, bytes: 0.into() };
        share.add(bytes).map(|()| share)
    }

    /// The bytes count even if this fails, since they are in memory by then.
    pub fn add(&self, bytes: usize) -> Result<(), Status> {
        let add = |count: &AtomicUsize| count.fetch_add(bytes, Ordering::Relaxed) + bytes;
        add(&self.bytes);
        let (own, all) = (add(&self.room.held), self.room.agents.as_deref().map_or(0, add));
        if own > self.room.size || (all > FOR_AGENTS && own > ASSURED) { Err(overloaded()) } else { Ok(()) }
    }

    /// Another share of the same room, for bytes that are in memory already.
    pub fn beside(&self, bytes: usize) -> Self {
        let share = Self { room: self.room.clone(), bytes: 0.into() };
        let _ = share.add(bytes);
        share
    }

    /// For a stream that has read a message, and now holds only its `buffer`. Gives a share for the `answer`.
    pub fn pass_on(&self, buffer: usize, answer: usize) -> Result<Self, Status> {
        self.release();
        self.add(SMALL + buffer).and_then(|()| Self::of(self.room.clone(), answer))
    }

    fn release(&self) {
        let bytes = self.bytes.swap(0, Ordering::Relaxed);
        for count in [Some(&self.room.held), self.room.agents.as_deref()].into_iter().flatten() {
            count.fetch_sub(bytes, Ordering::Relaxed);
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.release();
    }
}

pub fn overloaded() -> Status {
    Status::unavailable("too many requests are waiting; this is no verdict, so try again")
}
