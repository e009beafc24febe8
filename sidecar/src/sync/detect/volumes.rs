//! Volumes that are mounted inside the folder. Files that go because one came or went were not deleted by anyone.

use std::collections::{BTreeMap, BTreeSet};

use ws_shared::path::{WsPath, inside};
use ws_shared::proto::Violation;

use crate::folder::Identity;
use crate::sync::context::Context;

pub fn violation(point: &WsPath) -> Violation {
    let reason = format!("it went when the volume at {point} was mounted, unmounted or replaced");
    let hint = "mount that as it was; or delete the files for everyone with `wsctl sync --confirm-deletes`, or bring them back with `wsctl discard`";
    Violation::new("", "volume", reason, hint)
}

/// The mount points where a volume came, went or was replaced.
pub(super) fn changed(before: &BTreeMap<WsPath, Identity>, now: &BTreeMap<WsPath, Identity>) -> BTreeSet<WsPath> {
    before.keys().chain(now.keys()).filter(|point| before.get(*point) != now.get(*point)).cloned().collect()
}

/// Records what is mounted now, but for the mount points where files went with a change of volume. Returns those.
pub fn review(cx: &mut Context) -> Vec<WsPath> {
    let (known, now) = (&cx.state.meta.volumes, cx.folder().volumes());
    let changed = changed(known, &now);
    // A single file can be mounted too, and what it covered is usually empty.
    let is_uncovered = |point: &WsPath| {
        known.contains_key(point)
            && cx.entry(point).is_some_and(|entry| cx.stat(point).map(|stat| stat.stamp()) != Some(entry.stamp))
    };
    let has_lost_files =
        |point: &WsPath| inside(&cx.state.index, point.as_str()).any(|(path, _)| cx.stat(path).is_none());
    let (lossy, harmless): (Vec<_>, Vec<_>) =
        changed.into_iter().partition(|point| is_uncovered(point) || has_lost_files(point));
    for point in harmless {
        match now.get(&point) {
            Some(identity) => cx.state.meta.volumes.insert(point, *identity),
            None => cx.state.meta.volumes.remove(&point),
        };
    }
    lossy
}
