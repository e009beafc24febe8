//! Finding the files that a command wrote and that a rule keeps from being saved, since they go with its sandbox.

use std::time::Instant;

use ws_shared::path::WsPath;

use super::ignore::{Reason, is_ignored_by_default};
use super::{FileKind, Folder, Place};

pub const MAX_FOUND: usize = 1000;

/// Looks in the `ignored` files and folders. What is ignored by default is nobody's result, and is passed over.
pub fn since(disk: &Folder, mut ignored: Vec<(WsPath, Reason)>, start: Instant) -> Vec<(WsPath, Reason)> {
    let mut found = Vec::new();
    ignored.reverse();
    while let Some((path, reason)) = ignored.pop().filter(|_| found.len() < MAX_FOUND) {
        let Ok(Some(stat)) = disk.stat(Place::Path(&path)) else { continue };
        if stat.kind == FileKind::Folder && !is_ignored_by_default(disk, &path, true) {
            let names = disk.list(path.as_str()).unwrap_or_default().into_iter().rev();
            ignored
                .extend(names.filter_map(|(name, _)| Some((WsPath::child(Some(&path), &name).ok()?, reason.clone()))));
        } else if stat.mode().is_some() && stat.has_changed_since(start) && !is_ignored_by_default(disk, &path, false) {
            found.push((path, reason));
        }
    }
    found
}
