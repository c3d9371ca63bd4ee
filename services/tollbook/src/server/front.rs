//! Where each request goes: to a service of this process, or on to the node that does that work.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use api::{Problem, UNSERVED};
use axum::Router;
use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, HOST};
use axum::http::{HeaderValue, Request, Version};
use axum::response::{IntoResponse, Response};
use feed::{Member, Role};
use proto::Node;
use tonic::Status;
use tower::ServiceExt;

use super::intake::{self, Intake};

/// Marks a request that another node passed on, so that none goes round in circles.
const FORWARDED: &str = "tollbook-forwarded";
/// How long a request waits for some node to take up its role. That rides out most changes of leader.
const WAIT_FOR_NODE: Duration = Duration::from_secs(4);

const AUDIT_PATHS: [&str; 9] =
    ["entries", "explanation", "timeline", "report", "replay", "checkpoint", "proofs", "bundle", "erasures"];

pub struct Front {
    /// For health and metrics, which a node answers even before it has a ledger.
    pub probes: Router,
    pub intake: Intake,
    pub services: OnceLock<Services>,
    pub member: Option<Arc<Member>>,
}

pub struct Services {
    pub http: Router,
    pub grpc: Router,
}

/// Who can answer a request.
#[derive(Clone, Copy)]
enum Answerer {
    ThisNode,
    /// Any node that has the role.
    Any(Role),
    /// The leader, or the one node that holds the sinks' cursors and the candidate.
    InCharge(Role),
}

impl Front {
    pub async fn answer(self: Arc<Self>, request: Request<Body>) -> Result<Response, Infallible> {
        let is_grpc =
            request.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"));
        // Boxed, since the future is large and a gate by itself never comes here.
        let mut request = match &self.member {
            None => request,
            Some(member) => match Box::pin(self.place(member, request)).await {
                Ok(request) => request,
                Err(elsewhere) => return Ok(elsewhere.unwrap_or_else(|status| refusal(status, is_grpc))),
            },
        };
        let router =
            self.services.get().map_or(&self.probes, |services| if is_grpc { &services.grpc } else { &services.http });
        match self.intake.take(&mut request, is_grpc) {
            Ok(share) => Ok(intake::until_sent(router.clone().oneshot(request).await?, share)),
            Err(status) => Ok(refusal(status, is_grpc)),
        }
    }

    /// Gives the request back if this node is to answer it, and is ready to.
    async fn place(&self, member: &Member, request: Request<Body>) -> Result<Request<Body>, Result<Response, Status>> {
        let (path, deadline) = (request.uri().path(), tokio::time::Instant::now() + WAIT_FOR_NODE);
        // The services are set up a moment after there is a ledger.
        let is_setting_up =
            || self.services.get().is_none() && matches!(member.node(), Node { seq: 1.., alarm: false, .. });
        while is_setting_up() && tokio::time::Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let (role, any) = match answerer(path) {
            Answerer::ThisNode if self.services.get().is_some() || ["/healthz", "/metrics"].contains(&path) => {
                return Ok(request);
            }
            Answerer::ThisNode => {
                return Err(Err(unserved(&format!("this node has no ledger yet: {}", member.node().trouble))));
            }
            Answerer::Any(role) => (role, true),
            Answerer::InCharge(role) => (role, false),
        };
        let is_forwarded = request.headers().contains_key(FORWARDED);
        loop {
            let is_able = self.services.get().is_some()
                && if role == Role::Evaluator { member.leads() } else { member.has(role) };
            let other = (!is_able || !(any || role == Role::Evaluator))
                .then(|| member.other_in_charge(role))
                .flatten()
                .filter(|_| !is_forwarded);
            match other {
                Some((node, client)) => return Err(forward(member, role, &node.name, &client, request).await),
                None if is_able => {
                    return member.catch_up().await.map(|()| request).map_err(|status| Err(unserved(status.message())));
                }
                None if member.node().alarm || tokio::time::timeout_at(deadline, member.news()).await.is_err() => break,
                None => {}
            }
        }
        let trouble = Some(member.node().trouble).filter(|trouble| !trouble.is_empty());
        Err(Err(unserved(&trouble.unwrap_or_else(|| format!("no {} node is heard", role.name())))))
    }
}

fn answerer(path: &str) -> Answerer {
    let mut parts = path.trim_start_matches('/').split('/');
    match (parts.next().unwrap_or_default(), parts.next().unwrap_or_default()) {
        ("tollbook.v1.ApprovalService", _) | ("v1", "approvals") => Answerer::Any(Role::Approval),
        ("tollbook.v1.ExportService", _)
        | ("tollbook.v1.AuditService", "SetCandidate" | "GetCandidate")
        | ("v1", "export" | "candidate") => Answerer::InCharge(Role::Audit),
        ("tollbook.v1.AuditService", _) => Answerer::Any(Role::Audit),
        ("v1", first) if AUDIT_PATHS.contains(&first) => Answerer::Any(Role::Audit),
        // One node keeps the console's links, so that each works once.
        ("links", _) => Answerer::InCharge(Role::Evaluator),
        ("v1", "status" | "promote") => Answerer::ThisNode,
        ("tollbook.v1.EvaluatorService" | "v1" | "access", _) => Answerer::InCharge(Role::Evaluator),
        _ => Answerer::ThisNode,
    }
}

/// Passes a request on under its sender's own token. A node that froze is given up once another has its work.
async fn forward(
    member: &Member,
    role: Role,
    name: &str,
    client: &api::Client,
    request: Request<Body>,
) -> Result<Response, Status> {
    let mut request = request.map(tonic::body::Body::new);
    *request.version_mut() = Version::HTTP_2;
    request.headers_mut().remove(HOST);
    request.headers_mut().remove("expect");
    request.headers_mut().insert(FORWARDED, HeaderValue::from_static("1"));
    let replaced = async {
        while member.other_in_charge(role).map_or(!member.leads(), |(node, _)| node.name == name) {
            member.news().await;
        }
    };
    tokio::select! {
        biased;
        response = client.send(request) => Ok(response?.map(Body::new)),
        () = replaced => Err(Status::unavailable("the node that had this request was replaced; it may or may not have been carried out")),
    }
}

fn unserved(cause: &str) -> Status {
    let mut status = Status::unavailable(format!("this is no verdict: {cause}"));
    status.metadata_mut().insert(UNSERVED, tonic::metadata::MetadataValue::from_static("1"));
    status
}

fn refusal(status: Status, is_grpc: bool) -> Response {
    if is_grpc {
        return status.into_http();
    }
    (status.metadata().clone().into_headers(), Problem::from(status)).into_response()
}
