//! Gathers entries and the state's changes, and commits them as one synced batch.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use gate::view;
use ledger::{Batch, Head, Stored};
use prost::Message;
use proto::{Entry, Event, Record};

use crate::overlay::{Changes, listed};
use crate::{Error, Overlay, Store};

/// There must be no more than one for a store. After any error it must be dropped.
pub struct Writer {
    pub state: Overlay,
    store: Arc<Store>,
    batch: Batch,
    entry: Vec<u8>,
    body: Vec<u8>,
}

/// A batch that takes no more. Another thread may commit it while the writer goes on with the next.
pub struct Sealed {
    store: Arc<Store>,
    batch: Batch,
    changes: Arc<Changes>,
}

impl Writer {
    pub fn new(store: Arc<Store>) -> Self {
        Self {
            state: Overlay::new(store.ledger.state()),
            batch: store.ledger.batch(),
            store,
            entry: Vec::new(),
            body: Vec::new(),
        }
    }

    /// Links a record that the gate has already applied to the state, and gives it its hash.
    pub fn append(&mut self, record: &mut Record) -> Result<(), Error> {
        encode(record.entry.as_ref(), &mut self.entry);
        encode(record.body.as_ref(), &mut self.body);
        let head = self.store.ledger.append(
            &mut self.batch,
            &self.entry,
            record.body.as_ref().map(|_| self.body.as_slice()),
        )?;
        if head.seq != record.seq {
            return Err(Error::State(format!("the gate made entry {}, and the ledger is at {}", record.seq, head.seq)));
        }
        record.hash = crate::hex(head.hash);
        self.erase(record.event())
    }

    /// Takes in an entry that another ledger made: checks its link, and applies it to the state.
    pub fn follow(&mut self, stored: &Stored) -> Result<Entry, Error> {
        self.store.ledger.append_stored(&mut self.batch, stored)?;
        let entry = crate::decode_entry(stored)?;
        gate::apply(&mut self.state, stored.link.seq, &entry);
        self.erase(entry.event.as_ref()).map(|()| entry)
    }

    fn erase(&mut self, event: Option<&Event>) -> Result<(), Error> {
        let Some(Event::Erasure(erased)) = event else { return Ok(()) };
        Ok(erased.spans.iter().try_for_each(|span| self.store.ledger.erase(&mut self.batch, span.first..=span.last))?)
    }

    /// The newest entry, committed or not.
    pub fn head(&self) -> Head {
        self.batch.head()
    }

    /// Gives the entries that were appended since this was last called, as they are stored.
    pub fn copies(&mut self) -> Vec<Stored> {
        self.batch.copies.replace(Vec::new()).unwrap_or_default()
    }

    /// The size of what is waiting to be committed.
    pub fn bytes(&self) -> usize {
        self.batch.bytes()
    }

    /// On return, all that was appended is synced to disk, and readers see it.
    pub fn commit(&mut self) -> Result<(), Error> {
        self.seal()?.commit()
    }

    /// What it gives must be committed before this is called again, or else the writer dropped.
    pub fn seal(&mut self) -> Result<Sealed, Error> {
        self.state.check()?;
        Ok(Sealed { store: self.store.clone(), batch: self.batch.take(), changes: self.state.seal() })
    }
}

impl Sealed {
    /// Its newest entry.
    pub fn head(&self) -> Head {
        self.batch.head()
    }

    /// On return it is synced to disk, and readers see it.
    pub fn commit(self) -> Result<(), Error> {
        let (head, Self { store, batch, changes }) = (self.head(), self);
        if head == store.head() {
            return Ok(());
        }
        store.ledger.commit(batch, listed(&changes))?;
        let any_changed = |is_wanted: fn(&[u8]) -> bool| changes.keys().any(|key| is_wanted(key));
        if any_changed(view::is_identity_change) {
            store.identities.fetch_add(1, Ordering::Release);
        }
        store.head.send_replace(head.seq);
        if any_changed(view::is_approval_change) {
            store.approvals.send_replace(());
        }
        if any_changed(view::is_erasure) {
            store.erasures.send_replace(());
        }
        Ok(())
    }
}

fn encode(message: Option<&impl Message>, out: &mut Vec<u8>) {
    out.clear();
    // A `Vec` always has room.
    let _ = message.map(|message| message.encode(out));
}
