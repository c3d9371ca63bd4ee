//! Policies. An input is a text, a call, and a file for the policy to refer to, with NUL between them. A text that
//! begins with `=` is one expression, as an agent sends it in a delegation; any other is a policy file.

#![no_main]

use std::sync::LazyLock;

use policies::{Code, Diagnostics, PACKS, POSTURES, Policy, Proposal};
use proto::{PolicyFile, Scope, Verdict};
use tollbook_fuzz::judging::{self, assess, caller, file, verdict};
use tollbook_fuzz::seeds::{self, Seeds};

const SMALL: &str = "lists: { names: [ann, bob], amounts: [0.1, 100000000000000000001], caps: { ann: 5 } }
expressions: { large: args.n > threshold, threshold: 10 * 10 }
tools: { t: { category: search, action: read } }\n";
const CALL: &str = r#"{"tool":"t","args":{"n":101,"who":"ann","s":" Héllo,wörld ","l":[1,2.50],"m":{"a":null}}}"#;

static POLICY: LazyLock<Policy> = LazyLock::new(|| Policy::load(&[file("policy.yaml", SMALL)]).unwrap());

tollbook_fuzz::target!(seeds, check);

fn seeds() -> Seeds {
    let mut inputs = Vec::new();
    for text in seeds::literals(&["policies/tests/language"]) {
        let is_yaml = text.split_once(':').is_some_and(|(key, _)| key.chars().all(|c| c.is_ascii_lowercase()));
        match is_yaml {
            true if text.contains("tools: {") => inputs.push(format!("{text}\0{CALL}")),
            true => inputs.push(format!("tools: {{ t: {{ category: search, action: read }} }}\n{text}\0{CALL}")),
            false if text.contains(['(', '=', '<', '>']) => inputs.push(format!("={text}\0{CALL}")),
            false => {}
        }
    }
    let calls = judging::pack_calls();
    for pack in PACKS {
        let (_, call) = calls.iter().find(|(name, _)| *name == pack.name).unwrap();
        inputs.push(format!("packs: [other]\0{call}\0{}", pack.text));
    }
    inputs.push(format!("posture: other\n{SMALL}\0{CALL}\0{}", POSTURES[0].1));
    inputs.push(format!(
        "{}\0{}",
        seeds::read("services/tollbook/tests/fixtures/format-1/gate/policy.yaml"),
        r#"{"tool":"pay_invoice","args":{"to":"acme","amount":80}}"#
    ));
    let modules = seeds::files("services/tollbook/tests/e2e/rego", ".rego");
    inputs.extend(modules.iter().map(|module| format!("rego: other\n{SMALL}\0{CALL}\0{module}")));
    let mut vocabulary = seeds::literals(&["policies/src/cel/functions.rs", "policies/src/load"]);
    vocabulary.push("&& || == &a *a <<: $ref $defs #/$defs/a allOf pattern 1e4096 9223372036854775807".to_owned());
    Seeds::new(inputs, vocabulary)
}

fn check(input: &[u8]) {
    let [text, call, other] = tollbook_fuzz::parts(input);
    let (Ok(text), Ok(other)) = (str::from_utf8(text), str::from_utf8(other)) else { return };
    match text.strip_prefix('=') {
        Some(expression) => check_expression(expression, &Proposal::from_json(call)),
        None => check_files(&[file("policy.yaml", text), file("other", other)], &Proposal::from_json(call)),
    }
}

/// No call passes both a condition and its negation.
fn check_expression(expression: &str, proposal: &Proposal) {
    let scope = |when: String| Scope { tools: vec!["*".to_owned()], when, ..Scope::default() };
    let passes = |when| {
        let assessment = assess(&POLICY, &caller(&POLICY, Some(scope(when))), proposal);
        let is_refused = assessment.findings.iter().any(|finding| finding.code == Code::OutOfScope);
        assert!(!is_refused || verdict(&assessment) == Verdict::Deny);
        verdict(&assessment) != Verdict::Deny
    };
    if !expression.trim().is_empty() && passes(expression.to_owned()) {
        assert!(!passes(format!("!({expression}\n)")));
    }
}

fn check_files(files: &[PolicyFile], proposal: &Proposal) {
    let policy = match Policy::load(files) {
        Ok(policy) => policy,
        Err(problems) => return check_problems(&problems),
    };
    // The files that the ledger records are the same policy.
    let recorded = Policy::load(&policy.files).expect("a recorded policy loads");
    let judge = |policy: &Policy| {
        let caller = caller(policy, None);
        let assessment = assess(policy, &caller, proposal);
        (policy.id.clone(), verdict(&assessment), assessment.fingerprint, policy.tools_for(&caller))
    };
    assert_eq!(judge(&policy), judge(&recorded));
}

fn check_problems(problems: &Diagnostics) {
    assert!(!problems.0.is_empty() && problems.0.iter().all(|problem| !problem.message.is_empty()));
    assert!(!problems.to_string().contains(|c: char| c.is_control() && c != '\n'), "an error can drive a terminal");
}
