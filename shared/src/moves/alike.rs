//! Moves that were edited: as in Git, at least half of the larger text must be in the other too. A file that
//! keeps its name and all its lines may grow by any amount.

use std::collections::HashMap;

use crate::git::diff::Difference;
use crate::git::{Kind, Objects};
use crate::lfs::pointer::{BOM, Pointer};
use crate::merge::digest;
use crate::merge::pairs::best_of_both;

/// Of deleted files times added ones, and of their bytes. A larger change has no edited moves.
const MAX_PAIRS: usize = 10_000;
const MAX_BYTES: u64 = 8 << 20;
/// A longer line counts clause by clause.
const LONG_LINE: usize = 120;

/// For the digest of each line, how many bytes such lines take.
type Lines = HashMap<u64, usize>;

/// `deleted` and `added` are positions in `files`. A file that cannot be read, as after a purge, is like no other.
pub fn pair(objects: &dyn Objects, files: &[Difference], deleted: &[usize], added: &[usize]) -> Vec<(usize, usize)> {
    let version = |at: usize| files[at].before.or(files[at].after).filter(|version| !version.is_link());
    let bytes = || deleted.iter().chain(added).filter_map(|at| objects.blob_size(version(*at)?.id).ok()).sum::<u64>();
    if !(1..=MAX_PAIRS).contains(&deleted.len().saturating_mul(added.len())) || bytes() > MAX_BYTES {
        return Vec::new();
    }
    let read = |at: &usize| {
        let text =
            objects.read(Kind::Blob, version(*at)?.id).ok().filter(|text| Pointer::parse_start(text).is_none())?;
        let lines = lines_of(&text);
        Some((*at, lines.values().sum::<usize>(), lines))
    };
    let [deleted, added] = [deleted, added].map(|some| some.iter().filter_map(read).collect::<Vec<_>>());
    let scores = deleted.iter().flat_map(|old| added.iter().map(move |new| (old, new))).filter_map(|(old, new)| {
        let (larger, has_same_name) = (old.1.max(new.1), files[old.0].path.name() == files[new.0].path.name());
        if old.1 == 0 || !has_same_name && larger > 2 * old.1.min(new.1) {
            return None;
        }
        let shared: usize =
            old.2.iter().filter_map(|(line, bytes)| new.2.get(line).map(|other| bytes.min(other))).sum();
        let is_alike = 2 * shared >= larger || has_same_name && shared == old.1;
        is_alike.then(|| (2 * (1000 * shared).div_ceil(larger) + usize::from(has_same_name), old.0, new.0))
    });
    best_of_both(scores)
}

fn lines_of(text: &[u8]) -> Lines {
    let mut lines = Lines::new();
    for line in text.strip_prefix(BOM).unwrap_or(text).split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end) {
        for part in line.split_inclusive(|byte| line.len() > LONG_LINE && b",.".contains(byte)) {
            *lines.entry(digest(part)).or_default() += part.len();
        }
    }
    lines
}
