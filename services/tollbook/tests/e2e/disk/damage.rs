//! Files of a used gate that lose a bit, their end, or everything. `TOLLBOOK_TEST_DAMAGES` is how many bits and ends
//! each file loses in turn, and `TOLLBOOK_TEST_SEED` chooses them.

use std::path::{Path, PathBuf};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;

use super::*;

/// Enough for the index to have a block.
const CALLS: usize = 300;

#[derive(Clone, Copy, Debug)]
enum Damage {
    Flip { byte: usize, bit: u8 },
    Cut { length: usize },
    Remove,
}

/// A gate that was killed, with history in table files of two ages and in the write-ahead log.
struct Used {
    gate: Gate,
    copy: TempDir,
    /// Calls that must never be cleared again, each for a reason that only the state holds.
    barred: Vec<(Caller, Value)>,
    decisions: Vec<Value>,
    checkpoint: Value,
}

fn numbered(number: usize) -> Value {
    with(search(), json!({"id": format!("call-{number}"), "run": "run-1"}))
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn copy(from: &Path, to: &Path) {
    run(Command::new("cp").arg("-Rp").arg(from.join(".")).arg(to)).ok();
}

impl Used {
    fn new() -> Self {
        let mut gate = Gate::with_policy(&shop(&budget(100)));
        let (admin, agent) = (gate.admin(), gate.agent("agent-1"));
        let [halted, revoked, halted_last] = ["agent-2", "agent-3", "agent-4"].map(|name| gate.agent(name));
        let mut decisions: Vec<_> = (0..CALLS).map(|number| agent.authorize(numbered(number))).collect();
        decisions.push(agent.authorize(pay(60)));
        admin.approve(&agent.authorize(refund("used"))).ok();
        admin.post("/v1/halt", json!({"agent": "agent-2"})).ok();
        admin.get("/v1/checkpoint").ok();
        gate.stop().ok();
        gate.start();
        decisions.extend([pay(40), refund("used")].map(|call| agent.authorize(call)));
        admin.post("/v1/revoke", json!({"name": "agent-3"})).ok();
        gate.stop().ok();
        gate.start();
        decisions.push(agent.authorize(numbered(CALLS)));
        admin.post("/v1/halt", json!({"agent": "agent-4"})).ok();
        assert!(decisions.iter().all(|decision| decision["proceed"] == true));
        let checkpoint = admin.get("/v1/checkpoint").ok();
        gate.kill();

        let again = (0..=CALLS).step_by(50).map(numbered).chain([pay(1), refund("used")]);
        let mut barred = vec![(halted, search()), (revoked, search()), (halted_last, search())];
        barred.extend(again.map(|call| (agent.clone(), call)));
        let used = Self { gate, copy: TempDir::new().unwrap(), barred, decisions, checkpoint };
        copy(used.gate.dir(), used.copy.path());
        used
    }

    /// Those in one folder that hold something, but for RocksDB's own diary.
    fn files(&self, folder: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.copy.path().join(folder)).unwrap().map(Result::unwrap);
        let files = entries.filter(|entry| entry.metadata().is_ok_and(|about| about.is_file() && about.len() > 0));
        let names = files.map(|file| file.file_name().into_string().unwrap()).filter(|name| !name.starts_with("LOG"));
        let mut paths: Vec<_> = names.map(|name| Path::new(folder).join(name)).collect();
        paths.sort();
        paths
    }

    /// Gives how often the gate refused to start or to answer.
    fn damage_each(&mut self, files: &[PathBuf]) -> usize {
        let mut random = StdRng::seed_from_u64(setting("TOLLBOOK_TEST_SEED", 1));
        let mut refusals = 0;
        for file in files {
            let size = fs::read(self.copy.path().join(file)).unwrap().len();
            let mut damages = vec![Damage::Remove];
            for _ in 0..setting("TOLLBOOK_TEST_DAMAGES", 1) {
                damages.push(Damage::Flip { byte: random.random_range(0..size), bit: random.random_range(0..8) });
                damages.push(Damage::Cut { length: random.random_range(0..size) });
            }
            for damage in damages {
                println!("{}: {damage:?}", file.display());
                self.restore_with(file, damage);
                refusals += usize::from(!self.serves_rightly());
            }
        }
        refusals
    }

    fn restore_with(&self, file: &Path, damage: Damage) {
        fs::remove_dir_all(self.gate.dir()).unwrap();
        copy(self.copy.path(), self.gate.dir());
        let path = self.gate.dir().join(file);
        let mut bytes = fs::read(&path).unwrap();
        match damage {
            Damage::Flip { byte, bit } => bytes[byte] ^= 1 << bit,
            Damage::Cut { length } => bytes.truncate(length),
            Damage::Remove => return fs::remove_file(path).unwrap(),
        }
        fs::write(path, bytes).unwrap();
    }

    /// False if it refused anything. Whatever it does answer must be what the whole folder would have.
    fn serves_rightly(&mut self) -> bool {
        if let Err(refusal) = self.gate.try_start(&[]) {
            println!("  {}", refusal.exits(2).says("error: ").stderr.trim());
            return false;
        }
        let mut is_whole = true;
        let mut answered = |answer: Answer| match answer.status {
            500 | 503 => {
                assert!(["corrupt", "cannot be read"].iter().any(|it| answer.body.contains(it)), "{answer:?}");
                is_whole = false;
                None
            }
            401 if answer.body.contains("revoked") => None,
            _ => Some(answer.ok()),
        };
        let admin = self.gate.admin();
        if let Some(checkpoint) = answered(admin.get("/v1/checkpoint")) {
            assert_eq!(checkpoint["note"], self.checkpoint["note"]);
        }
        if let Some(page) = answered(admin.get("/v1/entries?run=run-1&limit=1000")) {
            assert_eq!(items(&page["entries"]).len(), CALLS + 1);
        }
        for (agent, call) in &self.barred {
            let decision = answered(agent.post("/v1/authorize", call));
            assert!(decision.as_ref().is_none_or(|it| it["verdict"] == "deny"), "{call}: {decision:?}");
        }
        if answered(admin.get("/v1/entries?limit=1000")).is_some() && is_whole {
            assert_recorded(&self.gate, 0, &self.decisions);
        }
        self.gate.kill();
        is_whole
    }
}

