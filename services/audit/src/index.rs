//! What is worked out from the entries to find and prove them, off the writer's path.
//!
//! It is made a whole block at a time; the entries after the last block are simply read. It lives in a
//! folder of its own, which can be deleted: it is then made again.

use std::ops::{ControlFlow, RangeInclusive};
use std::path::Path;

use foldhash::{HashMap, HashSet};
use ledger::{Order, Rows};
use parking_lot::Mutex;
use proto::{Event, Named};
use store::{Error, Store};
use tlog_tiles::Hash;

use crate::blocks::{self, BLOCK, BLOCK_LEVEL, Progress};
use crate::tree;
use crate::values::Values;

/// Something that entries are searched by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Term {
    hash: u64,
    /// Whether it has a row for each block that holds it. For fingerprints that would be a row for each entry.
    has_rows: bool,
}

impl Term {
    /// Without case.
    pub fn new(field: &str, value: &str) -> Self {
        let bytes = field.bytes().chain([0]).chain(value.bytes());
        Self { hash: blocks::hash(bytes.map(|byte| byte.to_ascii_lowercase())), has_rows: field != "fingerprint" }
    }

    fn short(self) -> [u8; 4] {
        blocks::short(self.hash)
    }
}

/// The terms that lead to single entries: a run's, those about an identity, and the halts.
fn listed(event: &Event) -> [Option<Term>; 2] {
    let (agent, run) = event.subject();
    let other = match event {
        Event::Token(_) | Event::Delegation(_) | Event::Revocation(_) => Some(Term::new("identity", agent)),
        Event::Halt(_) | Event::Resume(_) => Some(Term::new("halts", "")),
        _ => None,
    };
    [(!run.is_empty()).then(|| Term::new("run", run)), other]
}

/// The terms that lead to blocks.
fn noted(event: &Event, note: &mut impl FnMut(Term)) {
    note(Term::new("kind", event.kind()));
    let agent = event.subject().0;
    agent
        .match_indices('/')
        .filter_map(|(end, _)| agent.get(..end))
        .chain([agent])
        .for_each(|name| note(Term::new("agent", name)));
    match event {
        Event::Decision(decided) | Event::Preapproval(decided) => {
            note(Term::new("tool", &decided.tool));
            decided.findings.iter().for_each(|finding| note(Term::new("rule", &finding.rule)));
            if let Some(decision) = &decided.decision {
                note(Term::new("verdict", decision.verdict().name()));
                note(Term::new("fingerprint", decision.fingerprint.get(..8).unwrap_or_default()));
            }
        }
        Event::Outcome(reported) => note(Term::new("tool", &reported.tool)),
        _ => {}
    }
}

pub struct Index {
    pub values: Values,
    rows: Rows,
    progress: Progress,
    writing: Mutex<()>,
}

impl Index {
    /// Begins again if what is there is damaged, or is another ledger's.
    pub fn open(path: &Path, store: &Store) -> Result<Self, Error> {
        let fitting = || {
            let (rows, values) = Rows::open_pair(path)?;
            let parts = Progress::read(&rows, store).zip(Values::open(values, store));
            let (progress, values) = parts.ok_or_else(|| Error::State("its index is another ledger's".to_owned()))?;
            Ok::<_, Error>(Self { values, rows, progress, writing: Mutex::new(()) })
        };
        fitting().or_else(|_| {
            std::fs::remove_dir_all(path).map_err(|cause| ledger::Error::Io { path: path.to_owned(), cause })?;
            fitting()
        })
    }

    /// The last entry that is indexed.
    pub fn reached(&self) -> u64 {
        self.progress.blocks() * BLOCK
    }

