//! Times the policy's judgement in process, on the job on standard input. See bench/engines.py.
//!
//! It is all that the gate does with a call before its state has a say: the strict reading of the JSON, the schema,
//! the masking of secrets, the fingerprint, the score and the rules.

#[path = "../../../peers/src/timing.rs"]
mod timing;

use std::path::PathBuf;

use anyhow::{Context, Result};
use policies::{DEFAULT_CLASS, Finding, History, Key, Policy, Proposal};
use proto::{Identity, Named};
use serde::Deserialize;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Deserialize)]
struct Setup {
    policy: PathBuf,
    /// The agent's own.
    environment: String,
}

fn main() -> Result<()> {
    let job = timing::Job::<Setup>::from_stdin()?;
    let policy = Policy::read(&job.setup.policy)?;
    let caller = policy.caller(&[Identity {
        name: "agent".to_owned(),
        class: DEFAULT_CLASS.to_owned(),
        environment: job.setup.environment.clone(),
        ..Identity::default()
    }]);
    let key = Key::new([0; 32]);
    job.time(|text| {
        let proposal = Proposal::from_json(text.as_bytes());
        let mut assessment = policy.assess(&proposal, &caller, &key);
        policy.complete(&mut assessment, &proposal, &caller, &key, &NewRun);
        Ok(Finding::strictest(&assessment.findings).context("no check judged the call")?.verdict.name())
    })
}

struct NewRun;

impl History for NewRun {
    fn now(&self) -> i64 {
        0
    }

    fn has_seen(&self, _: &[u8]) -> bool {
        false
    }

    fn is_tainted(&self) -> bool {
        false
    }

    fn trusts(&self, _: &[u8]) -> bool {
        false
    }
}
