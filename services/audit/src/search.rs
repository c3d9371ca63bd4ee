//! Finds entries.

use std::ops::{ControlFlow, RangeInclusive};

use ledger::Order;
use policies::json::{self, Json};
use policies::{Path, number};
use prost::Message;
use proto::{Event, ListEntriesRequest, ListEntriesResponse, Named, Record, Verdict};
use store::{Error, Store};
use tonic::Status;

use crate::index::{Index, Term};

const PAGE_BYTES: usize = 4 << 20;
/// A page ends once so many entries were read for it, so that no request takes long.
const PAGE_READS: u64 = 250_000;
/// Reading arguments is slow. Where their index leaves many entries, short pages let a search show its progress.
const ARGUMENT_PAGE_READS: u64 = 10_000;

/// The entries that `after`, `before`, `since` and `until` leave.
pub fn range(store: &Store, after: u64, before: u64, since: &str, until: &str) -> Result<RangeInclusive<u64>, Status> {
    let last_before = |field: &str, text: &str, default| {
        if text.trim().is_empty() {
            return Ok(default);
        }
        let time = proto::time::moment(text, proto::time::now())
            .map_err(|problem| Status::invalid_argument(format!("`{field}`: {problem}")))?;
        store.last_before(time).map_err(access::failed)
    };
    let last = last_before("until", until, store.head().seq)?.min(before.wrapping_sub(1));
    Ok(last_before("since", since, 0)?.max(after).saturating_add(1)..=last)
}

pub struct Filter {
    request: ListEntriesRequest,
    /// The ways to read a path, or none for anywhere, and a value.
    arg: Option<(Vec<Path>, String)>,
}

impl Filter {
    pub fn new(mut request: ListEntriesRequest) -> Result<Self, Status> {
        for text in
            [&mut request.kind, &mut request.agent, &mut request.tool, &mut request.rule, &mut request.fingerprint]
        {
            *text = text.trim().to_ascii_lowercase();
        }
        if !request.kind.is_empty() && !Event::KINDS.contains(&request.kind.as_str()) {
            return Err(Status::invalid_argument(format!("`kind` must be one of {}", Event::KINDS.join(", "))));
        } else if (1..8).contains(&request.fingerprint.len()) {
            return Err(Status::invalid_argument("give at least 8 digits of the `fingerprint`"));
        }
        let arg = |text: &str| {
            let (path, value) =
                text.split_once('=').ok_or_else(|| "expected PATH=VALUE, or =VALUE for any argument".to_owned())?;
            // Policies write `args.to`, and a tool may also have an argument that is named `args`.
            let readings = [Some(path), path.strip_prefix("args.")].into_iter().flatten();
            let paths = readings.filter(|path| !path.is_empty()).map(Path::parse).collect::<Result<_, _>>()?;
            Ok::<_, String>((paths, value.to_owned()))
        };
        let arg = (!request.arg.is_empty())
            .then(|| arg(&request.arg))
            .transpose()
            .map_err(|problem| Status::invalid_argument(format!("`arg`: {problem}")))?;
        Ok(Self { request, arg })
    }

