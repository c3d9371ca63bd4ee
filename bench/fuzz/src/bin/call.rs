//! A call, from its bytes to its verdict and back out of the ledger, under every shipped pack. An input is the
//! body of a request, in which `§` stands for a secret that the call also carries in a secret field.

#![no_main]

use std::sync::LazyLock;

use policies::json::{self, Json};
use policies::{Assessment, Caller, Finding, Policy, Proposal};
use proto::{Decided, Decision, Effects, Verdict};
use tollbook_fuzz::judging::{self, assess, verdict};
use tollbook_fuzz::seeds::{self, Seeds};

const SECRET: &str = "q7zk2vw9xj4m8rtb";

static POLICY: LazyLock<Policy> =
    LazyLock::new(|| Policy::load(&[judging::file("policy.yaml", include_str!("../policy.yaml"))]).unwrap());
static CALLER: LazyLock<Caller> = LazyLock::new(|| judging::caller(&POLICY, None));

tollbook_fuzz::target!(seeds, check);

fn seeds() -> Seeds {
    let tests = seeds::literals(&["policies/tests/language", "policies/src/json.rs"]);
    let mut inputs: Vec<String> = tests.into_iter().filter(|text| text.starts_with("{\"")).collect();
    for (pack, mut call) in judging::pack_calls() {
        call["tool"] = format!("{pack}_{}", call["tool"].as_str().unwrap()).into();
        inputs.push(call.to_string());
    }
    inputs.push(
        r#"{"tool":"pay","id":"c1","run":"r1","reason":"the pin is §","binds":{"git":"3f2a","file:a":"1"},"action":"read",
        "environment":"prod","data_class":"public","args":{"to":"a@example.com","amount":2.50,"at":"2027-01-31T09:00:00Z",
        "file":"a","note":"see https://example.com/§ token=abcdef","items":[{"code":"§","price":1e3}]}}"#
            .to_owned(),
    );
    let mut vocabulary = seeds::literals(&["policies/src/secrets.rs", "policies/src/proposal.rs"]);
    vocabulary.push(r#"§ "§" "§": \u0000 \ud83d\ude00 [secret:0123456789abcdef] 1e4096 null ":{" ":[" ",""#.to_owned());
    Seeds::new(inputs, vocabulary)
}

fn check(input: &[u8]) {
    let assessment = assess(&POLICY, &CALLER, &Proposal::from_json(input));
    let Some(value) = check_reader(input).filter(|_| assessment.unreadable.is_none()) else {
        return assert_eq!((verdict(&assessment), &assessment.body), (Verdict::Deny, &None), "an unreadable call");
    };
    let canonical = value.to_string();
    let again = assess(&POLICY, &CALLER, &Proposal::from_json(canonical.as_bytes()));
    assert_eq!((&again.fingerprint, &again.body), (&assessment.fingerprint, &assessment.body), "its spelling counts");
    check_replay(&assessment);
    if canonical.contains('§') && !canonical.to_ascii_lowercase().contains(SECRET) {
        check_secret(&canonical.replace('§', SECRET));
    }
}

fn check_reader(input: &[u8]) -> Option<Json> {
    let (ours, theirs) = (json::read(input), serde_json::from_slice::<Json>(input));
    // serde_json gives some keys a meaning of its own, which is one reason for the strict reader.
    let is_special = ours.as_ref().is_ok_and(|ours| ours.to_string().contains("$serde_json"));
    match (&ours, theirs) {
        (Ok(ours), Ok(theirs)) => assert!(*ours == theirs || is_special),
        (Ok(_), Err(_)) => assert!(input.starts_with("\u{feff}".as_bytes()) || is_special),
        (Err(error), Ok(_)) => {
            assert!(["twice", "nesting", "digits"].iter().any(|why| error.to_string().contains(why)))
        }
        (Err(_), Err(_)) => {}
    }
    let value = ours.ok()?;
    assert_eq!(json::read(value.to_string().as_bytes()).as_ref(), Ok(&value), "the canonical form is not stable");
    Some(value)
}

fn check_replay(assessment: &Assessment) {
    let (id, fingerprint) = (assessment.id.clone(), assessment.fingerprint.clone());
    let decided = Decided {
        tool: assessment.tool.clone(),
        run: assessment.run.clone(),
        decision: Some(Decision { id, fingerprint, ..Decision::default() }),
        effects: Some(Effects::default()),
        findings: assessment.findings.iter().map(Finding::summary).collect(),
        ..Decided::default()
    };
    let recalled = POLICY.recall(&POLICY, &decided, assessment.body.clone().unwrap()).unwrap();
    let replayed = verdict(&assess(&POLICY, &CALLER, &recalled));
    assert!(replayed == verdict(assessment) || assessment.masked_text, "history does not replay");
}

fn check_secret(text: &str) {
    let Ok(mut call) = json::read(text.as_bytes()) else { return };
    call["args"]["pin"] = SECRET.into();
    let Assessment { tool, id, run, body, findings, targets, claims, secrets, .. } =
        assess(&POLICY, &CALLER, &Proposal::from_json(call.to_string().as_bytes()));
    let result = POLICY.mask_result(text, &secrets, &judging::key()).filter(|_| body.is_some());
    let charges: Vec<_> = claims.iter().map(|claim| &claim.charge).collect();
    let kept = format!("{:?}", (tool, id, run, body, findings, targets, charges, result));
    assert!(!kept.contains(SECRET), "a secret is kept: {kept}");
}
