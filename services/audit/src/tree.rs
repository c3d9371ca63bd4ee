//! The RFC 6962 tree over the entries' hashes. Entry 1 is leaf 0.

use std::cell::RefCell;

use foldhash::HashMap;
use ledger::Flaw;
use store::{Error, Store};
use tlog_tiles::{Hash, HashReader, node_hash, record_hash};

use crate::blocks::{BLOCK, BLOCK_LEVEL};
use crate::index::Index;

/// Reads high subtrees from the index, which must have caught up, and works out low ones from the entries.
pub struct Tree<'a> {
    store: &'a Store,
    index: &'a Index,
    /// Proofs of neighbouring entries share most of their hashes.
    known: RefCell<HashMap<(u8, u64), Hash>>,
    failure: RefCell<Option<Error>>,
}

impl<'a> Tree<'a> {
    pub fn new(store: &'a Store, index: &'a Index) -> Self {
        Self { store, index, known: RefCell::default(), failure: RefCell::default() }
    }

    pub fn root(&self, size: u64) -> Result<Hash, Error> {
        self.checked(tlog_tiles::tree_hash(size, self))
    }

    pub fn prove_inclusion(&self, seq: u64, size: u64) -> Result<Vec<Hash>, Error> {
        self.checked(tlog_tiles::prove_record(size, seq - 1, self))
    }

    pub fn prove_consistency(&self, old_size: u64, size: u64) -> Result<Vec<Hash>, Error> {
        self.checked(tlog_tiles::prove_tree(size, old_size, self))
    }

    fn checked<T>(&self, result: Result<T, tlog_tiles::Error>) -> Result<T, Error> {
        result.map_err(|error| self.failure.take().unwrap_or_else(|| Error::State(error.to_string())))
    }

    fn subtree(&self, level: u8, number: u64) -> Result<Hash, Error> {
        if let Some(hash) = self.known.borrow().get(&(level, number)) {
            return Ok(*hash);
        }
        let hash = match (level, number + 1) {
            (0, seq) => record_hash(
                &self.store.ledger().link(seq)?.ok_or(ledger::Error::Flawed { seq, flaw: Flaw::Missing })?.hash,
            ),
            (BLOCK_LEVEL.., end) if end << level <= self.index.reached() => self.index.subtree(level, number)?,
            _ => node_hash(self.subtree(level - 1, 2 * number)?, self.subtree(level - 1, 2 * number + 1)?),
        };
        let mut known = self.known.borrow_mut();
        if known.len() as u64 > 64 * BLOCK {
            known.clear();
        }
        known.insert((level, number), hash);
        Ok(hash)
    }
}

impl HashReader for Tree<'_> {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<Hash>, tlog_tiles::Error> {
        let places = indexes.iter().map(|index| tlog_tiles::split_stored_hash_index(*index));
        places.map(|(level, number)| self.subtree(level, number)).collect::<Result<_, _>>().map_err(|error| {
            self.failure.replace(Some(error));
            tlog_tiles::Error::InvalidInput("a hash cannot be read".to_owned())
        })
    }
}

/// The root of the leaves so far, in memory that grows with the logarithm of their number.
#[derive(Default)]
pub struct Frontier {
    size: u64,
    /// The roots of the whole subtrees, from the largest.
    peaks: Vec<Hash>,
}

impl Frontier {
    pub fn push(&mut self, leaf: Hash) {
        let joined = self.peaks.len() - self.size.trailing_ones() as usize;
        let peak = self.peaks.drain(joined..).rfold(leaf, |right, left| node_hash(left, right));
        self.peaks.push(peak);
        self.size += 1;
    }

    pub fn root(&self) -> Hash {
        self.peaks.iter().rev().copied().reduce(|right, left| node_hash(left, right)).unwrap_or(tlog_tiles::EMPTY_HASH)
    }
}

pub fn root_of(leaves: impl IntoIterator<Item = Hash>) -> Hash {
    let mut frontier = Frontier::default();
    leaves.into_iter().for_each(|leaf| frontier.push(leaf));
    frontier.root()
}
