//! An ordered table of keys and values, for what is derived from the entries.

use std::io;
use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::Arc;

use rocksdb::{
    BottommostLevelCompaction, ColumnFamily, ColumnFamilyDescriptor, CompactOptions, DB, ReadOptions, WriteBatch,
    WriteOptions, properties,
};

use crate::{Error, STATE, headers, tuning};

const RISING: &str = "rising";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    Ascending,
    Descending,
}

/// A handle on the table. It is cheap to clone.
#[derive(Clone)]
pub struct Rows {
    db: Arc<DB>,
    name: &'static str,
}

impl Rows {
    pub(crate) fn new(db: Arc<DB>, name: &'static str) -> Self {
        Self { db, name }
    }

    /// Opens a table in a folder of its own, for what can be worked out again.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let family = ColumnFamilyDescriptor::new(STATE, tuning::rows());
        Ok(Self::new(Arc::new(DB::open_cf_descriptors(&tuning::writer(true), path, [family])?), STATE))
    }

    /// The same, with a second table beside it, whose keys mostly rise and whose rows can be purged cheaply.
    pub fn open_pair(path: &Path) -> Result<(Self, Self), Error> {
        headers::check(path)?;
        let families = [(STATE, tuning::rows()), (RISING, tuning::rising())];
        let families = families.map(|(name, options)| ColumnFamilyDescriptor::new(name, options));
        let db = Arc::new(DB::open_cf_descriptors(&tuning::writer(true), path, families)?);
        Ok((Self::new(db.clone(), STATE), Self::new(db, RISING)))
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.db.get_cf(family(&self.db, self.name)?, key)?)
    }

    /// Visits the rows in a range of keys until `visit` breaks.
    pub fn scan<E: From<Error>>(
        &self,
        range: Range<&[u8]>,
        order: Order,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(range.start..range.end);
        let mut rows = self.db.raw_iterator_cf_opt(family(&self.db, self.name)?, options);
        match order {
            Order::Ascending => rows.seek_to_first(),
            Order::Descending => rows.seek_to_last(),
        }
        while let Some((key, value)) = rows.item() {
            if visit(key, value)?.is_break() {
                break;
            }
            match order {
                Order::Ascending => rows.next(),
                Order::Descending => rows.prev(),
            }
        }
        Ok(rows.status().map_err(Error::from)?)
    }

    /// Puts and deletes rows, all or nothing. A crash may lose the newest writes, but keeps their order.
    /// Not for [`crate::Ledger::state`], which changes only with the entries.
    pub fn write<'a>(&self, changes: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>) -> Result<(), Error> {
        let mut writes = WriteBatch::default();
        stage(&mut writes, family(&self.db, self.name)?, changes);
        let mut options = WriteOptions::default();
        options.disable_wal(true);
        Ok(self.db.write_opt(writes, &options)?)
    }

    /// Rewrites the files that hold a range of keys, without the rows that were deleted or replaced.
    /// A scan that is under way keeps the old files until it ends.
    pub fn purge(&self, range: Range<&[u8]>) -> Result<(), Error> {
        let (family, mut options) = (family(&self.db, self.name)?, CompactOptions::default());
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        options.set_exclusive_manual_compaction(false);
        self.db.flush_cf(family)?;
        // A compaction returns no error, and one that finds the disk full does not stop later writes.
        let failures = || self.db.property_int_value(properties::BACKGROUND_ERRORS);
        let before = failures()?;
        self.db.compact_range_cf_opt(family, Some(range.start), Some(range.end), &options);
        let cause = io::Error::other("its files could not be rewritten; the disk may be full");
        if failures()? == before { Ok(()) } else { Err(Error::Io { path: self.db.path().to_owned(), cause }) }
    }
}

pub(crate) fn stage<'a>(
    writes: &mut WriteBatch,
    family: &ColumnFamily,
    changes: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
) {
    for (key, value) in changes {
        match value {
            Some(value) => writes.put_cf(family, key, value),
            None => writes.delete_cf(family, key),
        }
    }
}

pub(crate) fn family<'a>(db: &'a DB, name: &str) -> Result<&'a ColumnFamily, Error> {
    db.cf_handle(name).ok_or_else(|| Error::Corrupt(format!("it has no column family `{name}`")))
}
