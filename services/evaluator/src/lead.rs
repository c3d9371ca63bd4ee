//! Takes the lead: alone at once, or in a cluster whenever it is this node's turn.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use access::Access;
use feed::{Member, Publisher, Turn};
use gate::{Command, PolicyChange, Refusal, Request, view};
use policies::Policy;
use proto::{CreateTokenRequest, Leader, Role};
use tokio::sync::oneshot;

use crate::Evaluator;
use crate::batch::{Batch, Setback, own};
use crate::writer::Writer;

/// What the server's folder brings to the ledger.
#[derive(Clone, Default)]
pub struct Opening {
    /// It is applied if it differs from the last that came from there.
    pub policy: Option<Arc<Policy>>,
    pub discard_spending: bool,
    /// Becomes the first admin's token, if the ledger is new.
    pub admin_token: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Setback(#[from] Setback),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("a new ledger needs a policy and an admin token")]
    NothingToBeginWith,
    #[error("cannot start the writer: {0}")]
    Thread(std::io::Error),
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        Self::Setback(error.into())
    }
}

impl Evaluator {
    /// Leads a ledger that no other node shares.
    pub fn lead_alone(&self, opening: Opening) -> Result<(), Error> {
        self.lead(None, self.opening(opening)?).map(drop)
    }

    /// Whether it could apply this opening. In a cluster that comes only after the server has started.
    pub fn check(&self, opening: &Opening) -> Result<(), Refusal> {
        opening.policy.iter().try_for_each(|policy| self.0.sources.check(policy))
    }

    /// Follows and leads by turns, until it is dropped. `opening` counts only for the first leader: a
    /// standby's folder may hold a policy that is long out of date.
    pub async fn take_part(self, member: Arc<Member>, opening: Opening) {
        loop {
            let turn = member.follow().await;
            let node = member.node();
            let ended = match tokio::task::block_in_place(|| {
                self.take_turn(turn, Leader { node: node.name, url: node.url }, &opening)
            }) {
                Ok(mut ended) => {
                    member.set_lead(Ok(()));
                    tracing::info!("this node leads");
                    tokio::select! {
                        ended = &mut ended => ended.ok().map(Error::Setback),
                        () = member.asked_to_yield() => {
                            // First, so that new requests wait for the next leader and are not refused.
                            member.set_lead(Err("it gave up the lead, as it was told to".to_owned()));
                            self.stop().await;
                            ended.await.ok().map(Error::Setback)
                        }
                    }
                }
                Err(error) => Some(error),
            };
            match ended {
                Some(Error::Setback(setback @ Setback::Stream(_))) => member.set_lead(Err(setback.to_string())),
                None | Some(Error::Refused(Refusal::Unauthenticated)) => {}
                Some(error) => member.raise_alarm(&error.to_string()),
            }
        }
    }

    fn take_turn(&self, turn: Turn, leader: Leader, opening: &Opening) -> Result<oneshot::Receiver<Setback>, Error> {
        let mut first = if turn.is_first { self.opening(opening.clone())? } else { Vec::new() };
        // The last leader resumes with a batch that has no entry, which fences others just as well.
        if turn.ordered_by.is_some()
            || self.0.access.store.read(view::leader)?.is_none_or(|last| last.node != leader.node)
        {
            first.push(Request { principal: turn.ordered_by, ..own(Command::Lead(leader)) });
        }
        // The leader before may have ended between an erasure and its purge.
        if !self.0.access.store.read(|state| view::erased(state, 0))?.is_empty() {
            turn.publisher.purge();
        }
        self.lead(Some(turn.publisher), first)
    }

    fn opening(&self, opening: Opening) -> Result<Vec<Request>, Error> {
        self.check(&opening)?;
        Ok(first_commands(&self.0.access, opening)?.into_iter().map(own).collect())
    }

    /// Commits `first`, and starts the writer. The receiver hears of the setback that ends it, and is closed
    /// if it is stopped in good order. By then the writer is gone.
    fn lead(&self, feed: Option<Publisher>, first: Vec<Request>) -> Result<oneshot::Receiver<Setback>, Error> {
        let mut batch = Batch::new(&self.0.access, feed.is_some())?;
        let mut writer = Writer { access: self.0.access.clone(), feed };
        for request in first {
            batch.decide(request)?;
        }
        writer.commit(batch.seal()?)?;

        let ((end, ended), this) = (oneshot::channel(), self.0.clone());
        self.0.desk.open(batch);
        let run = move || {
            let ran = std::panic::catch_unwind(AssertUnwindSafe(|| writer.run(&this.desk)));
            let setback = ran.unwrap_or(Err(Setback::Interrupted)).err();
            let cause = setback.as_ref().map_or_else(|| "this node has ceased to lead".to_owned(), Setback::to_string);
            let stops = this.desk.close(&cause);
            match &setback {
                Some(Setback::Store(_) | Setback::Interrupted) => {
                    tracing::error!("{cause}");
                    this.failure.send_replace(Some(cause));
                }
                Some(Setback::Stream(_)) => tracing::warn!("{cause}"),
                None => {}
            }
            drop((this, stops));
            let _ = setback.map(|setback| end.send(setback));
        };
        let started = std::thread::Builder::new().name("writer".to_owned()).spawn(run);
        started.inspect_err(|_| drop(self.0.desk.close("the writer did not start"))).map_err(Error::Thread)?;
        Ok(ended)
    }
}

fn first_commands(access: &Access, opening: Opening) -> Result<Vec<Command>, Error> {
    let (genesis, versions) = access.store.read(|state| (view::genesis(state), view::policies(state)))?;
    let last_file = versions
        .iter()
        .flat_map(|version| &version.policy)
        .map(|policy| &policy.file_digest)
        .rfind(|digest| !digest.is_empty());
    let policy = opening.policy.filter(|policy| Some(&policy.file_digest) != last_file).map(|policy| {
        Command::ApplyPolicy(PolicyChange {
            policy,
            from_file: true,
            discard_spending: opening.discard_spending,
            restores: 0,
        })
    });
    match (genesis, policy, opening.admin_token) {
        (Some(_), policy, _) => Ok(policy.into_iter().collect()),
        (None, Some(policy), Some(token)) => {
            let admin = CreateTokenRequest {
                name: "admin".to_owned(),
                role: Role::Admin.into(),
                ..CreateTokenRequest::default()
            };
            Ok(vec![
                Command::Genesis(api::fresh_key()),
                policy,
                Command::CreateToken(admin, gate::token_digest(&token)),
            ])
        }
        _ => Err(Error::NothingToBeginWith),
    }
}

/// 192 random bits, under a prefix by which scanners, ours too, know it for a secret.
pub fn new_token() -> String {
    format!("tbk_{}", hex::encode(rand::random::<[u8; 24]>()))
}
