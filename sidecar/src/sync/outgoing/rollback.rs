//! Giving up an atomic unit. This is the worker's part: it keeps the files.

use std::collections::BTreeSet;

use anyhow::Result;
use ws_shared::path::WsPath;
use ws_shared::proto::{Note, Violation, note};

use crate::folder::{Folder, Stamp};
use crate::state::Unit;
use crate::sync::context::Disk;

pub struct Rollback {
    pub objection: Violation,
    /// Each with the stamp of the file that was kept.
    pub files: Vec<(WsPath, Option<Stamp>)>,
}

/// None unless the note says that someone else came first.
pub fn objection_in(one: &Note) -> Option<Violation> {
    let reason = match one.kind.as_str() {
        note::RESTORED => "someone else deleted it meanwhile",
        note::MOVED_FIRST => "someone else moved it elsewhere meanwhile",
        _ => "someone else changed it meanwhile",
    };
    note::CLASHES.contains(&one.kind.as_str()).then(|| Violation::new(&one.path, "conflict", reason, ""))
}

/// None if there is no objection. One may name a file that is held, and so is not in the unit.
pub fn keep_files(disk: &Disk, key: u64, unit: &Unit, objections: Vec<Violation>) -> Result<Option<Rollback>> {
    let Some(objection) = objections.first().cloned() else { return Ok(None) };
    let own: BTreeSet<_> = unit.edits.iter().filter_map(|edit| edit.source.path().cloned()).collect();
    let held = unit.atomic.iter().flat_map(|atomic| &atomic.objections).filter_map(|one| WsPath::new(&one.path).ok());
    let mut files = Vec::new();
    for path in held.chain(own.iter().cloned()).collect::<BTreeSet<_>>() {
        match disk.folder.keep(key, &path) {
            Ok(stamp) => files.push((path, stamp)),
            Err(error) if own.contains(&path) => return Err(error.into()),
            // It stays held.
            Err(_) => {}
        }
    }
    disk.folder.flush_all()?;
    tracing::info!("rolling back an atomic run into {}", Folder::keepsakes_of(key));
    Ok(Some(Rollback { objection, files }))
}