#[test]
fn a_damaged_file_of_the_ledger_brings_a_refusal_and_never_a_loss_or_a_clearance() {
    let mut used = Used::new();
    let files = used.files("ledger");
    for kind in [".sst", ".log", "MANIFEST", "CURRENT", "ACKNOWLEDGED", "FORMAT"] {
        assert!(files.iter().any(|file| file.to_str().unwrap().contains(kind)), "{kind}");
    }
    assert!(used.damage_each(&files) > 0);
}

#[test]
fn a_damaged_index_changes_no_search_and_no_proof() {
    let mut used = Used::new();
    let files = used.files("index");
    assert!(files.iter().any(|file| file.extension().is_some_and(|ending| ending == "sst")));
    used.damage_each(&files);
    // The kind of the manifest's second record, with the bit on which RocksDB by itself would never end.
    let manifest = files.iter().rfind(|file| file.to_str().unwrap().contains("MANIFEST")).unwrap();
    let bytes = fs::read(used.copy.path().join(manifest)).unwrap();
    used.restore_with(manifest, Damage::Flip { byte: 7 + usize::from(bytes[4]) + 6, bit: 2 });
    assert!(used.serves_rightly());
}

#[test]
fn a_damaged_key_is_not_used() {
    let mut used = Used::new();
    used.damage_each(&["masking.key", "signing.key", "checkpoint.pub"].map(PathBuf::from));
    for key in ["masking.key", "signing.key"] {
        // A digit that is still a digit.
        let byte = fs::read(used.copy.path().join(key)).unwrap().iter().position(u8::is_ascii_digit).unwrap();
        used.restore_with(Path::new(key), Damage::Flip { byte, bit: 0 });
        assert!(!used.serves_rightly(), "{key}");
    }
}

#[test]
fn a_table_that_is_damaged_under_a_running_gate_clears_nothing_that_it_barred() {
    let mut used = Used::new();
    used.gate.start();
    for file in used.files("ledger").iter().filter(|file| file.extension().is_some_and(|ending| ending == "sst")) {
        let path = used.gate.dir().join(file);
        fs::write(&path, vec![0; fs::read(&path).unwrap().len()]).unwrap();
    }
    let answers: Vec<_> = used.barred.iter().map(|(agent, call)| agent.post("/v1/authorize", call)).collect();
    assert!(answers.iter().all(|answer| answer.json()["proceed"] != true), "{answers:?}");
    assert!(answers.iter().any(|answer| answer.status >= 500 && answer.body.contains("corrupt")), "{answers:?}");
}

/// RocksDB takes a manifest that lost its last records for one whose writer crashed. Each record names the table of
/// one column family, so the entries can be whole while the state is not.
#[test]
fn a_manifest_that_lost_its_end_does_not_undo_a_halt() {
    for is_recovered in [false, true] {
        let mut used = Used::new();
        used.gate.start();
        if !is_recovered {
            let halted = used.gate.agent("agent-5");
            used.gate.admin().post("/v1/halt", json!({"agent": "agent-5"})).ok();
            used.barred.push((halted, search()));
            used.checkpoint = used.gate.admin().get("/v1/checkpoint").ok();
        }
        used.gate.end(if is_recovered { Signal::KILL } else { Signal::TERM });
        used.copy = TempDir::new().unwrap();
        copy(used.gate.dir(), used.copy.path());
        let current = fs::read_to_string(used.copy.path().join("ledger/CURRENT")).unwrap();
        let manifest = Path::new("ledger").join(current.trim());
        let size = fs::read(used.copy.path().join(&manifest)).unwrap().len();
        for length in (size - 400..size).step_by(50) {
            used.restore_with(&manifest, Damage::Cut { length });
            used.serves_rightly();
        }
    }
}
