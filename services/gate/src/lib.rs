//! The state machine: calls, approvals, identities, limits and halts.
//!
//! Deciding reads the [`State`] and gives events; [`apply`] changes the state by an event alone. Neither
//! uses a clock, randomness, I/O or unordered iteration, so the live gate, `tollbook decide` and replay
//! reach the same verdicts. Events carry their effects, so a new release cannot change the past.

mod apply;
mod approvals;
mod calls;
mod erasures;
mod halts;
mod identities;
mod outcomes;
mod pools;
mod principal;
mod provenance;
pub mod replay;
mod state;
mod tables;
pub mod view;

use std::sync::Arc;

use policies::{Key, Policy, Proposal};
use proto::{Ballot, Body, CreateTokenRequest, Entry, Event, HaltRequest, PolicyApplied, Record, RevokeRequest, Role};

pub use apply::apply;
pub use approvals::{approval_id, approval_seq};
pub use calls::Prepared;
pub use erasures::{covers, merged};
pub use identities::{Delegation, MAX_DEPTH, is_within};
pub use outcomes::{Report, RunRequest};
pub use principal::{Principal, TokenDigest, token_digest};
pub use state::{Memory, Order, State, StateMut};
pub use tables::is_hot;

/// A request to change something.
pub enum Command {
    /// Begins a ledger with this id.
    Genesis(String),
    Propose(Box<Prepared>),
    Report(Box<Report>),
    StartRun(RunRequest),
    Delegate(Delegation, TokenDigest),
    CreateToken(CreateTokenRequest, TokenDigest),
    Revoke(RevokeRequest),
    ApplyPolicy(PolicyChange),
    Vote {
        ballot: Ballot,
        approve: bool,
    },
    Preapprove {
        agent: String,
        proposal: Box<Proposal>,
        comment: String,
        ttl: Option<i64>,
    },
    Halt(HaltRequest),
    Resume(HaltRequest),
    Erase(proto::Erased),
    /// Records that an evaluator takes the lead.
    Lead(proto::Leader),
    /// Only lets time pass, so that approvals expire.
    Tick,
}

pub struct PolicyChange {
    pub policy: Arc<Policy>,
    /// Whether the server read it from its own folder.
    pub from_file: bool,
    pub discard_spending: bool,
    /// The version that it restores, or 0.
    pub restores: u64,
}

/// A command, and where it came from.
pub struct Request {
    /// None for the gate's own process, which may do anything.
    pub principal: Option<Arc<Principal>>,
    pub traceparent: String,
    pub command: Command,
}

/// Why a command was not carried out. A denied call is no refusal: it is an answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the token is unknown or was revoked")]
    Unauthenticated,
    #[error("{}", proto::tokens::hide(.0))]
    Forbidden(String),
    #[error("{}", proto::tokens::hide(.0))]
    Invalid(String),
    #[error("{}", proto::tokens::hide(.0))]
    NotFound(String),
    #[error("{}", proto::tokens::hide(.0))]
    Conflict(String),
}

pub struct Gate {
    policy: Arc<Policy>,
    key: Key,
    /// Of the newest entry.
    seq: u64,
    time: i64,
    /// No approval expires before this. It spares each command a look at the deadlines.
    next_deadline: i64,
    caps_approvals: bool,
}

/// What deciding may read.
struct Context<'a> {
    state: &'a dyn State,
    policy: &'a Arc<Policy>,
    key: &'a Key,
    now: i64,
    /// The number that the first event will get.
    seq: u64,
    caps_approvals: bool,
}

/// The events that a command leads to. The first is its answer.
#[derive(Default)]
struct Ruling {
    events: Vec<Event>,
    /// Of the first event.
    body: Option<Body>,
    /// Set if the events record a refusal.
    refusal: Option<Refusal>,
}

impl From<Event> for Ruling {
    fn from(event: Event) -> Self {
        Self { events: vec![event], ..Self::default() }
    }
}

impl Gate {
    /// A gate whose state has taken in `seq` entries, the last at `time`, and has `policy` in force.
    pub fn new(policy: Arc<Policy>, key: Key, seq: u64, time: i64) -> Self {
        Self { policy, key, seq, time, next_deadline: i64::MIN, caps_approvals: true }
    }

