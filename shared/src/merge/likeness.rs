//! What a whole-file write says about the version that its writer had in mind.

use std::collections::HashMap;

use super::hunks::{hunks, lines};
use crate::lfs::pointer::BOM;

/// Lines removed plus lines added. Past the bound on work, two texts are as far apart as any can be.
pub fn distance(old: &[u8], new: &[u8]) -> usize {
    hunks(&lines(old), &lines(new))
        .map_or(usize::MAX, |hunks| hunks.iter().map(|hunk| hunk.old.len() + hunk.new.len()).sum())
}

/// Whether `written` takes back one of the edits from `before` to `landed`.
///
/// A writer who saw `landed` may build on its lines, so only putting the old ones back counts.
/// For a blind writer, losing one of the new ones is enough.
/// Past the bound on work the answer is yes, as a needless warning does less harm than a missing one.
pub fn undoes(before: &[u8], landed: &[u8], written: &[u8], blind: bool) -> bool {
    let [before, landed, written] = [before, landed, written].map(|text| lines(text.strip_prefix(BOM).unwrap_or(text)));
    let Some(edits) = hunks(&before, &landed) else { return true };
    let mut gain = HashMap::<&[u8], i64>::new();
    for (line, step) in written.into_iter().map(|line| (line, 1)).chain(landed.iter().map(|line| (*line, -1))) {
        *gain.entry(line.trim_ascii()).or_default() += step;
    }
    let gains = |lines: &[&[u8]]| -> Vec<i64> {
        let telling = lines.iter().map(|line| line.trim_ascii()).filter(|line| !line.is_empty());
        telling.map(|line| gain.get(line).copied().unwrap_or(0)).collect()
    };
    edits.iter().any(|hunk| {
        let (removed, added) = (gains(&before[hunk.old.clone()]), gains(hunk.new));
        let are_gone = added.iter().all(|gain| *gain < 0);
        let are_back = removed.iter().all(|gain| *gain > 0);
        if added.is_empty() {
            !removed.is_empty() && are_back
        } else {
            are_gone && are_back || blind && added.iter().any(|gain| *gain < 0)
        }
    })
}
