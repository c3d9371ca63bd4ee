//! Works out which bodies an erasure is for.

use std::collections::BTreeSet;
use std::ops::{ControlFlow, RangeInclusive};

use access::failed;
use ledger::Order;
use proto::{EraseRequest, Event, Record, Span};
use store::Store;
use tonic::Status;

use crate::index::{Index, Term};
use crate::search;

/// Empty if none of the entries has a body left.
pub fn spans(store: &Store, index: &Index, request: &EraseRequest) -> Result<Vec<Span>, Status> {
    let head = store.head().seq;
    if u8::from(request.call != 0) + u8::from(!request.run.is_empty()) + u8::from(!request.until.trim().is_empty()) != 1
    {
        return Err(Status::invalid_argument("give exactly one of `call`, `run` and `until`"));
    }
    match (request.call, request.run.as_str(), request.until.trim()) {
        (0, "", until) => {
            Ok(store.with_bodies(*search::range(store, 0, 0, "", until)?.end()).map_err(failed)?.into_iter().collect())
        }
        (0, run, _) => find(store, index, 1..=head, run, "", |event| event.subject().1 == run)?
            .ok_or_else(|| Status::not_found("no entry belongs to a run of this name")),
        (seq, ..) => {
            let record = (seq <= head).then(|| store.record(seq)).transpose().map_err(failed)?;
            let event = record.as_ref().and_then(Record::event).filter(|event| names(event).next().is_some());
            let event =
                event.ok_or_else(|| Status::not_found(format!("entry {seq} is neither a decision nor an outcome")))?;
            let ((agent, run), mut known) = (event.subject(), names(event).collect::<BTreeSet<_>>());
            // An entry that is found may give the call another name, which an earlier entry has.
            loop {
                let count = known.len();
                let spans = find(store, index, 1..=head, run, agent, |event| {
                    let is_of_call = event.subject() == (agent, run) && names(event).any(|name| known.contains(&name));
                    known.extend(names(event).filter(|_| is_of_call));
                    is_of_call
                })?;
                if known.len() == count {
                    return Ok(spans.unwrap_or_default());
                }
            }
        }
    }
}

/// What an entry knows its call by, within an agent's run. An approval ahead of time may have no call id.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    Id(String),
    Approval(String),
}

fn names(event: &Event) -> impl Iterator<Item = Name> {
    let (id, approval) = match event {
        Event::Decision(decided) | Event::Preapproval(decided) => {
            decided.decision.as_ref().map_or((None, None), |it| (Some(&it.id), it.approval.as_ref()))
        }
        Event::Outcome(reported) => (Some(&reported.id), None),
        _ => (None, None),
    };
    let id = id.filter(|id| !id.is_empty()).map(|id| Name::Id(id.clone()));
    id.into_iter().chain(approval.map(|approval| Name::Approval(approval.id.clone())))
}

/// The wanted entries that have a body. None if no entry is wanted.
fn find(
    store: &Store,
    index: &Index,
    range: RangeInclusive<u64>,
    run: &str,
    agent: &str,
    mut is_wanted: impl FnMut(&Event) -> bool,
) -> Result<Option<Vec<Span>>, Status> {
    let mut spans = None::<Vec<Span>>;
    let mut visit = |record: Record| {
        if record.event().is_some_and(&mut is_wanted) {
            spans.get_or_insert_default().extend(record.body.map(|_| Span { first: record.seq, last: record.seq }));
        }
        ControlFlow::Continue(())
    };
    let (list, terms) = ((!run.is_empty()).then(|| Term::new("run", run)), [Term::new("agent", agent)]);
    index.catch_up(store, || true).map_err(failed)?;
    index
        .stretches(range, (list, &terms), Order::Ascending, |stretch| {
            search::read(store, stretch, Order::Ascending, &mut visit)
        })
        .map(|_| spans.map(gate::merged))
        .map_err(failed)
}
