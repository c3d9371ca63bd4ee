//! A disk that loses, tears, refuses or damages what is written. The gate then refuses and says why, or it has
//! every entry that it acknowledged.

mod damage;
mod failing_writes;
mod power_cuts;

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::durability::{assert_recorded, under_load};
use crate::harness::shop::*;
use crate::harness::*;

/// A gate whose writes and syncs go through `faults.c`.
struct Rig {
    gate: Gate,
    notes: TempDir,
}

impl Rig {
    /// It is not served yet.
    fn init() -> Self {
        let (mut gate, notes) = (Gate::init(), TempDir::new().unwrap());
        let (source, library) = (notes.path().join("faults.c"), notes.path().join("faults.so"));
        fs::write(&source, include_str!("faults.c")).unwrap();
        run(Command::new("cc").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(&source)).ok();
        gate.write("policy.yaml", shop(&budget(u32::MAX)));
        gate.set_env("LD_PRELOAD", library.to_str().unwrap());
        gate.set_env("DISK_NOTES", notes.path().to_str().unwrap());
        gate.set_env("DISK_FOLDER", gate.dir().canonicalize().unwrap().to_str().unwrap());
        Self { gate, notes }
    }

    fn new() -> Self {
        let mut rig = Self::init();
        rig.gate.start();
        rig
    }

    /// `fault` is `tear`, `fill`, `fail-sync` or `skip-sync`. It strikes the files whose paths have `part`, after
    /// the process has made `spared` good calls on them.
    fn begin(&self, fault: &str, part: &str, spared: usize) {
        fs::write(self.notes.path().join("fault"), format!("{fault} {part} {spared}")).unwrap();
    }

    fn has_struck(&self) -> bool {
        self.notes.path().join("struck").exists()
    }

    /// Ends the fault, and gives whether it struck.
    fn mend(&self) -> bool {
        let _ = fs::remove_file(self.notes.path().join("fault"));
        fs::remove_file(self.notes.path().join("struck")).is_ok()
    }
}
