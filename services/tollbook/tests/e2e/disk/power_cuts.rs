//! What was acknowledged outlasts the loss of all that was not synced. A kill cannot show that, since it
//! leaves the page cache whole. Here the ledger's files are cut back to what a sync had covered.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;

use super::*;

impl Rig {
    /// Keeps `torn` bytes of each file's unsynced end. The watermark is never synced, so it is lost whole.
    fn lose_unsynced_writes(&self, torn: u64) {
        let notes = fs::read_to_string(self.notes.path().join("synced")).unwrap();
        let note =
            |line: &str| line.split_once(' ').map(|(inode, size)| (inode.parse().unwrap(), size.parse().unwrap()));
        let synced: HashMap<u64, u64> = notes.lines().filter_map(note).collect();
        fs::remove_file(self.gate.dir().join("ledger/ACKNOWLEDGED")).unwrap();
        for file in fs::read_dir(self.gate.dir().join("ledger")).unwrap().map(Result::unwrap) {
            let about = file.metadata().unwrap();
            let kept = about.len().min(synced.get(&about.ino()).unwrap_or(&0) + torn);
            fs::File::options().write(true).open(file.path()).unwrap().set_len(kept).unwrap();
        }
        self.mend();
    }
}

#[test]
fn a_power_cut_under_load_loses_no_acknowledged_entry() {
    let mut rig = Rig::new();
    let agent = rig.gate.agent("agent-1");
    for torn in [0, 5, 700, 0] {
        let decisions = under_load(&agent, |wait_for| {
            wait_for(60);
            rig.gate.kill();
        });
        rig.lose_unsynced_writes(torn);
        rig.gate.start();
        assert_recorded(&rig.gate, 0, &decisions);
        rig.gate.verify().ok();
    }
}

#[test]
fn without_the_sync_the_same_cut_does_lose_entries() {
    let mut rig = Rig::new();
    let agent = rig.gate.agent("agent-1");
    rig.begin("skip-sync", ".log", 0);
    let acknowledged = agent.authorize(pay(1))["entry"]["seq"].as_u64().unwrap();
    rig.gate.kill();
    rig.lose_unsynced_writes(0);
    rig.gate.start();
    assert_eq!(rig.gate.log().len() as u64, acknowledged - 1);
}

#[test]
fn a_power_cut_after_a_failed_sync_loses_only_the_call_that_was_not_answered() {
    let mut rig = Rig::new();
    let agent = rig.gate.agent("agent-1");
    let acknowledged = agent.authorize(pay(1));
    rig.begin("fail-sync", ".log", 0);
    agent.post("/v1/authorize", pay(2)).problem(503, "Input/output error");
    rig.gate.kill();
    rig.lose_unsynced_writes(9);
    rig.gate.start();
    assert_recorded(&rig.gate, 0, &[acknowledged]);
    assert_eq!(agent.get("/v1/agents").ok()["agents"][0]["spent"]["spend"], "1");
}
