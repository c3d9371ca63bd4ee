//! The state as a writer sees it: the rows on disk, under the changes that it has not yet committed.

use std::cell::RefCell;
use std::collections::{BTreeMap, btree_map};
use std::ops::{Bound, ControlFlow, Range};
use std::sync::Arc;

use foldhash::HashMap;
use gate::{Order, State, StateMut};
use ledger::Rows;

use crate::Error;

/// More hot rows than this are forgotten at the next commit, and read again as they are needed.
const MAX_HOT_ROWS: usize = 100_000;
/// The same for the last values of ranges, each of which a commit must check.
const MAX_LASTS: usize = 32;

type Bytes = Vec<u8>;
/// None is a deletion.
pub(crate) type Changes = BTreeMap<Bytes, Option<Bytes>>;
type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> ControlFlow<()>;

pub struct Overlay {
    rows: Rows,
    /// Changes that are on their way to the rows, and may or may not be there yet.
    sealed: Arc<Changes>,
    changes: Changes,
    /// Hot rows as they are with the changes. None is a row that is known not to be there.
    hot: RefCell<HashMap<Bytes, Option<Bytes>>>,
    /// The last value in a range, under `changes`. Many calls ask where the same window begins.
    lasts: RefCell<HashMap<Range<Bytes>, Option<Bytes>>>,
    failure: RefCell<Option<Error>>,
}

impl Overlay {
    pub fn new(rows: Rows) -> Self {
        Self {
            rows,
            sealed: Arc::default(),
            changes: Changes::new(),
            hot: RefCell::default(),
            lasts: RefCell::default(),
            failure: RefCell::default(),
        }
    }

    /// Gives the first read that failed. Nothing that was decided since may be kept.
    pub fn check(&self) -> Result<(), Error> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Gives the changes, which must be among the rows before this is called again.
    pub(crate) fn seal(&mut self) -> Arc<Changes> {
        self.sealed = Arc::new(std::mem::take(&mut self.changes));
        let lasts = self.lasts.get_mut();
        let keeps = lasts.len() <= MAX_LASTS;
        lasts.retain(|range, _| keeps && within(&self.sealed, &(&range.start..&range.end)).next().is_none());
        if self.hot.get_mut().len() > MAX_HOT_ROWS {
            self.hot.get_mut().clear();
        }
        self.sealed.clone()
    }

    fn read(&self, key: &[u8]) -> Option<Bytes> {
        self.changes
            .get(key)
            .or_else(|| self.sealed.get(key))
            .cloned()
            .unwrap_or_else(|| self.noting(self.rows.get(key)))
    }

    fn noting<T: Default>(&self, result: Result<T, ledger::Error>) -> T {
        result.unwrap_or_else(|error| {
            self.failure.borrow_mut().get_or_insert(error.into());
            T::default()
        })
    }

    fn last_of(&self, range: Range<&[u8]>) -> Option<Bytes> {
        let mut last = None;
        self.scan(range, Order::Descending, &mut |_, value| {
            last = Some(value.to_vec());
            ControlFlow::Break(())
        });
        last
    }
}

impl State for Overlay {
    fn get(&self, key: &[u8]) -> Option<Bytes> {
        if !gate::is_hot(key) {
            return self.read(key);
        }
        if let Some(known) = self.hot.borrow().get(key) {
            return known.clone();
        }
        let row = self.read(key);
        self.hot.borrow_mut().insert(key.to_vec(), row.clone());
        row
    }

    fn scan(&self, range: Range<&[u8]>, order: Order, visit: Visit<'_>) {
        let on_disk = |visit: Visit<'_>| {
            let order = if order == Order::Ascending { ledger::Order::Ascending } else { ledger::Order::Descending };
            self.noting(self.rows.scan(range.clone(), order, |key, value| Ok(visit(key, value))));
        };
        scan_over(&self.changes, &range, order, visit, |visit| scan_over(&self.sealed, &range, order, visit, on_disk));
    }

    fn last(&self, range: Range<&[u8]>) -> Option<Bytes> {
        if within(&self.changes, &range).next().is_some() {
            return self.last_of(range);
        }
        self.lasts
            .borrow_mut()
            .entry(range.start.to_vec()..range.end.to_vec())
            .or_insert_with(|| self.last_of(range))
            .clone()
    }

    fn fail(&self, problem: String) {
        self.failure.borrow_mut().get_or_insert(Error::State(problem));
    }
}

impl StateMut for Overlay {
    fn set(&mut self, key: Bytes, value: Option<Bytes>) {
        if gate::is_hot(&key) {
            match self.hot.get_mut().get_mut(&key) {
                Some(row) => row.clone_from(&value),
                None => drop(self.hot.get_mut().insert(key.clone(), value.clone())),
            }
        }
        self.changes.insert(key, value);
    }
}

pub(crate) fn listed(changes: &Changes) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
    changes.iter().map(|(key, value)| (key.as_slice(), value.as_deref()))
}

fn within<'a>(changes: &'a Changes, range: &Range<&[u8]>) -> btree_map::Range<'a, Bytes, Option<Bytes>> {
    changes.range::<[u8], _>((Bound::Included(range.start), Bound::Excluded(range.end.max(range.start))))
}

/// Visits the rows that `below` scans, as `changes` leave them.
fn scan_over(changes: &Changes, range: &Range<&[u8]>, order: Order, visit: Visit<'_>, below: impl FnOnce(Visit<'_>)) {
    let mut changes = within(changes, range);
    let next = || if order == Order::Ascending { changes.next() } else { changes.next_back() };
    let mut changes = std::iter::from_fn(next).peekable();
    // Visits the changes up to a row from below, and then the row unless one of them replaces it.
    let mut merge = |row: Option<(&[u8], &[u8])>| {
        let is_due = |changed: &[u8]| {
            row.is_none_or(|(key, _)| if order == Order::Ascending { changed <= key } else { changed >= key })
        };
        let mut replaced = false;
        while let Some((key, value)) = changes.next_if(|(changed, _)| is_due(changed)) {
            replaced = row.is_some_and(|(stored, _)| stored == key);
            value.iter().try_for_each(|value| visit(key, value))?;
        }
        row.filter(|_| !replaced).map_or(ControlFlow::Continue(()), |(key, value)| visit(key, value))
    };
    let mut flow = ControlFlow::Continue(());
    below(&mut |key, value| {
        flow = merge(Some((key, value)));
        flow
    });
    if flow.is_continue() {
        let _ = merge(None);
    }
}

/// A state in a temporary folder, for rebuilding history of any length in bounded memory.
pub struct Scratch {
    pub state: Overlay,
    /// Declared last, so that it is removed after the rows are closed.
    _folder: tempfile::TempDir,
}

impl Scratch {
    pub fn new() -> Result<Self, Error> {
        let folder = tempfile::Builder::new().prefix("tollbook-").tempdir().map_err(Error::Scratch)?;
        Ok(Self { state: Overlay::new(Rows::open(folder.path())?), _folder: folder })
    }

    /// Call it after each entry: it moves the changes to disk before they outgrow the processor's cache.
    pub fn settle(&mut self) -> Result<(), Error> {
        self.state.check()?;
        if self.state.changes.len() + self.state.lasts.get_mut().len() >= 4_000 {
            let changes = self.state.seal();
            self.state.rows.write(listed(&changes))?;
            self.state.sealed = Arc::default();
        }
        Ok(())
    }
}
