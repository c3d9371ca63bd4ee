//! The one loop that times every engine in process. `tollbook-judge` includes this file too.

use std::io::{read_to_string, stdin};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

#[derive(Deserialize)]
pub struct Job<Setup> {
    pub setup: Setup,
    /// The JSON text of each call, and the verdict that it is owed.
    calls: Vec<(String, String)>,
    /// How long to go round the calls. Without it, each is made once.
    seconds: Option<u64>,
}

impl<Setup: DeserializeOwned> Job<Setup> {
    pub fn from_stdin() -> Result<Self> {
        serde_json::from_str(&read_to_string(stdin())?).context("standard input holds no job")
    }

    /// Checks every verdict, and prints the number of answers, the time that they took, and its median.
    pub fn time(&self, mut judge: impl FnMut(&str) -> Result<&'static str>) -> Result<()> {
        let (count, span) = match self.seconds {
            Some(seconds) => (usize::MAX, Duration::from_secs(seconds)),
            None => (self.calls.len(), Duration::MAX),
        };
        let (start, mut elapsed, mut waits) = (Instant::now(), Duration::ZERO, Vec::new());
        for (call, owed) in self.calls.iter().cycle().take(count) {
            let verdict = judge(call)?;
            ensure!(verdict == owed, "call {} got {verdict}, not {owed}: {call}", waits.len() + 1);
            let before = std::mem::replace(&mut elapsed, start.elapsed());
            waits.push((elapsed - before).as_secs_f32());
            if elapsed >= span {
                break;
            }
        }
        waits.sort_unstable_by(f32::total_cmp);
        let median = waits.get(waits.len() / 2).context("the job has no calls")?;
        println!("{}", json!({"answers": waits.len(), "seconds": elapsed.as_secs_f64(), "p50_ms": median * 1e3}));
        Ok(())
    }
}