    pub fn page(&self, store: &Store, index: &Index) -> Result<ListEntriesResponse, Status> {
        let ListEntriesRequest { after, before, since, until, limit, newest_first, .. } = &self.request;
        let mut page = ListEntriesResponse { head: store.head().seq, ..ListEntriesResponse::default() };
        let range = range(
            store,
            *after,
            if *before == 0 { page.head + 1 } else { (*before).min(page.head + 1) },
            since,
            until,
        )?;
        let (limit, mut bytes, mut reads) = (if *limit == 0 { 100 } else { (*limit).min(10_000) as usize }, 0, 0);
        let (order, end) =
            if *newest_first { (Order::Descending, *range.start()) } else { (Order::Ascending, *range.end()) };
        let (list, terms) = self.terms();
        let most_reads = if self.arg.is_some() { ARGUMENT_PAGE_READS } else { PAGE_READS };
        let mut take = |record: Record| {
            let seq = record.seq;
            if self.matches(&record) {
                bytes += record.encoded_len();
                page.entries.push(record);
            }
            reads += 1;
            page.next = if seq != end && (page.entries.len() >= limit || bytes > PAGE_BYTES || reads >= most_reads) {
                seq
            } else {
                0
            };
            if page.next == 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let mut search = |range| index.stretches(range, (list, &terms), order, |it| read(store, it, order, &mut take));
        let searched = match (&self.arg, list, terms.as_slice(), order) {
            (None, None, [], Order::Ascending) => read(store, range, order, &mut take).map(drop),
            (None, ..) => index.catch_up(store, || true).and_then(|()| search(range).map(drop)),
            (Some((_, value)), ..) => {
                index.catch_up(store, || true).and_then(|()| index.values.stretches(range, value, order, search))
            }
        };
        searched.map(|()| page).map_err(access::failed)
    }

    fn terms(&self) -> (Option<Term>, Vec<Term>) {
        let ListEntriesRequest { kind, agent, run, tool, rule, fingerprint, .. } = &self.request;
        let fields = [
            ("kind", kind.as_str()),
            ("agent", agent),
            ("tool", tool),
            ("rule", rule),
            ("verdict", self.request.verdict().name()),
            ("fingerprint", fingerprint.get(..8).unwrap_or_default()),
        ];
        let terms =
            fields.into_iter().filter(|(_, value)| !value.is_empty()).map(|(field, value)| Term::new(field, value));
        ((!run.is_empty()).then(|| Term::new("run", run)), terms.collect())
    }

    fn matches(&self, record: &Record) -> bool {
        let ListEntriesRequest { kind, agent, run, tool, rule, fingerprint, .. } = &self.request;
        let is = |wanted: &str, found: &str| wanted.is_empty() || wanted.eq_ignore_ascii_case(found);
        let Some(event) = record.event() else { return true };
        let (subject, decided) = (
            event.subject(),
            if let Event::Decision(decided) | Event::Preapproval(decided) = event { Some(decided) } else { None },
        );
        let decision = decided.and_then(|decided| decided.decision.as_ref());
        let tool_called = if let Event::Outcome(reported) = event {
            &reported.tool
        } else {
            decided.map_or("", |decided| &decided.tool)
        };
        is(kind, event.kind())
            && gate::is_within(subject.0, agent)
            && (run.is_empty() || run == subject.1)
            && is(tool, tool_called)
            && (self.request.verdict() == Verdict::Unspecified
                || decision.is_some_and(|decision| decision.verdict == self.request.verdict))
            && (rule.is_empty()
                || decided.is_some_and(|decided| decided.findings.iter().any(|finding| is(rule, &finding.rule))))
            && decision.map_or("", |decision| &decision.fingerprint).starts_with(fingerprint)
            && self.arg.as_ref().is_none_or(|(paths, value)| has_argument(record, paths, value))
    }
}

/// Numbers match by value, so `amount=2.5` finds `2.50`.
fn has_argument(record: &Record, paths: &[Path], wanted: &str) -> bool {
    let (args, amount) = (record.body.as_ref().map_or("", |body| body.args()), number::parse(wanted));
    let could_hold =
        amount.is_some() || wanted.contains(|c: char| c.is_control() || c == '"' || c == '\\') || args.contains(wanted);
    let Some(Ok(args)) = could_hold.then(|| json::read(args.as_bytes())) else { return false };
    let mut found = false;
    let mut look = |value: &Json| {
        json::leaves(value, &mut |text| {
            found |= text == wanted || (amount.is_some() && value.is_number() && number::parse(text) == amount)
        })
    };
    match paths {
        [_, ..] => paths.iter().for_each(|path| path.visit(&args, &mut look)),
        [] => args.as_object().into_iter().flat_map(|fields| fields.values()).for_each(look),
    }
    found
}

/// Visits a stretch of entries, which must be short if it is to be read backwards.
pub fn read(
    store: &Store,
    stretch: RangeInclusive<u64>,
    order: Order,
    visit: &mut impl FnMut(Record) -> ControlFlow<()>,
) -> Result<ControlFlow<()>, Error> {
    let count = (*stretch.end() + 1).saturating_sub(*stretch.start()) as usize;
    if count == 1 || order == Order::Descending {
        for seq in stretch.rev() {
            if visit(store.record(seq)?).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
    } else {
        for record in store.records(stretch.start() - 1)?.take(count) {
            if visit(record?).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// Visits the entries in `range` that have a listed term and that `visit` must check for itself.
pub fn listed(
    store: &Store,
    index: &Index,
    term: Term,
    range: RangeInclusive<u64>,
    mut visit: impl FnMut(Record) -> ControlFlow<()>,
) -> Result<(), Error> {
    let read = |stretch| read(store, stretch, Order::Ascending, &mut visit);
    index.stretches(range, (Some(term), &[]), Order::Ascending, read).map(drop)
}
