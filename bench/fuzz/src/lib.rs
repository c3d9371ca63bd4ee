//! What the fuzz targets in `bin/` share. Each runs in a folder of its own, which `../run` gives it.

pub mod judging;
pub mod protobuf;
pub mod seeds;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

/// Makes a program of a function that gives [`seeds::Seeds`], and one that checks an input by assertions.
#[macro_export]
macro_rules! target {
    ($seeds:ident, $check:ident) => {
        libfuzzer_sys::fuzz_target!(init: $crate::start($seeds), |input: &[u8]| {
            $crate::note(input);
            $check(input);
        });
    };
}

pub fn start(seeds: fn() -> seeds::Seeds) {
    // libfuzzer-sys's hook would abort even on a library's panic that Tollbook catches and answers with a refusal.
    drop(std::panic::take_hook());
    seeds().write();
}

/// Without a sanitizer, a stack overflow kills the process before libFuzzer can save the input.
pub fn note(input: &[u8]) {
    static LAST: LazyLock<File> = LazyLock::new(|| File::create("last-input").unwrap());
    LAST.write_all_at(input, 0).and_then(|()| LAST.set_len(input.len() as u64)).unwrap();
}

/// An input's first parts, which NUL separates, and the rest. One that is missing is empty.
pub fn parts<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut parts = input.splitn(N, |byte| *byte == 0);
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}