    /// Indexes every whole block, unless `go_on` says to stop.
    pub fn catch_up(&self, store: &Store, go_on: impl Fn() -> bool) -> Result<(), Error> {
        let _alone = self.writing.lock();
        let blocks = self.reached() / BLOCK..store.head().seq / BLOCK;
        if blocks.is_empty() {
            return Ok(());
        }
        let mut entries = store.ledger().scan_links(self.reached())?;
        for block in blocks.take_while(|_| go_on()) {
            let (mut terms, mut lists) = (HashSet::<Term>::default(), HashMap::<Term, Vec<u8>>::default());
            let mut leaves = Vec::with_capacity(BLOCK as usize);
            for (place, stored) in (0..=u8::MAX).zip(entries.by_ref()) {
                let stored = stored?;
                if let Some(event) = store::decode_entry(&stored)?.event {
                    noted(&event, &mut |term| terms.extend([term]));
                    listed(&event).into_iter().flatten().for_each(|term| lists.entry(term).or_default().push(place));
                }
                leaves.push(tlog_tiles::record_hash(&stored.link.hash));
            }
            let mut shorts: Vec<[u8; 4]> = terms.iter().map(|term| term.short()).collect();
            shorts.sort_unstable();
            let mut rows = vec![(key(b'b', 0, block), shorts.concat())];
            rows.extend(lists.into_iter().map(|(term, places)| (key(b'l', term.hash, block), places)));
            rows.extend(
                terms.iter().filter(|term| term.has_rows).map(|term| (key(b'n', term.hash, block), Vec::new())),
            );

            let (mut level, mut number, mut hash) = (BLOCK_LEVEL, block, tree::root_of(leaves));
            rows.push((key(b't', level.into(), number), hash.0.into()));
            while number % 2 == 1 {
                (hash, level, number) =
                    (tlog_tiles::node_hash(self.subtree(level, number - 1)?, hash), level + 1, number / 2);
                rows.push((key(b't', level.into(), number), hash.0.into()));
            }
            self.progress.write(&self.rows, store, block + 1, rows)?;
        }
        Ok(())
    }

    /// The root of a subtree that is made of indexed blocks.
    pub fn subtree(&self, level: u8, number: u64) -> Result<Hash, Error> {
        let hash = self.rows.get(&key(b't', level.into(), number))?.and_then(|hash| hash.try_into().ok());
        hash.map(Hash).ok_or_else(|| {
            Error::State("the index lacks a part of the tree; stop the gate and delete its `index` folder".to_owned())
        })
    }

    /// Visits the stretches of `range` that may hold an entry with all of `terms`, until `visit` breaks.
    /// `list` is a term of [`listed`], which narrows them to single entries.
    pub fn stretches(
        &self,
        range: RangeInclusive<u64>,
        (list, terms): (Option<Term>, &[Term]),
        order: Order,
        mut visit: impl FnMut(RangeInclusive<u64>) -> Result<ControlFlow<()>, Error>,
    ) -> Result<ControlFlow<()>, Error> {
        let ((first, last), reached) = (range.into_inner(), self.reached());
        let mut stopped = false;
        let mut visit = |from: u64, to: u64| {
            let stretch = from.max(first)..=to.min(last);
            stopped = stopped || (!stretch.is_empty() && visit(stretch)?.is_break());
            Ok::<_, Error>(if stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        };
        let tail_blocks = reached.max(first.saturating_sub(1)) / BLOCK..last.div_ceil(BLOCK);
        let tail = |block: u64| (block * BLOCK + 1, (block + 1) * BLOCK);
        if order == Order::Descending {
            tail_blocks.clone().rev().map(tail).try_for_each(|(from, to)| visit(from, to).map(drop))?;
        }
        let (table, term) = match (list, terms.iter().rfind(|term| term.has_rows)) {
            (Some(term), _) => (b'l', term.hash),
            (None, Some(term)) => (b'n', term.hash),
            (None, None) => (b'b', 0),
        };
        let (start, end) =
            (key(table, term, first.saturating_sub(1) / BLOCK), key(table, term, last.min(reached).div_ceil(BLOCK)));
        self.rows.scan(&start..end.as_slice().max(&start), order, |found, value| {
            let block = found.last_chunk().map_or(0, |block| u64::from_be_bytes(*block));
            let base = block * BLOCK;
            if list.is_none() {
                let fetched = if table == b'n' { self.rows.get(&key(b'b', 0, block))? } else { None };
                let shorts = fetched.as_deref().unwrap_or(value).as_chunks().0;
                let has_all = terms.iter().all(|term| shorts.binary_search(&term.short()).is_ok());
                return if has_all { visit(base + 1, base + BLOCK) } else { Ok(ControlFlow::Continue(())) };
            }
            let mut seqs: Vec<u64> = value.iter().map(|place| base + 1 + u64::from(*place)).collect();
            if order == Order::Descending {
                seqs.reverse();
            }
            seqs.into_iter().try_fold(ControlFlow::Continue(()), |_, seq| visit(seq, seq))
        })?;
        if order == Order::Ascending {
            tail_blocks.map(tail).try_for_each(|(from, to)| visit(from, to).map(drop))?;
        }
        Ok(if stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }
}

fn key(table: u8, first: u64, second: u64) -> Vec<u8> {
    [&[table][..], &first.to_be_bytes(), &second.to_be_bytes()].concat()
}