    /// For where nobody votes, and so approvals would only pile up against their cap.
    pub fn unattended(self) -> Self {
        Self { caps_approvals: false, ..self }
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    /// When [`Command::Tick`] may next have something to do.
    pub fn next_deadline(&self) -> i64 {
        self.next_deadline
    }

    /// Decides a request and applies its events. They are added to `out`, after any expiries that were
    /// due, and must all be recorded even if the request is refused. Gives the place in `out` of the
    /// answer, or None if there was nothing to do.
    pub fn execute(
        &mut self,
        state: &mut dyn StateMut,
        request: Request,
        now: i64,
        out: &mut Vec<Record>,
    ) -> Result<Option<usize>, Refusal> {
        self.time = self.time.max(now);
        if self.time >= self.next_deadline {
            let (expiries, next_deadline) = approvals::due(state, self.time);
            self.next_deadline = next_deadline;
            out.extend(
                expiries
                    .into_iter()
                    .map(|event| self.record(state, Entry { event: Some(event), ..Entry::default() }, None)),
            );
        }

        let Request { principal, traceparent, command } = request;
        let next_policy = if let Command::ApplyPolicy(change) = &command { Some(change.policy.clone()) } else { None };
        let Ruling { events, mut body, refusal } = self.context(state).decide(principal.as_deref(), command)?;
        self.policy = next_policy.unwrap_or_else(|| self.policy.clone());

        let answer = (!events.is_empty()).then_some(out.len());
        let actor = principal.as_deref().map_or("", Principal::name);
        for event in events {
            let by_breaker = matches!(&event, Event::Halt(halted) if !halted.pool.is_empty());
            let actor = if by_breaker { String::new() } else { actor.to_owned() };
            let entry = Entry { time: 0, actor, traceparent: traceparent.clone(), event: Some(event) };
            out.push(self.record(state, entry, body.take()));
        }
        refusal.map_or(Ok(answer), Err)
    }

    /// The same where nothing is recorded, giving only the answer.
    pub fn answer(&mut self, state: &mut dyn StateMut, request: Request, now: i64) -> Result<Option<Event>, Refusal> {
        let mut records = Vec::new();
        Ok(self.execute(state, request, now, &mut records)?.and_then(|place| records.swap_remove(place).entry?.event))
    }

    fn context<'a>(&'a self, state: &'a dyn State) -> Context<'a> {
        Context {
            state,
            policy: &self.policy,
            key: &self.key,
            now: self.time,
            seq: self.seq + 1,
            caps_approvals: self.caps_approvals,
        }
    }

    fn record(&mut self, state: &mut dyn StateMut, mut entry: Entry, body: Option<Body>) -> Record {
        self.seq += 1;
        entry.time = self.time;
        apply(state, self.seq, &entry);
        if let Some(Event::Decision(decided) | Event::Preapproval(decided)) = &entry.event
            && let Some(approval) = decided.effects.as_ref().and_then(|effects| effects.opens.as_ref())
        {
            self.next_deadline = self.next_deadline.min(approval.expires_at);
        }
        Record { seq: self.seq, entry: Some(entry), body, ..Record::default() }
    }
}

impl Command {
    /// Who may send this. Anyone may try to vote, so that the attempt is recorded.
    pub fn roles(&self) -> &'static [Role] {
        match self {
            Self::Genesis(_) | Self::Tick => &[],
            Self::Propose(_) | Self::Report(_) | Self::StartRun(_) | Self::Delegate(..) => &[Role::Agent],
            Self::CreateToken(..) | Self::ApplyPolicy(_) | Self::Resume(_) | Self::Erase(_) | Self::Lead(_) => {
                &[Role::Admin]
            }
            Self::Revoke(_) => &[Role::Admin, Role::Agent],
            Self::Vote { .. } => &[Role::Agent, Role::Approver, Role::Auditor, Role::Monitor, Role::Admin],
            Self::Preapprove { .. } => &[Role::Approver, Role::Admin],
            Self::Halt(HaltRequest { agent: Some(_), .. }) => &[Role::Monitor, Role::Approver, Role::Admin],
            Self::Halt(_) => &[Role::Monitor, Role::Admin],
        }
    }
}

impl Context<'_> {
    fn decide(&self, principal: Option<&Principal>, command: Command) -> Result<Ruling, Refusal> {
        if let Some(principal) = principal {
            principal.require(command.roles())?;
            // A call whose token was revoked on its way here is denied, and so recorded.
            if !matches!(command, Command::Propose(_)) && !principal.is_live(self.state) {
                return Err(Refusal::Unauthenticated);
            }
        }
        let sender = || principal.ok_or(Refusal::Unauthenticated);
        match command {
            Command::Genesis(ledger) => Ok(Event::Genesis(proto::Genesis { ledger, key_id: self.key.id() }).into()),
            Command::Propose(prepared) => Ok(self.propose(*prepared)),
            Command::Report(report) => self.report(*report),
            Command::StartRun(request) => self.start_run(request),
            Command::Delegate(delegation, digest) => self.delegate(sender()?, delegation, digest),
            Command::CreateToken(request, digest) => self.create_token(request, digest),
            Command::Revoke(request) => self.revoke(principal, &request),
            Command::ApplyPolicy(change) => self.apply_policy(&change),
            Command::Vote { ballot, approve } => self.vote(sender()?, &ballot, approve),
            Command::Preapprove { agent, proposal, comment, ttl } => {
                self.preapprove(sender()?, &agent, *proposal, &comment, ttl)
            }
            Command::Halt(request) => self.halt(principal.map_or("", Principal::name), &request),
            Command::Resume(request) => self.resume(&request),
            Command::Erase(erased) => self.erase(erased),
            Command::Lead(leader) => Ok(Event::Leader(leader).into()),
            Command::Tick => Ok(Ruling::default()),
        }
    }

    fn apply_policy(&self, change: &PolicyChange) -> Result<Ruling, Refusal> {
        let policy = &change.policy;
        if let Some(limit) = pools::discarded(self.state, self.policy, policy).filter(|_| !change.discard_spending) {
            return Err(Refusal::Conflict(format!(
                "limit `{limit}` has spending that this policy would forget, because its id, `sum`, `per` or kind of window changed; \
                 if that is meant, confirm it with `--discard-spending`"
            )));
        }
        let applied = PolicyApplied {
            id: policy.id.clone(),
            version: view::policy(self.state, 0).and_then(|current| current.policy).map_or(0, |policy| policy.version)
                + 1,
            files: policy.files.clone(),
            file_digest: if change.from_file { policy.file_digest.clone() } else { String::new() },
            shadow: policy.shadow,
            restores: change.restores,
        };
        Ok(Event::Policy(applied).into())
    }

    /// A person's comment or reason, made safe to keep in an entry.
    fn remark(&self, text: &str) -> String {
        proto::text::shorten(&self.key.scrub(text.trim()), 4096)
    }
}
