//! Runs the tests beside this file, which drive headless Chromium.

use std::path::Path;
use std::sync::Mutex;

use crate::harness::*;

/// One browser at a time leaves room for the other tests.
static BROWSER: Mutex<()> = Mutex::new(());

fn passes(script: &str) {
    let _turn = BROWSER.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/console/browser").join(script);
    let mut node = program("node");
    node.arg(script).env("TOLLBOOK", env!("CARGO_BIN_EXE_tollbook")).env("CHROMIUM", program("chromium").get_program());
    let ran = node.output().unwrap();
    assert!(ran.status.success(), "{}{}", String::from_utf8_lossy(&ran.stdout), String::from_utf8_lossy(&ran.stderr));
}

#[test]
fn an_approver_decides_from_a_live_inbox() {
    passes("inbox.mjs");
}

#[test]
fn an_auditor_explores_the_demo_on_accessible_pages() {
    passes("incident.mjs");
}

#[test]
fn an_agents_markup_stays_text_on_every_page() {
    passes("markup.mjs");
}

#[test]
fn people_sign_in_through_a_real_provider() {
    passes("provider.mjs");
}

#[test]
fn long_searches_replays_and_runs_show_their_progress() {
    passes("search.mjs");
}
