//! Volumes that are mounted inside the folder. Files that go because one came or went were not deleted by anyone.

use std::collections::{BTreeMap, BTreeSet};

use ws_shared::path::{WsPath, inside};
use ws_shared::proto::Violation;

use crate::sync::context::Context;

pub fn violation(point: &WsPath) -> Violation {
    let reason = format!("it went when the volume at {point} was mounted, unmounted or replaced");
    let hint = "mount that as it was; or delete the files for everyone with `wsctl sync --confirm-deletes`, or bring them back with `wsctl discard`";
    Violation::new("", "volume", reason, hint)
}

/// Records what is mounted now, but for the mount points where files went with a change of volume. Returns those.
pub fn review(cx: &mut Context) -> Vec<WsPath> {
    let identify =
        |point: WsPath| Some((cx.folder().identity(&point)?, point)).map(|(identity, point)| (point, identity));
    let now: BTreeMap<_, _> = cx.folder().mount_points().into_iter().filter_map(identify).collect();
    let known = &cx.state.meta.volumes;
    let changed: BTreeSet<_> =
        known.keys().chain(now.keys()).filter(|point| known.get(*point) != now.get(*point)).cloned().collect();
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
