//! What one transaction may hold. These are DynamoDB's limits, and no other database has lower ones.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::Write;

pub const MAX_KEY_BYTES: usize = 1024;
/// An item has 400 KB, for its keys too.
pub const MAX_VALUE_BYTES: usize = 380_000;
const MAX_WRITES: usize = 100;
const MAX_BYTES: usize = 3_900_000;

pub(super) fn is_storable(key: &str) -> bool {
    (1..=MAX_KEY_BYTES).contains(&key.len()) && !key.contains('\0')
}

fn bytes(write: &Write) -> usize {
    let values = write.value.iter().chain(write.expected.iter().flatten());
    values.chain([&write.partition, &write.key]).map(String::len).sum()
}

pub(super) fn check(writes: &[Write]) -> Result<()> {
    let mut seen = HashSet::new();
    for Write { partition, key, value, .. } in writes {
        ensure!(is_storable(partition) && is_storable(key), "a key in {partition:?} is empty, too long, or has a NUL");
        ensure!(seen.insert((partition, key)), "a transaction names {partition}/{key} twice");
        let length = value.as_ref().map_or(0, String::len);
        ensure!(length <= MAX_VALUE_BYTES, "{partition}/{key} has {length} bytes, over {MAX_VALUE_BYTES}");
    }
    ensure!(writes.len() <= MAX_WRITES, "a transaction has {} writes", writes.len());
    ensure!(writes.iter().map(bytes).sum::<usize>() <= MAX_BYTES, "a transaction has over {MAX_BYTES} bytes");
    Ok(())
}

/// Into transactions that fit, in order. Of several writes to one item, only the last is kept.
pub(super) fn split(writes: Vec<Write>) -> Vec<Vec<Write>> {
    let mut seen = HashSet::new();
    let last = writes.into_iter().rev().filter(|write| seen.insert((write.partition.clone(), write.key.clone())));
    let (mut batches, mut total) = (Vec::<Vec<_>>::new(), 0);
    for write in Vec::from_iter(last).into_iter().rev() {
        total += bytes(&write);
        match batches.last_mut().filter(|batch| batch.len() < MAX_WRITES && total <= MAX_BYTES) {
            Some(batch) => batch.push(write),
            None => {
                total = bytes(&write);
                batches.push(vec![write]);
            }
        }
    }
    batches
}
