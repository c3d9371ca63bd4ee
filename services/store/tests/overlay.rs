//! A writer's view of the state, against a plain map in memory.

#![cfg(test)]

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use gate::{Memory, Order, State, StateMut};
use proto::{Entry, Record};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tollbook_store::{Store, Writer};

/// Few enough keys that they meet, of hot and cold tables, with the bytes at which prefixes end.
fn key(rng: &mut StdRng) -> Vec<u8> {
    let table = b"ABab"[rng.random_range(0..4)];
    let rest = (0..rng.random_range(0..3)).map(|_| [0, 1, 0xff][rng.random_range(0..3)]);
    std::iter::once(table).chain(rest).collect()
}

fn first_rows(state: &dyn State, range: Range<&[u8]>, order: Order, limit: usize) -> Vec<[Vec<u8>; 2]> {
    let mut rows = Vec::new();
    state.scan(range, order, &mut |key, value| {
        rows.push([key.to_vec(), value.to_vec()]);
        if rows.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    rows
}

fn all_rows(state: &dyn State) -> Vec<[Vec<u8>; 2]> {
    first_rows(state, b"A".as_slice()..b"c", Order::Ascending, usize::MAX)
}

#[test]
fn reads_agree_with_a_map_across_commits_and_lost_batches() {
    for seed in 0..4 {
        let (mut rng, folder) = (StdRng::seed_from_u64(seed), tempfile::tempdir().unwrap());
        let store = Arc::new(Store::open(folder.path()).unwrap());
        let (mut writer, mut model, mut committed) = (Writer::new(store.clone()), Memory::default(), Memory::default());
        // Asked for again and again, so that a stale answer from a cache would show. Some are empty or inverted.
        let ranges: Vec<_> = (0..24).map(|_| key(&mut rng)..key(&mut rng)).collect();
        let mut sealed = None::<(tollbook_store::Sealed, Memory)>;
        for step in 0..5_000_u32 {
            let (key, range) = (key(&mut rng), &ranges[rng.random_range(0..ranges.len())]);
            let (range, at) = (range.start.as_slice()..range.end.as_slice(), format!("seed {seed}, step {step}"));
            match rng.random_range(0..100) {
                roll @ 0..20 => {
                    // An empty row is not a deleted one.
                    let value = (roll >= 8).then(|| if roll == 8 { Vec::new() } else { step.to_be_bytes().to_vec() });
                    writer.state.set(key.clone(), value.clone());
                    model.set(key, value);
                }
                20..45 => assert_eq!(writer.state.get(&key), model.get(&key), "{at}"),
                45..70 => assert_eq!(writer.state.last(range.clone()), model.last(range), "{at}"),
                roll @ 70..96 => {
                    let order = if roll % 2 == 0 { Order::Ascending } else { Order::Descending };
                    let limit = [1, 2, 5, usize::MAX][rng.random_range(0..4)];
                    let rows = first_rows(&writer.state, range.clone(), order, limit);
                    assert_eq!(rows, first_rows(&model, range, order, limit), "{at}");
                }
                96..99 => {
                    assert_eq!(store.read(all_rows).unwrap(), all_rows(&committed), "a reader is ahead at {at}");
                    // By turns a batch is sealed and committed, with reads and changes in between.
                    let Some((batch, rows)) = sealed.take() else {
                        let entry = Some(Entry { time: step.into(), ..Entry::default() });
                        writer.append(&mut Record { seq: store.head().seq + 1, entry, ..Record::default() }).unwrap();
                        sealed = Some((writer.seal().unwrap(), model.clone()));
                        continue;
                    };
                    committed = batch.commit().map(|()| rows).unwrap();
                    assert_eq!(store.read(all_rows).unwrap(), all_rows(&committed), "a reader is behind at {at}");
                }
                _ => (writer, model, sealed) = (Writer::new(store.clone()), committed.clone(), None),
            }
        }
        writer.state.check().unwrap();
    }
}

#[test]
fn nothing_is_committed_after_a_row_made_no_sense() {
    let folder = tempfile::tempdir().unwrap();
    let store = Arc::new(Store::open(folder.path()).unwrap());
    let mut writer = Writer::new(store.clone());
    writer.state.set(b"a".to_vec(), Some(vec![1]));
    writer.state.fail("a row is cut short".to_owned());
    writer.append(&mut Record { seq: 1, entry: Some(Entry::default()), ..Record::default() }).unwrap();
    assert_eq!(writer.commit().unwrap_err().to_string(), "the state is corrupt: a row is cut short");
    assert_eq!((store.head().seq, store.read(all_rows).unwrap()), (0, Vec::new()));
}
