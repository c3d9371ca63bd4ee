//! Secrets and tokens are stored and shown nowhere.

mod everywhere;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;

use crate::harness::shop::*;
use crate::harness::*;

/// Is stored on purpose, to prove that the search would find a secret that was.
const CONTROL: &str = "an-ordinary-value";

fn files_under(path: &Path) -> Vec<u8> {
    let read = |path: PathBuf| if path.is_dir() { files_under(&path) } else { fs::read(path).unwrap_or_default() };
    fs::read_dir(path).unwrap().map(|entry| read(entry.unwrap().path())).collect::<Vec<_>>().concat()
}

/// Every key and value, since table files are compressed.
fn rows(path: &Path) -> Vec<u8> {
    let (options, mut found) = (rocksdb::Options::default(), Vec::new());
    let families = rocksdb::DB::list_cf(&options, path).unwrap();
    let db = rocksdb::DB::open_cf_for_read_only(&options, path, &families, false).unwrap();
    for family in &families {
        for row in db.iterator_cf(db.cf_handle(family).unwrap(), rocksdb::IteratorMode::Start) {
            let (key, value) = row.unwrap();
            found.extend(key.iter().chain(&value));
        }
    }
    found
}

/// A text as it is, in hex, as a list of bytes, and in base64 from each of the three places where a group may begin.
fn forms(text: &str) -> [String; 6] {
    let base64 = |skipped: usize| BASE64.encode(&text[skipped..][..(text.len() - skipped) / 3 * 3]);
    let listed = format!("{:?}", text.as_bytes()).trim_matches(['[', ']']).to_owned();
    [text.to_owned(), hex::encode(text), listed, base64(0), base64(1), base64(2)]
}

fn holds(bytes: &[u8], text: &str) -> bool {
    AhoCorasick::new(forms(text)).unwrap().is_match(bytes)
}

/// `planted` has each secret with where it was put. Each place must have the control, and no secret.
#[track_caller]
fn assert_in_none(places: &[(&str, Vec<u8>)], planted: &[(String, String)]) {
    let search = AhoCorasick::new(planted.iter().flat_map(|(secret, _)| forms(secret))).unwrap();
    let mut leaks = BTreeSet::new();
    for (place, bytes) in places {
        assert!(holds(bytes, CONTROL), "the search finds nothing in {place}");
        let origins = search.find_iter(bytes).map(|found| &planted[found.pattern().as_usize() / 6].1);
        leaks.extend(origins.map(|origin| format!("{place} <- {origin}")));
    }
    assert!(leaks.is_empty(), "{leaks:#?}");
}

/// Searches the answers, the command line, the server's output, its files and its rows.
#[track_caller]
fn assert_nowhere(mut gate: Gate, answers: &[Value], secrets: &[String]) {
    gate.agent("witness").authorize(json!({"tool": "search", "args": {"query": CONTROL}}));
    let admin = gate.admin();
    let shown =
        [&["log", "--json"][..], &["log"], &["approvals", "list", "--all", "--json"], &["token", "list", "--json"]];
    let shown = shown.map(|args| admin.cli(args).ok().output()).concat();
    gate.kill();
    let places = [
        ("what is shown", [shown, json!(answers).to_string(), gate.output()].concat().into()),
        ("files", files_under(gate.dir())),
        ("rows", rows(&gate.dir().join("ledger"))),
    ];
    assert_in_none(&places, &secrets.iter().map(|secret| (secret.clone(), secret.clone())).collect::<Vec<_>>());
}

fn talkative(policy: &str) -> Gate {
    let mut gate = Gate::init();
    gate.write("policy.yaml", policy);
    gate.set_env("TOLLBOOK_LOG", "info,tollbook=trace");
    gate.start();
    gate
}

