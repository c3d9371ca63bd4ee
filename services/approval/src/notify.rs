//! Tells people of approvals, by signed webhook or in Slack.
//!
//! Each receiver follows the ledger from a cursor of its own, so one that is down delays nothing else
//! and misses nothing over a restart.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use access::Access;
use delivery::{Backoff, Cursor, Secret, Signer};
use gate::view;
use proto::text::{Escaped, shorten};
use proto::{Approval, ApprovalChange, ApprovalStatus, time};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::card;

/// News that is older than this is dropped, so that a receiver that was long gone is not flooded.
const MAX_AGE: i64 = time::DAY;
/// Slack takes 3,000 characters in a section.
const SLACK_TEXT_BYTES: usize = 2_900;

/// One item of `notify` in `tollbook.yaml`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receiver {
    name: String,
    kind: Kind,
    url: Secret,
    /// Signs a webhook.
    secret: Option<Secret>,
    /// Whether the call's arguments and the agent's reason are sent too.
    #[serde(default)]
    include_args: bool,
    ca: Option<PathBuf>,
    proxy: Option<Secret>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Webhook,
    Slack,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Delivery(#[from] delivery::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error("{0}")]
    Setting(&'static str),
}

pub struct Notifier {
    receiver: Receiver,
    access: Arc<Access>,
    /// Where people reach this gate.
    public_url: String,
    url: reqwest::Url,
    signer: Option<Signer>,
    client: reqwest::Client,
    cursor: Cursor,
}

impl Receiver {
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Notifier {
    /// Paths in `receiver` are within `folder`, and so is its cursor. A new receiver begins with the
    /// approvals that are open.
    pub fn new(receiver: Receiver, access: Arc<Access>, folder: &Path, public_url: &str) -> Result<Self, Error> {
        if !delivery::is_plain_name(&receiver.name) {
            return Err(Error::Setting("its name must be 1 to 64 letters, digits, `-` and `_`"));
        }
        let signer = match (receiver.kind, &receiver.secret) {
            (Kind::Webhook, Some(secret)) => Some(Signer::new(&secret.reveal(folder)?)?),
            (Kind::Webhook, None) => return Err(Error::Setting("a webhook needs a `secret` to be signed with")),
            (Kind::Slack, _) => None,
        };
        let client =
            delivery::client(folder, receiver.ca.as_deref(), receiver.proxy.as_ref(), Duration::from_secs(15))?;
        let cursor = Cursor::new(folder, &format!("notify-{}", receiver.name))?;
        let head = access.store.head().seq;
        // A cursor that is ahead of a restored ledger would skip the approvals to come.
        if cursor.read()?.is_none_or(|seq| seq > head) {
            cursor.write(
                access.store.read(view::open_approvals)?.iter().map(|approval| approval.seq - 1).fold(head, u64::min),
            )?;
        }
        Ok(Self {
            url: receiver.url.url(folder)?,
            receiver,
            access,
            public_url: public_url.trim_end_matches('/').to_owned(),
            signer,
            client,
            cursor,
        })
    }

    pub fn name(&self) -> &str {
        &self.receiver.name
    }

    /// The last entry that the receiver has been told of.
    pub fn cursor(&self) -> u64 {
        self.cursor.read().ok().flatten().unwrap_or(0)
    }

    /// Says how far another node has come, so that this one could go on from there.
    pub fn keep_up_with(&self, seq: u64) -> Result<(), Error> {
        if seq != self.cursor() {
            self.cursor.write(seq.min(self.access.store.head().seq))?;
        }
        Ok(())
    }

    /// Runs until it is dropped. It may then be run again.
    pub async fn run(&self) {
        let (mut changed, mut backoff) = (self.access.store.watch_approvals(), Backoff::default());
        loop {
            match self.catch_up().await {
                Ok(()) if changed.changed().await.is_ok() => {}
                Ok(()) => return,
                Err(error) => {
                    tracing::error!(receiver = self.receiver.name, %error, "notifications are held up");
                    backoff.wait(None).await;
                }
            }
        }
    }

    async fn catch_up(&self) -> Result<(), Error> {
        loop {
            let after = self.cursor.read()?.unwrap_or(0);
            let changes = self.access.store.read(|state| view::approval_changes(state, after, 1))?;
            let Some(last) = changes.last() else { return Ok(()) };
            for change in changes.iter().filter(|change| change.status() != ApprovalStatus::Unspecified) {
                self.deliver(change).await?;
            }
            self.cursor.write(last.seq)?;
        }
    }

    async fn deliver(&self, change: &ApprovalChange) -> Result<(), Error> {
        let (mut backoff, name) = (Backoff::default(), &self.receiver.name);
        let opened = self.access.store.record(change.approval)?.entry.unwrap_or_default();
        let _span = access::trace::span("approval", "notify", &opened.traceparent);
        // Made anew for each attempt, since the approval may have been settled meanwhile.
        while let Some(request) = self.request(change)? {
            let (problem, asked) = match request.send().await {
                Ok(response) if response.status().is_success() => break,
                Ok(response) if delivery::is_refusal(response.status()) => {
                    tracing::error!(receiver = name, entry = change.seq, status = %response.status(), "the receiver refuses this notification");
                    break;
                }
                Ok(response) => (response.status().to_string(), delivery::retry_after(response.headers())),
                Err(error) => (delivery::describe(error), None),
            };
            tracing::warn!(
                receiver = name,
                entry = change.seq,
                problem,
                "a notification failed, and will be tried again"
            );
            backoff.wait(asked).await;
        }
        Ok(())
    }

    /// None if the receiver need not hear of this.
    fn request(&self, change: &ApprovalChange) -> Result<Option<reqwest::RequestBuilder>, Error> {
        let record = self.access.store.record(change.seq)?;
        let approval = self.access.store.read(|state| view::approval(state, &gate::approval_id(change.approval)))?;
        let Some(approval) = approval.filter(|_| time::now() - record.time() < MAX_AGE) else { return Ok(None) };
        let mut card = card::complete(&self.access, approval)?;
        if !self.receiver.include_args {
            (card.args, card.reason, card.binds) = Default::default();
        }
        let (link, request) =
            (format!("{}/approvals/{}", self.public_url, card.id), self.client.post(self.url.clone()));
        let Some(signer) = &self.signer else {
            let waits = change.status() == ApprovalStatus::Pending && card.status() == ApprovalStatus::Pending;
            return Ok(waits.then(|| request.json(&slack(&card, &link))));
        };
        let id = format!("{}-{}", record.hash.get(..24).unwrap_or_default(), card.id);
        let (kind, at) = (format!("approval.{}", change.status()), time::timestamp(record.time()).to_string());
        let body =
            json!({"type": kind, "timestamp": at, "data": {"approval": card, "link": link, "entry": record.place()}})
                .to_string();
        Ok(Some(signer.sign(request.header("content-type", "application/json"), &id, body.into())))
    }
}

/// Whatever an agent wrote goes into `plain_text`, where Slack acts on no markup and no mention.
fn slack(card: &Approval, link: &str) -> Value {
    let entities = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let plain = |label: &str, text: &str| {
        let whole = format!("{label}{}", Escaped(text));
        let cut = if whole.len() > SLACK_TEXT_BYTES { " (cut short: open the approval to see it all)" } else { "" };
        (!text.is_empty()).then(|| json!({"type": "section", "text": {"type": "plain_text", "emoji": false, "text": shorten(&whole, SLACK_TEXT_BYTES) + cut}}))
    };
    let title = format!("{} asks to call {}", card.agent, card.tool);
    let footer = format!(
        "<{}|Review {}> before {}, or run `tollbook approvals show {}`",
        entities(link),
        card.id,
        time::show(card.expires_at),
        card.id
    );
    let blocks = [
        plain("", &title),
        plain("Effect: ", &card.effect),
        plain("Why it needs approval: ", &card.explanation),
        plain("Arguments: ", card.args()),
        plain("The agent's own claim: ", &card.reason),
        Some(json!({"type": "section", "text": {"type": "mrkdwn", "verbatim": true, "text": footer}})),
    ];
    json!({"text": entities(&format!("{title}: {link}")), "unfurl_links": false, "blocks": blocks.into_iter().flatten().collect::<Vec<_>>()})
}
