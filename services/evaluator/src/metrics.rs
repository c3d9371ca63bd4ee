//! What the evaluator counts.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use proto::{Named, Verdict};

use crate::Evaluator;

const VERDICTS: [Verdict; 4] = [Verdict::Allow, Verdict::Audit, Verdict::Escalate, Verdict::Deny];

pub struct Metrics {
    family: Family<[(&'static str, &'static str); 1], Counter>,
    /// The family's counters, so that counting takes no look-up.
    counters: [(Verdict, Counter); 4],
    latency: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        let family = Family::<_, Counter>::default();
        let counters = VERDICTS.map(|verdict| (verdict, family.get_or_create(&[("verdict", verdict.name())]).clone()));
        Self { family, counters, latency: Histogram::new(exponential_buckets(0.000_125, 2.0, 17)) }
    }
}

impl Metrics {
    pub fn count(&self, verdict: Verdict, took: Duration) {
        self.counters.iter().find(|(counted, _)| *counted == verdict).map(|(_, counter)| counter.inc());
        self.latency.observe(took.as_secs_f64());
    }
}

impl Evaluator {
    /// Adds its metrics, as they are now, for one scrape.
    pub fn report(&self, registry: &mut Registry) {
        registry.register("decisions", "Decisions that this process answered", self.0.metrics.family.clone());
        registry.register(
            "decision_seconds",
            "From a call's arrival to its synced answer",
            self.0.metrics.latency.clone(),
        );
        registry.register(
            "queue",
            "Places that agents' requests hold while they wait to be decided",
            ConstGauge::new(self.0.admission.waiting() as i64),
        );
        registry.register(
            "leads",
            "Whether this node appends to the ledger",
            ConstGauge::new(i64::from(self.is_leading())),
        );
    }
}
