//! A proxy that puts the gate in front of MCP servers.
//!
//! Nothing is passed through as it came. A request is read, judged if it is a tool call or a resource read, and
//! then written anew, so a server gets what the gate saw. A method that is not known here is refused.
#![allow(deprecated, reason = "logging, sampling and roots are deprecated in MCP, and still in wide use")]

mod calls;
mod config;
mod draft;
mod own_tools;
mod pins;
mod relay;
mod screen;
mod servers;
mod session;
mod tap;
mod transports;
mod upstream;

use std::path::PathBuf;
use std::sync::Arc;

use api::Client;
use executors::catalog::find;
use parking_lot::Mutex;
use proto::{Decision, ListToolsRequest, ListToolsResponse};
use tokio::sync::{OnceCell, broadcast};
use tokio_util::task::TaskTracker;
use tonic::Status;

pub use config::{Reach, Server, short_hash};
pub use draft::{draft, own_entries};
pub use transports::{serve_http, serve_stdio};

/// The catalog's tool for accepting a changed definition. No client can call it.
pub const ACCEPT_DEFINITION: &str = "tollbook__accept_definition";
/// The catalog's tool for reading a server's resources, after that server's prefix.
pub const READ_RESOURCE: &str = "resources/read";

/// The largest message from a client, and from a server.
const MAX_REQUEST_BYTES: usize = 16 << 20;
const MAX_RESULT_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Config(String),
    #[error("cannot connect to {server}: {cause}")]
    Connect { server: String, cause: String },
    #[error("{0}")]
    Serve(String),
}

pub struct Options {
    pub servers: Vec<Server>,
    pub run: String,
    /// How long to wait for approval before answering that it is pending.
    pub wait: i64,
    /// The arguments that are paths, for servers on this machine.
    pub paths: Vec<String>,
    /// The folder that relative paths are within.
    pub root: Option<PathBuf>,
    /// Where tools' definitions are pinned.
    pub pins: PathBuf,
    pub own_tools: bool,

    /// Hears of each decision that waits for people.
    pub waiting: Box<dyn Fn(&Decision) + Send + Sync>,
    /// Hears of trouble that no client is told of. The text may be a server's own.
    pub warn: fn(&str),
}

/// What all of a proxy's clients share. To the gate they are one agent.
pub struct Proxy {
    gate: Client,
    options: Options,
    catalog: Mutex<Arc<ListToolsResponse>>,
    /// The policy of the last decision.
    policy: Mutex<String>,
    tools_changed: broadcast::Sender<()>,
    /// The connections of the clients that have no session.
    shared: OnceCell<Arc<servers::Servers>>,
    paused: calls::Paused,
    recent: own_tools::Recent,
    /// The calls and connections that must end before the process does.
    tasks: TaskTracker,
    closing: tokio_util::sync::CancellationToken,
}

impl Proxy {
    /// It starts no server until a client comes, since a server is told what that client can do.
    pub fn new(gate: Client, options: Options) -> Result<Arc<Self>, Error> {
        config::check_names(&options.servers)?;
        Ok(Arc::new(Self {
            gate,
            options,
            catalog: Mutex::default(),
            policy: Mutex::default(),
            tools_changed: broadcast::channel(1).0,
            shared: OnceCell::new(),
            paused: calls::Paused::default(),
            recent: own_tools::Recent::default(),
            tasks: TaskTracker::new(),
            closing: Default::default(),
        }))
    }

    /// Cancels the calls under way, reports them, and ends the servers that it started.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        let _ = tokio::time::timeout(std::time::Duration::from_secs(10), self.tasks.wait()).await;
    }

    async fn fetch_catalog(&self) -> Result<Arc<ListToolsResponse>, Status> {
        let catalog = Arc::new(self.gate.evaluator().list_tools(ListToolsRequest {}).await?.into_inner());
        self.catalog.lock().clone_from(&catalog);
        Ok(catalog)
    }

    /// The catalog's entry for a tool. A stale one can only lack a bind, which the gate then denies.
    async fn tool(&self, name: &str) -> Result<Option<proto::Tool>, Status> {
        let known = find(&self.catalog.lock(), name).cloned();
        Ok(if known.is_some() { known } else { find(&*self.fetch_catalog().await?, name).cloned() })
    }

    fn decided(&self, tool: &str, decision: &Decision) {
        self.recent.add(tool, decision);
        let before = std::mem::replace(&mut *self.policy.lock(), decision.policy.clone());
        if before != decision.policy && !before.is_empty() {
            *self.catalog.lock() = Arc::default();
            let _ = self.tools_changed.send(());
        }
    }
}
