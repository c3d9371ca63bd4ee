//! Judges one call without a gate.

use policies::json::Json;
use policies::{Assessment, Caller, Finding, History, Key, PACKS, Policy, Proposal, yaml};
use proto::{Identity, PolicyFile, Scope, Verdict};
use serde_json::json;

pub fn key() -> Key {
    Key::new([3; 32])
}

pub fn file(name: &str, text: &str) -> PolicyFile {
    PolicyFile { name: name.to_owned(), text: text.to_owned() }
}

/// A root agent, or with a scope its child.
pub fn caller(policy: &Policy, scope: Option<Scope>) -> Caller {
    let (class, environment) = ("general".to_owned(), "development".to_owned());
    let root = Identity { name: "agent-1".to_owned(), class, environment, ..Identity::default() };
    let child = scope.map(|scope| Identity { name: "agent-1/child".to_owned(), scope: Some(scope), ..root.clone() });
    policy.caller(&[root].into_iter().chain(child).collect::<Vec<_>>())
}

pub fn assess(policy: &Policy, caller: &Caller, proposal: &Proposal) -> Assessment {
    let mut assessment = policy.assess(proposal, caller, &key());
    policy.complete(&mut assessment, proposal, caller, &key(), &TaintedRun);
    assessment
}

pub fn verdict(assessment: &Assessment) -> Verdict {
    Finding::strictest(&assessment.findings).expect("every call has a finding").verdict
}

/// The calls in the tests of the shipped packs, each with its pack's name.
pub fn pack_calls() -> Vec<(&'static str, Json)> {
    let mut calls = Vec::new();
    for pack in PACKS {
        let tests = yaml::parse(&file(pack.name, pack.tests)).unwrap().to_json();
        let steps = tests["scenarios"].as_array().unwrap().iter().flat_map(|it| it["steps"].as_array().unwrap());
        for step in steps.filter(|step| step["call"].is_string()) {
            calls.push((pack.name, json!({"tool": step["call"], "args": step.get("args").unwrap_or(&json!({}))})));
        }
    }
    calls
}

struct TaintedRun;

impl History for TaintedRun {
    fn now(&self) -> i64 {
        1_800_000_000 * proto::time::SECOND
    }

    fn has_seen(&self, _: &[u8]) -> bool {
        false
    }

    fn is_tainted(&self) -> bool {
        true
    }

    fn trusts(&self, _: &[u8]) -> bool {
        false
    }
}
