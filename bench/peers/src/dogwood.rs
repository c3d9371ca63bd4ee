//! Dogwood's durable engine, which syncs each event before it decides.
//!
//! One thread is its best: `submit` takes the engine mutably and commits one event, so callers cannot share a sync.

use std::path::PathBuf;

use anyhow::{Context, Error, Result, bail};
use dogwood_language::{Event, Value};
use dogwood_local_engine::{DurableTemporalEngine, Outcome};
use serde::Deserialize;

use crate::timing::Job;
use crate::{Call, verdict};

#[derive(Deserialize)]
pub struct Setup {
    store: PathBuf,
    policy: String,
    actions: String,
    events: String,
    /// Events between two snapshots, or 0 for none.
    snapshot_interval: u64,
}

pub fn time(job: &Job<Setup>) -> Result<()> {
    let Setup { store, policy, actions, events, snapshot_interval } = &job.setup;
    let mut engine = DurableTemporalEngine::open(store, *snapshot_interval).map_err(Error::msg)?;
    engine.install(policy, actions, Some(events), None).map_err(Error::msg)?;
    job.time(|text| {
        let call: Call = serde_json::from_str(text)?;
        let mut event = Event::builder_for(&["Bench", "Action"], call.tool, "request")
            .principal_for("Bench::Agent", "agent")
            .resource_for("Bench::Gate", "gate");
        for (name, value) in call.args {
            let value = match value {
                serde_json::Value::String(text) => Value::String(text),
                other => Value::Int(other.as_i64().context("an argument is no string or integer")?),
            };
            event = event.field("input", name, value.clone()).request_context("input", name, value);
        }
        match engine.submit(event).map_err(Error::msg)?.outcome {
            Outcome::Decision(decision) => Ok(verdict(decision.allowed())),
            Outcome::Recorded => bail!("a request got no verdict"),
        }
    })
}
