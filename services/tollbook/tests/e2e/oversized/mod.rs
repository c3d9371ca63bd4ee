//! Calls and policies that are made to fill the memory or never end. Each process here has a cap on its memory and
//! on its processor time, so that load changes nothing. What is over a limit is refused, and the limit is named.

mod calls;
mod policies;

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::*;

const CAP_MIB: u32 = 768;
/// For a build without optimisation.
const CAP_SECONDS: u32 = 40;

/// The same command, which the kernel ends if it passes a cap.
fn capped(command: &Command) -> Command {
    let mut capped = Command::new("sh");
    let script = format!(r#"ulimit -c 0 && ulimit -d {} && ulimit -t {CAP_SECONDS} && exec "$0" "$@""#, CAP_MIB * 1024);
    capped.args(["-c", &script]).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => capped.env(name, value),
            None => capped.env_remove(name),
        };
    }
    // The cap counts what the allocator reserves, which is a gibibyte at a time unless it is told otherwise.
    capped.env("MIMALLOC_ARENA_RESERVE", "32MiB").env("TOKIO_WORKER_THREADS", "2");
    capped
}

#[track_caller]
fn serve(policy: &str) -> Gate {
    let mut gate = Gate::init();
    gate.write("policy.yaml", policy);
    gate.try_start_as(|| capped(&tollbook(&["serve"])), &[]).unwrap();
    gate
}

/// `tollbook decide`, with `module.rego` beside the policy.
fn judge(policy: &str, module: &str, calls: &str) -> Ran {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("policy.yaml"), policy).unwrap();
    fs::write(folder.path().join("module.rego"), module).unwrap();
    run_with_input(capped(&tollbook(&["decide", "--policy", "policy.yaml"])).current_dir(&folder), calls.as_bytes())
}

/// A policy whose one tool, `probe`, is allowed and has this schema.
fn with_schema(schema: &Value) -> String {
    let tools = format!("tools:\n  probe: {{ category: search, action: read, args: {schema} }}\n");
    tools + "exceptions: [{ id: fine, tools: [probe], verdict: allow }]\n"
}

fn plain() -> String {
    with_schema(&json!({}))
}

fn denying(when: &str) -> String {
    plain() + &format!("rules: [{{ id: bomb, verdict: deny, when: {} }}]\n", json!(when))
}

fn with_rego() -> String {
    plain() + "rego: module.rego\n"
}

fn rego_denying(body: &str) -> String {
    let default = r#"default decision := {"decision": "allow"}"#;
    format!("package tollbook\n{default}\ndecision := {{\"decision\": \"deny\"}} if {{\n{body}\n}}\n")
}

fn probe(args: impl std::fmt::Display) -> String {
    format!(r#"{{"tool":"probe","args":{args}}}"#)
}

fn nested(open: &str, core: &str, close: &str, levels: usize) -> String {
    [&open.repeat(levels), core, &close.repeat(levels)].concat()
}

/// A JSON list of one item, many times.
fn many(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

/// Rego's built-ins have no limit on what they build, as docs/rego.md says, and so can show that the cap is there.
#[test]
fn the_cap_ends_a_process_that_outgrows_it() {
    let doubled = |times| {
        let steps: String = (0..times).map(|n| format!("s{} := concat(\"\", [s{n}, s{n}])\n", n + 1)).collect();
        judge(&with_rego(), &rego_denying(&format!("s0 := \"12345678\"\n{steps}")), &probe("{}"))
    };
    doubled(10).ok();
    assert_eq!(doubled(27).says("memory allocation").code, None);
}
