//! The executor for commands: runs exactly the argv that was judged, with no shell.

use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::Duration;

use api::Client;
use proto::{Call, Decision, Outcome, OutcomeStatus, time};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde::Serialize;
use serde_json::json;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tonic::Status;

use crate::clearance::{self, Sought};
use crate::{binds, catalog};

/// How long a command has to end by itself once it is told to.
const GRACE: Duration = Duration::from_secs(2);

pub struct Job {
    /// Its tool, id, run and reason. The arguments are `argv` and `cwd`.
    pub call: Call,
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    /// How long to wait for approval, if less than its lifetime.
    pub wait: Option<i64>,
    pub timeout: Duration,
}

/// What became of a command.
#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Ending {
    Succeeded,
    /// For a command that a signal ended, the code is 128 and the signal's number.
    Failed {
        exit_code: i32,
    },
    TimedOut,
    Cancelled,
    NotStarted {
        cause: String,
    },
    Denied,
    /// Nobody has decided yet.
    Pending,
    /// Nobody decided in time.
    Expired,
}

#[derive(Serialize)]
pub struct Finished {
    #[serde(flatten)]
    pub ending: Ending,
    pub decision: Decision,
    /// Why the outcome is not in the ledger, if it is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreported: Option<String>,
}

/// The command did not run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message())]
    Gate(Status),
    #[error(transparent)]
    Binds(#[from] binds::Error),
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self::Gate(status)
    }
}

impl Job {
    /// `waiting` hears of each approval that the job begins to wait for.
    pub async fn run(mut self, client: &Client, waiting: impl Fn(&Decision)) -> Result<Finished, Error> {
        let tool = catalog::fetch_tool(client, &self.call.tool).await?;
        let args = json!({"argv": self.argv, "cwd": self.cwd.to_string_lossy()});
        self.call.args = Some(args.to_string());
        let until = self.wait.map_or(i64::MAX, |wait| time::now().saturating_add(wait));

        let describe = || {
            self.call.binds = binds::compute(&tool, &args, &self.cwd)?;
            Ok::<_, Error>(self.call.clone())
        };
        let waiting = |decision: &Decision| {
            if time::now() < until {
                waiting(decision);
            }
        };
        let Sought { decision, has_expired } =
            clearance::seek(client, describe, until, waiting, std::future::pending()).await?;
        if !decision.proceed {
            let ending = match clearance::awaited(&decision) {
                None => Ending::Denied,
                Some(_) if has_expired => Ending::Expired,
                Some(_) => Ending::Pending,
            };
            return Ok(Finished { ending, decision, unreported: None });
        }

        let ending = match binds::compute(&tool, &args, &self.cwd) {
            Ok(binds) if binds == self.call.binds => {
                self.execute().await.unwrap_or_else(|cause| Ending::NotStarted { cause: cause.to_string() })
            }
            _ => Ending::NotStarted { cause: "what it is bound to changed while it was being judged".to_owned() },
        };
        let (status, exit_code) = match ending {
            Ending::Succeeded => (OutcomeStatus::Succeeded, Some(0)),
            Ending::Failed { exit_code } => (OutcomeStatus::Failed, Some(exit_code)),
            Ending::TimedOut => (OutcomeStatus::TimedOut, None),
            Ending::NotStarted { .. } => (OutcomeStatus::Failed, None),
            _ => (OutcomeStatus::Cancelled, None),
        };
        let outcome =
            Outcome { id: decision.id.clone(), run: self.call.run, status: status.into(), exit_code, result: None };
        let unreported = client.report(outcome).await.err().map(|status| status.message().to_owned());
        Ok(Finished { ending, decision, unreported })
    }

    async fn execute(&self) -> io::Result<Ending> {
        let (program, arguments) = self.argv.split_first().ok_or_else(|| io::Error::other("there is no command"))?;
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.cwd);
        hide_tokens(&mut command)?;
        // A group of its own lets a time-out end all that it started, but would cut it off from a terminal.
        let has_group = !io::stdin().is_terminal();
        if has_group {
            command.process_group(0);
        }
        let mut child = command.spawn()?;
        let ending = tokio::select! {
            status = child.wait() => return status.map(|status| match status.code().or(status.signal().map(|signal| 128 + signal)) {
                Some(0) => Ending::Succeeded,
                code => Ending::Failed { exit_code: code.unwrap_or(-1) },
            }),
            () = tokio::time::sleep(self.timeout) => Ending::TimedOut,
            _ = interrupt.recv() => Ending::Cancelled,
            _ = terminate.recv() => Ending::Cancelled,
        };
        end(child, has_group).await;
        Ok(ending)
    }
}

/// Keeps Tollbook's settings and tokens out of a child's environment, and ours out of its reach.
pub fn hide_tokens(command: &mut Command) -> io::Result<()> {
    for (name, value) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("TOLLBOOK_") || value.to_string_lossy().contains("tbk_") {
            command.env_remove(name);
        }
    }
    // Otherwise the child could read this process's environment under /proc.
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    Ok(())
}

async fn end(mut child: Child, has_group: bool) {
    let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) else { return };
    let send = if has_group { kill_process_group } else { kill_process };
    let _ = send(pid, Signal::TERM);
    let ended = tokio::time::timeout(GRACE, child.wait()).await.is_ok();
    if has_group || !ended {
        let _ = send(pid, Signal::KILL);
    }
    let _ = child.wait().await;
}
