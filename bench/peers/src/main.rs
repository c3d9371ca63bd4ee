//! Times a peer on the job on standard input, which holds its rules and calls. See bench/engines.py.

mod cedar;
mod dogwood;
mod timing;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde::Deserialize;

use crate::timing::Job;

// Tollbook has it, so the peers do.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("cedar") => cedar::time(&Job::from_stdin()?),
        Some("dogwood") => dogwood::time(&Job::from_stdin()?),
        _ => bail!("usage: tollbook-peers cedar|dogwood <JOB"),
    }
}

/// Each argument is a string or an integer.
#[derive(Deserialize)]
struct Call<'a> {
    tool: &'a str,
    #[serde(borrow)]
    args: BTreeMap<&'a str, serde_json::Value>,
}

fn verdict(is_allowed: bool) -> &'static str {
    if is_allowed { "allow" } else { "deny" }
}
