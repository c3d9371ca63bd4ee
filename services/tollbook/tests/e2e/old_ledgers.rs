//! What a release stored opens, whole, in every later one. The fixtures are never made again.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::*;

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
/// Later kinds are added after these, and get a fixture of their own.
const KINDS_OF_FORMAT_1: usize = 15;

#[test]
fn a_ledger_of_format_1_verifies_replays_and_is_served_with_its_state() {
    let (mut gate, fixture) = (Gate::init(), Path::new(FORMAT_1));
    run(Command::new("cp").arg("-R").arg(fixture.join("gate/.")).arg(gate.dir())).ok();
    let verify = |more: &[&str]| run(tollbook(&["verify", "--json", "--dir"]).arg(gate.dir()).args(more)).ok().json();
    let verified = verify(&["--checkpoint", &format!("{FORMAT_1}/checkpoint.txt")]);
    assert_eq!(verified["head"], "8e4ce509f28f1847435c4f1d62fa07f1f9131e83d8836b2895a05d65d6c3a4ee");
    let key = fs::read_to_string(fixture.join("gate/checkpoint.pub")).unwrap();
    assert_eq!(verify(&["--bundle", &format!("{FORMAT_1}/bundle.json"), "--key", key.trim()])["run"], "close");

    let replayed = run(tollbook(&["replay", "--json", "--dir"]).arg(gate.dir())).ok().json();
    assert_eq!((&replayed["judged"], &replayed["unknown"]), (&json!(7), &json!({"erased": 1})));

    let token = run(tollbook(&["token", "recover", "--dir"]).arg(gate.dir())).ok().output();
    gate.start();
    let admin = gate.caller(token.trim());
    let log = admin.cli(&["log", "--json", "--before", "30"]).ok().lines();
    assert_eq!(kinds(&log), proto::Event::KINDS[..KINDS_OF_FORMAT_1].iter().copied().collect());
    assert_eq!(log[10]["args"]["amount"].to_string(), "20.50");
    let agents = admin.get("/v1/agents").ok();
    assert_eq!(agents["agents"][0]["spent"]["daily-spend"], "50.5");
    assert_eq!((&agents["agents"][1]["revoked"], &agents["halts"][0]["reason"]), (&json!(true), &json!("Closed.")));
}

fn kinds(log: &[Value]) -> BTreeSet<&str> {
    log.iter().map(|entry| text(&entry["kind"])).collect()
}
