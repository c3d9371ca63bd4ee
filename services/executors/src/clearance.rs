//! Proposes a call, waits a while for people if it needs them, and reports what became of it.

use std::pin::pin;

use api::Client;
use proto::{Approval, ApprovalRef, ApprovalStatus, Call, Decision, GetApprovalRequest, Outcome, Verdict, time};
use tonic::{Code, Status};

/// A larger result is reported without its text, and so is neither kept nor trusted.
const MAX_RESULT_BYTES: usize = 4 << 20;
/// How long past an approval's deadline the gate has to say that it expired.
const EXPIRY_GRACE: i64 = 5 * time::SECOND;

/// What came of seeking a clearance.
pub struct Sought {
    /// The last one. It still escalates if nobody has decided.
    pub decision: Decision,
    /// Whether its approval expired during the wait.
    pub has_expired: bool,
}

/// Proposes the call that `describe` gives, and asks for it anew each time that people have decided. It waits
/// for them until the wall clock reaches `until`, or `stop` ends. `waiting` hears of each decision that escalates.
pub async fn seek<E: From<Status>>(
    client: &Client,
    mut describe: impl FnMut() -> Result<Call, E>,
    until: i64,
    waiting: impl Fn(&Decision),
    stop: impl Future<Output = ()>,
) -> Result<Sought, E> {
    let (mut stop, mut call) = (pin!(stop), describe()?);
    loop {
        let decision = client.authorize(call).await?;
        let Some(approval) = awaited(&decision) else { return Ok(Sought { decision, has_expired: false }) };
        waiting(&decision);
        if time::now() >= until {
            return Ok(Sought { decision, has_expired: false });
        }
        let until = until.min(approval.expires_at.saturating_add(EXPIRY_GRACE));
        // Only the wait is ever abandoned: a proposal that was dropped could be cleared without our knowing.
        let settled = tokio::select! {
            settled = wait_for_people(client, &approval.id, until) => settled?,
            () = &mut stop => None,
        };
        call = match settled.map_or(ApprovalStatus::Pending, |approval| approval.status()) {
            ApprovalStatus::Pending => return Ok(Sought { decision, has_expired: false }),
            ApprovalStatus::Expired => return Ok(Sought { decision, has_expired: true }),
            // Under its id, only one of those who wait for an approval is cleared by it, and a call whose binds
            // have changed is denied, and does not merely ask again.
            _ => Call { id: decision.id, ..describe()? },
        };
    }
}

/// The approval that a call waits for, if it does.
pub fn awaited(decision: &Decision) -> Option<&ApprovalRef> {
    let waits = !decision.proceed && decision.verdict() == Verdict::Escalate;
    decision.approval.as_ref().filter(|_| waits)
}

/// What the model is told of a call that does not proceed.
pub fn refusal(decision: &Decision) -> String {
    match awaited(decision) {
        Some(approval) => format!("Tollbook: approval {} is pending. {}", approval.id, decision.message),
        None => format!("Tollbook denied this call. {}", decision.message),
    }
}

pub async fn report(client: &Client, mut outcome: Outcome) -> Result<(), Status> {
    outcome.result.take_if(|result| result.len() > MAX_RESULT_BYTES);
    client.report(outcome).await
}

/// Waits until an approval is no longer pending, or until the wall clock reaches `until`. It rides out a
/// restart of the gate, and gives None if the gate is still away at the end.
async fn wait_for_people(client: &Client, id: &str, until: i64) -> Result<Option<Approval>, Status> {
    loop {
        let left = (until - time::now()).clamp(0, 5 * time::MINUTE);
        let request = GetApprovalRequest { id: id.to_owned(), wait: format!("{}ms", left / 1_000_000 + 1) };
        let approval = match client.approval().get_approval(request).await {
            Err(status)
                if matches!(status.code(), Code::Unavailable | Code::Unknown | Code::Cancelled | Code::Internal) =>
            {
                None
            }
            answer => Some(answer?.into_inner()),
        };
        if time::now() >= until
            || approval.as_ref().is_some_and(|approval| approval.status() != ApprovalStatus::Pending)
        {
            return Ok(approval);
        }
        tokio::time::sleep(time::to_std(time::SECOND / 4)).await;
    }
}
