//! `tollbook pack add`, `validate` and `test`, on a pack of one's own.

use super::Desk;
use crate::harness::*;

const BILLING: &str = "\
parameters:
  cap: { default: 500 }
  teams: { description: Whose customers may be refunded. }
tools:
  refund: { category: payment, action: write, args: { properties: { team: {}, amount: {} } } }
rules:
  - { id: own-teams, when: '!(args.team in params.teams)', verdict: deny }
limits:
  - { id: daily, sum: args.amount, max: params.cap, window: 24h }
";

const TESTS: &str = "\
with: { teams: [north] }
scenarios:
  - name: another team
    steps: [{ call: refund, args: { team: south, amount: 1 }, expect: { rule: 'billing:own-teams' } }]
";

fn desk(policy: &str) -> Desk {
    Desk::with(&[("policy.yaml", policy), ("billing.yaml", BILLING), ("other.yaml", "tools: {}")])
}

fn add(desk: &Desk, more: &[&str]) -> Ran {
    desk.run(&[&["pack", "add", "billing.yaml", "--policy", "policy.yaml"], more].concat())
}

#[test]
fn adding_keeps_the_rest_of_the_file_in_any_style() {
    for policy in [
        "# ours\nposture: strict\n",
        "# ours\nposture: strict",
        "\u{feff}# ours\r\npacks: []\r\nposture: strict\r\n",
        "# ours\npacks:\nposture: strict\n",
        "# ours\npacks: [other.yaml]\nposture: strict\n",
        "# ours\npacks:\n  # first\n  - other.yaml\nposture: strict\n",
        "# ours\npacks:\n- name: other.yaml\n  prefix: x_\nposture: strict\n",
    ] {
        let desk = desk(policy);
        add(&desk, &["--with", "teams=[north, south]", "--with", "cap=20", "--prefix", "b_"]).ok().says("1 tool");
        let added = desk.read("policy.yaml");
        for kept in ["# ours", "posture: strict", "other.yaml", "# first", "\r\n"] {
            assert_eq!(added.contains(kept), policy.contains(kept), "{added}");
        }
        let calls = [("south", 20), ("south", 21), ("west", 1)].map(|(team, amount)| {
            json!({"tool": "b_refund", "args": {"team": team, "amount": amount}, "environment": "dev"})
        });
        let mut decide = tollbook(&["decide", "--policy", "policy.yaml"]);
        let decisions = run_with_input(decide.current_dir(&desk.0), shop::json_lines(&calls).as_bytes()).ok().lines();
        assert_eq!(shop::column(&decisions[1..], "rule"), ["b_billing:daily", "b_billing:own-teams"], "{added}");
        assert_eq!(decisions[0]["verdict"], "escalate");
    }
}

#[test]
fn a_linked_policy_stays_linked_and_one_in_json_is_left_to_its_author() {
    let desk = desk("{\"posture\": \"strict\"}");
    let add = |policy| desk.run(&["pack", "add", "shell", "--policy", policy]);
    add("policy.yaml").exits(2).says("by hand");
    std::os::unix::fs::symlink("other.yaml", desk.0.path().join("linked.yaml")).unwrap();
    add("linked.yaml").ok();
    assert_contains(&desk.read("other.yaml"), "shell");
}

#[test]
fn a_pack_that_would_not_load_leaves_the_file_alone() {
    let desk = desk("posture: strict\n");
    add(&desk, &[]).exits(2).says("needs `teams`. Whose customers");
    add(&desk, &["--with", "teams=[a]", "--with", "cpa=1"]).exits(2).says("did you mean `cap`?");
    add(&desk, &["--with", "teams=[a]", "--with", "cap=lots"]).exits(2).says("must be a number");
    desk.run(&["pack", "add", "walet", "--policy", "policy.yaml"]).exits(2).says("did you mean `wallet`?");
    assert_eq!(desk.read("policy.yaml"), "posture: strict\n");
    add(&desk, &["--with", "teams=[a]"]).ok();
    let once = desk.read("policy.yaml");
    add(&desk, &["--with", "teams=[a]"]).exits(2).says("collides");
    assert_eq!(desk.read("policy.yaml"), once);
}

#[test]
fn a_broken_pack_is_refused_with_its_file_and_line() {
    let validate = |pack: &str| {
        Desk::with(&[("billing.yaml", pack), ("billing.test.yaml", TESTS)]).run(&["pack", "validate", "billing.yaml"])
    };
    validate(BILLING).ok().says("1 tool, 1 rule or exception, 1 limit");
    for (good, bad, line) in [
        ("default: 500", "defualt: 500", 2),
        ("action: write", "action: wirte", 5),
        ("args.team in", "args.taem in", 7),
        ("params.teams)", "params.team)", 7),
        ("params.cap", "params.cpa", 9),
        ("limits:", "rules:", 8),
    ] {
        validate(&BILLING.replace(good, bad)).exits(2).says(&format!("billing.yaml:{line}:"));
    }
}

#[test]
fn a_pack_is_tested_by_the_file_beside_it() {
    let test = |files: &[(&str, &str)]| Desk::with(files).run(&["pack", "test", "billing.yaml"]);
    test(&[("billing.yaml", BILLING), ("billing.test.yaml", TESTS)]).ok().says("Never fired: billing:daily");
    test(&[("billing.yaml", BILLING), ("billing.test.yaml", &TESTS.replace("south", "north"))]).exits(1).says("FAIL");
    test(&[("billing.yaml", BILLING)]).exits(1).says("no tests");
    run(&mut tollbook(&["pack", "test", "wallet"])).ok().says("16 of 16");
}
