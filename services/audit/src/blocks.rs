//! What the indexes share: they take in the ledger a whole block at a time, and find things by short hashes.

use std::sync::atomic::{AtomicU64, Ordering};

use ledger::{Flaw, Rows};
use store::{Error, Store};

/// A block is a whole subtree of this height, and a place in it fits a byte.
pub const BLOCK_LEVEL: u8 = 8;
pub const BLOCK: u64 = 1 << BLOCK_LEVEL;

/// The number of blocks, and the hash of their last entry. The key's last byte is the layout's version.
const PROGRESS: &[u8] = b"h2";

/// How many blocks a table has taken in.
pub struct Progress(AtomicU64);

impl Progress {
    /// None if the table is damaged, or is another ledger's.
    pub fn read(rows: &Rows, store: &Store) -> Option<Self> {
        let Some(progress) = rows.get(PROGRESS).ok()? else { return Some(Self(0.into())) };
        let (blocks, hash) = progress.split_first_chunk()?;
        let blocks = u64::from_be_bytes(*blocks);
        (store.ledger().link(blocks.checked_mul(BLOCK)?).ok()??.hash == hash).then_some(Self(blocks.into()))
    }

    pub fn blocks(&self) -> u64 {
        self.0.load(Ordering::Acquire)
    }

    /// Writes the rows that bring the table to so many blocks, all or nothing.
    pub fn write(&self, to: &Rows, store: &Store, blocks: u64, mut rows: Vec<(Vec<u8>, Vec<u8>)>) -> Result<(), Error> {
        let seq = blocks * BLOCK;
        let last = store.ledger().link(seq)?.ok_or(ledger::Error::Flawed { seq, flaw: Flaw::Missing })?;
        rows.push((PROGRESS.to_vec(), [&blocks.to_be_bytes()[..], &last.hash].concat()));
        to.write(rows.iter().map(|(key, value)| (key.as_slice(), Some(value.as_slice()))))?;
        self.0.store(blocks, Ordering::Release);
        Ok(())
    }
}

/// FNV-1a. A collision only costs reading entries that then do not match.
pub fn hash(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

pub fn short(hash: u64) -> [u8; 4] {
    ((hash >> 32) as u32 ^ hash as u32).to_be_bytes()
}
