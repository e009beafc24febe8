//! Volumes that are mounted inside the folder. Files that go or change because one came or went were
//! not edited by anyone.

use std::collections::{BTreeMap, BTreeSet};

use ws_shared::path::{WsPath, inside};
use ws_shared::proto::Violation;

use crate::folder::Identity;
use crate::state::Entry;
use crate::sync::context::Context;

pub fn violation(point: &WsPath) -> Violation {
    let reason = format!("it went or changed when the volume at {point} was mounted, unmounted or replaced");
    let hint = "mount or unmount it as it was; or save what is there now for everyone, with `wsctl sync --confirm-deletes`; or, if nothing is mounted there, take the project's files with `wsctl discard`";
    Violation::new("", "volume", reason, hint)
}

/// The mount points where a volume came, went or was replaced.
pub(super) fn changed(before: &BTreeMap<WsPath, Identity>, now: &BTreeMap<WsPath, Identity>) -> BTreeSet<WsPath> {
    before.keys().chain(now.keys()).filter(|point| before.get(*point) != now.get(*point)).cloned().collect()
}

/// Records what is mounted now, but for the mount points where a change of volume has left synced files gone or
/// different, unless that is `confirmed`. Returns those.
pub fn review(cx: &mut Context, confirmed: &[WsPath]) -> Vec<WsPath> {
    let mut volumes = cx.folder().volumes();
    let Some(known) = &cx.state.meta.volumes else {
        cx.state.meta.volumes = Some(volumes);
        return Vec::new();
    };
    let differs = |(path, entry): (&WsPath, &Entry)| cx.stat(path).map(|stat| stat.stamp()) != Some(entry.stamp);
    // A single file can be mounted too.
    let files_at =
        |point: &WsPath| cx.state.index.get_key_value(point).into_iter().chain(inside(&cx.state.index, point.as_str()));
    let mut doubtful = changed(known, &volumes);
    doubtful.retain(|point| !confirmed.contains(point) && files_at(point).any(differs));
    for point in &doubtful {
        volumes.remove(point);
        volumes.extend(known.get(point).map(|identity| (point.clone(), *identity)));
    }
    cx.state.meta.volumes = Some(volumes);
    doubtful.into_iter().collect()
}
