//! A first attach: nothing is replaced, so whole folders land at once, with no record for each file. It runs on a worker.
//!
//! After a crash the index lacks what was moved in. The first scan finds those files equal to the head, and takes them up.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use ws_shared::git::tree::Snapshot;
use ws_shared::git::{self, ObjectId, pack};
use ws_shared::lfs::pointer::{MAX_POINTER_BYTES, Pointer};
use ws_shared::path::WsPath;

use super::bulk::{self, Content, Writers};
use super::early::EarlyFiles;
use crate::folder::{Place, Slot};
use crate::state::{Entry, Form};
use crate::sync::context::{Disk, HydrationRules};
use crate::sync::decide::landing::form;

/// Fewer land quickly enough one by one.
pub const FEWEST_FILES: usize = 200;

pub struct Fill {
    pub number: Slot,
    pub tree: ObjectId,
    pub hydration: Arc<HydrationRules>,
}

fn top_of(path: &WsPath) -> &str {
    path.ancestors().next().unwrap_or(path.as_str())
}

impl Fill {
    /// Returns the files that are in place, in order. What it leaves out, or cannot write, lands in the usual way.
    pub fn run(&self, disk: &Disk, paths: &[WsPath], early: Option<EarlyFiles>) -> Result<Vec<(WsPath, Entry)>> {
        let taken: BTreeSet<_> = disk.folder.list("")?.into_iter().map(|(name, _)| name).collect();
        let free: Vec<_> = paths.iter().filter(|path| !taken.contains(top_of(path).as_bytes())).collect();
        let early = early.filter(|early| early.tree == self.tree);
        let (staged, missing, mut written) =
            match early.and_then(|early| Some((unwritten(&free, &early.written)?, early))) {
                Some((missing, EarlyFiles { staged, written, .. })) => (staged, missing, written),
                None if free.is_empty() => return Ok(Vec::new()),
                None => match disk.folder.staged_tree(self.number) {
                    Ok(staged) => (staged, free, Vec::new()),
                    Err(_) => return Ok(Vec::new()),
                },
            };
        // This flushes the stored head too. Without it the files would join anew, and undo others' deletions.
        let Some(more) = bulk::write(&staged, |writers| self.supply(disk, missing, writers))? else {
            return Ok(Vec::new());
        };
        written.extend(more);
        disk.folder.check_in_place()?;
        written.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        let mut left_out = BTreeSet::new();
        for group in written.chunk_by_mut(|left, right| top_of(&left.0) == top_of(&right.0)) {
            let (path, entry) = &mut group[0];
            let before = staged.stat(top_of(path)).ok().map(|stat| stat.stamp_across_rename());
            if !disk.objects.is_open() || staged.move_out(top_of(path)).is_err() {
                left_out.insert(top_of(path).to_owned());
            } else if path.as_str() == top_of(path) {
                // A rename changes the stamp of the file itself. RACE: so may a write that has come since.
                let now = disk.folder.stat(Place::Path(path)).ok().flatten();
                entry.stamp = now
                    .filter(|stat| Some(stat.stamp_across_rename()) == before)
                    .map(|stat| stat.stamp())
                    .unwrap_or_default();
            }
        }
        staged.flush_moves()?;
        written.retain(|(path, _)| !left_out.contains(top_of(path)));
        Ok(written)
    }

    fn supply(&self, Disk { objects, .. }: &Disk, paths: Vec<&WsPath>, writers: &mut Writers) -> Result<()> {
        let mut head = Snapshot::new(self.tree);
        for path in paths {
            let Some(version) = head.file(objects, path.as_str())?.filter(|version| !version.is_link()) else {
                continue;
            };
            let (_, size, deflated) = objects.deflated(version.id)?.ok_or(git::Error::Missing(version.id))?;
            let small =
                (size <= MAX_POINTER_BYTES as u64).then(|| pack::inflate(&mut deflated.as_slice(), size as usize));
            let pointer = small.transpose()?.and_then(|blob| Pointer::parse(&blob));
            let form = form(None, version, pointer.map(|pointer| self.hydration.cover(path, pointer)), None);
            if pointer.is_none() || form == Form::Pointer {
                writers.write(path.clone(), version, form, Content::Deflated(deflated, size as usize));
            }
        }
        Ok(())
    }
}

/// None if a file was written that is not wanted. Both lists are in order.
fn unwritten<'a, T>(wanted: &[&'a WsPath], written: &[(WsPath, T)]) -> Option<Vec<&'a WsPath>> {
    let mut written = written.iter().peekable();
    let rest = wanted.iter().copied().filter(|path| written.next_if(|(next, _)| next == *path).is_none()).collect();
    written.next().is_none().then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn early_files_serve_only_if_all_are_wanted() {
        let paths = |names: &str| names.split_whitespace().map(|name| WsPath::new(name).unwrap()).collect::<Vec<_>>();
        let wanted = paths("a b d");
        for (written, rest) in
            [("", Some("a b d")), ("b", Some("a d")), ("a b d", Some("")), ("a c d", None), ("d e", None)]
        {
            let files: Vec<_> = paths(written).into_iter().zip(0..).collect();
            let found = unwritten(&Vec::from_iter(&wanted), &files).map(|rest| rest.into_iter().cloned().collect());
            assert_eq!(found, rest.map(paths), "{written}");
        }
    }
}
