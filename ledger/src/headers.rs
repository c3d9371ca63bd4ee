//! Finds the one damage on which RocksDB would never finish opening.
//!
//! Where a record of a write-ahead log or a manifest claims to be of a recycled log and those before it do not,
//! RocksDB 11.8's reader tries that record again for ever. One flipped bit makes it so. We recycle no logs, so any
//! such header is damage. Everything else is left to RocksDB's checksums.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use crate::Error;
use crate::folder::failed;

/// No record crosses the end of a block.
const BLOCK: u64 = 32 * 1024;

pub fn check(folder: &Path) -> Result<(), Error> {
    // If there is no folder, or it cannot be read, RocksDB makes it or says so.
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = file.file_name().to_string_lossy().into_owned();
        if name.ends_with(".log") || name.starts_with("MANIFEST-") {
            match has_recycled(&file.path()) {
                Ok(true) => return Err(Error::Corrupt(format!("a record in {name} has a damaged header"))),
                // A running gate may have just deleted it.
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(failed(&file.path())(error)),
                _ => {}
            }
        }
    }
    Ok(())
}

fn has_recycled(path: &Path) -> io::Result<bool> {
    let (mut file, mut block) = (File::open(path)?, Vec::new());
    loop {
        block.clear();
        let size = file.by_ref().take(BLOCK).read_to_end(&mut block)?;
        let mut rest = block.as_slice();
        // A header is a checksum, a length and a kind.
        while let Some((&[_, _, _, _, low, high, kind], after)) = rest.split_first_chunk() {
            if matches!(kind, 5..=8 | 11 | 131) {
                return Ok(true);
            }
            rest = after.get(u16::from_le_bytes([low, high]).into()..).unwrap_or_default();
        }
        // What a running gate adds after a short block would not begin at a block's start.
        if (size as u64) < BLOCK {
            return Ok(false);
        }
    }
}
