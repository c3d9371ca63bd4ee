//! Executors: programs that propose a call, and run it only if the gate says `proceed`.

pub mod binds;
pub mod catalog;
pub mod clearance;
pub mod exec;
pub mod hook;
pub mod paths;

use api::Client;
use proto::{Approval, ApprovalStatus, GetApprovalRequest, time};
use tonic::{Code, Status};

/// Waits until an approval is no longer pending, or until the wall clock reaches `until`. It rides out a
/// restart of the gate, and gives None if the gate is still away at the end.
pub async fn wait_for_people(client: &Client, id: &str, until: i64) -> Result<Option<Approval>, Status> {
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