#[test]
fn declared_and_credential_named_secrets_are_masked_with_their_copies() {
    let typed = "  typed: { category: db, action: read, args: { properties: { pin: { maxLength: 4 } } } }\nexceptions:";
    let rule = "rules: [{ id: keep, tools: [pay], verdict: audit }, { id: fails, tools: [deploy], when: args.note > 1, verdict: deny }]";
    let gate = talkative(&shop(rule).replace("exceptions:", typed));
    let agent = gate.agent("agent-1");
    let secrets = ["top", "item", "named", "result", "unread"].map(|name| format!("{name}-h7Qx2-Lm9Zp"));
    let [top, item, named, in_result, unread] = &secrets;
    let args =
        json!({"pin": top, "items": [{"pin": item}], "headers": {"X-Api-Key": named}, "note": format!("use {top}")});
    let mut answers = Vec::new();
    for tool in ["pay", "ship", "deploy", "drop_database", "typed", "no_such_tool"] {
        answers.push(agent.authorize(json!({"tool": tool, "args": args, "reason": format!("{item} and {named}")})));
    }
    assert_eq!(
        column(&answers, "code"),
        ["rule", "posture", "rule_error", "posture", "invalid_arguments", "unknown_tool"]
    );
    let result = json!({"echo": format!("{top}, {item}, {named}"), "session_token": in_result});
    answers.push(agent.report(&answers[0], "", result).ok());
    assert_contains(text(&gate.entries("outcome")[0]["result"]["echo"]), "[secret:");
    answers.push(agent.authorize(format!(r#"{{"tool":"pay","args":{{"pin":"{unread}""#)));
    answers.push(agent.authorize(json!({"tool": "pay", "args": unread})));
    answers.push(agent.post("/v1/outcomes", json!({"id": "a", "exit_code": unread})).json());
    assert_nowhere(gate, &answers, &secrets);
}

#[test]
fn a_well_known_token_is_masked_in_every_field() {
    let gate = talkative(&shop(""));
    let (agent, admin) = (gate.agent("agent-1"), gate.admin());
    let secret = format!("ghp_{}", "x7Kq2Zp9".repeat(5));
    let mut answers = Vec::new();
    for field in ["tool", "id", "run", "reason", "action", "environment", "data_class", "idempotency_key", &secret] {
        answers.push(agent.authorize(with(json!({"tool": "export"}), json!({field: secret}))));
    }
    let everywhere = json!({&secret: [format!("clone with {secret} now")]});
    let cleared = agent.authorize(json!({"tool": "export", "args": everywhere, "binds": {&secret: secret}}));
    agent.report(&cleared, "", everywhere).ok();
    agent.post("/v1/runs", json!({"run": secret, "request": format!("Use {secret}.")})).ok();
    for fields in [json!({"name": secret}), json!({"run": secret}), json!({"when": format!("run != '{secret}'")})] {
        agent.post("/v1/delegations", with(json!({"name": "child"}), fields));
    }
    answers.push(admin.reject(&agent.authorize(refund("call-1")), &secret).ok());
    admin.post("/v1/halt", json!({"reason": secret})).ok();
    answers.push(agent.authorize(search()));
    admin.post("/v1/resume", json!({"reason": secret})).ok();
    assert_nowhere(gate, &answers, &[secret]);
}

#[test]
fn tokens_are_stored_only_as_hashes() {
    let gate = talkative(&shop(""));
    let agent = gate.agent("agent-1");
    let child = agent.delegate(json!({"name": "child"}));
    let answer = child.authorize(json!({"tool": "search", "args": {"query": agent.token}, "reason": child.token}));
    fs::remove_file(gate.dir().join("admin.token")).unwrap();
    let tokens = [gate.admin().token, agent.token, child.token];
    assert_nowhere(gate, &[answer], &tokens);
}

#[test]
fn an_approval_is_bound_to_the_secret_that_it_does_not_show() {
    let gate = Gate::with_policy(&shop(""));
    let agent = gate.agent("agent-1");
    let ship = |pin| json!({"tool": "ship", "id": "call-1", "args": {"pin": pin}});
    assert_contains(text(&gate.admin().approve(&agent.authorize(ship("1111"))).ok()["args"]["pin"]), "[secret:");
    assert_verdict(&agent.authorize(ship("2222")), "deny", "replay");
    assert_verdict(&agent.authorize(ship("1111")), "allow", "approval");
}

#[test]
fn a_secret_that_is_copied_into_an_id_a_run_or_a_bind_is_not_stored() {
    let gate = talkative(&shop(""));
    let (agent, secret) = (gate.agent("agent-1"), "pin-h7Qx2-Lm9Zp");
    for fields in [json!({"id": secret}), json!({"run": secret}), json!({"binds": {"note": secret}})] {
        agent.authorize(with(json!({"tool": "pay", "args": {"pin": secret}}), fields));
    }
    assert_nowhere(gate, &[], &[secret.to_owned()]);
}

#[test]
fn a_delegation_cannot_unmask_a_credential() {
    let gate = talkative(&shop(""));
    let (agent, secret) = (gate.agent("agent-1"), "word-h7Qx2-Lm9Zp");
    let delegated = agent.post("/v1/delegations", json!({"name": "child", "when": "args.password != ''"})).json();
    let caller = delegated["token"].as_str().map_or(agent, |token| gate.caller(token));
    caller.authorize(json!({"tool": "search", "args": {"password": secret}}));
    assert_nowhere(gate, &[], &[secret.to_owned()]);
}

#[test]
fn a_token_that_is_pasted_as_a_name_is_not_stored() {
    let gate = talkative(&shop(""));
    let token = gate.agent("agent-1").token;
    gate.admin().post("/v1/tokens", json!({"name": token, "role": "agent"}));
    assert_nowhere(gate, &[], &[token]);
}
