//! Putting a commit on a head that has moved, where that needs no merge. In any doubt it stays its sidecar's work.

use std::collections::BTreeMap;

use super::Edit;
use super::draft::Draft;
use crate::attributes;
use crate::git::diff::Difference;
use crate::git::tree::Snapshot;
use crate::git::{Memory, ObjectId, Objects, Result};
use crate::path::{WsPath, inside};
use crate::proto::{Change, Note, note};

/// The files that some changes wrote, deleted, moved or made a conflict copy of, and the folders that they moved.
#[derive(Default)]
pub struct Touched(BTreeMap<WsPath, ()>);

impl Touched {
    pub fn add(&mut self, change: &Change) {
        let files = change.paths.iter().flat_map(|one| [&one.path, &one.from]).flat_map(|path| WsPath::new(path));
        let folders = change.notes.iter().filter_map(Note::folder_move).flat_map(<[_; 2]>::from);
        // A rebase makes no second conflict copy of the same content.
        let copied =
            change.notes.iter().filter(|one| one.kind == note::CONFLICT).flat_map(|one| WsPath::new(&one.path));
        self.0.extend(files.chain(folders).chain(copied).map(|path| (path, ())));
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    fn bears_on(&self, path: &WsPath) -> bool {
        path.ancestors().chain([path.as_str()]).any(|around| self.0.contains_key(around))
            || inside(&self.0, path.as_str()).next().is_some()
    }
}

/// A commit, as what it did to its base.
pub struct Offer<'a> {
    pub base: ObjectId,
    pub files: &'a [Difference],
    /// They name what else its rebase relied on: the original of a conflict copy, or all of a moved folder.
    pub notes: &'a [Note],
    /// Its sidecar has only some parts of the project.
    pub is_view: bool,
}

/// The tree that a rebase on `head` would give, and its new objects. `touched` is by the changes since the base.
pub fn onto(
    objects: &dyn Objects,
    head: ObjectId,
    touched: &Touched,
    offer: &Offer,
) -> Result<Option<(ObjectId, Memory)>> {
    let noted: Vec<_> =
        offer.notes.iter().flat_map(|one| [&one.path, &one.copy]).flat_map(|path| WsPath::new(path)).collect();
    // Everyone's large files change the block in that file, so the draft writes it anew.
    let written = offer.files.iter().map(|file| &file.path).filter(|path| path.as_str() != attributes::FILE);
    let (mut then, mut now) = (Snapshot::new(offer.base), Snapshot::new(head));
    for path in written.chain(&noted) {
        // A large change lists only some of its paths, so the trees are asked too.
        if touched.bears_on(path) || then.node(objects, path.as_str())? != now.node(objects, path.as_str())? {
            return Ok(None);
        }
    }
    let mut draft = Draft::new(objects, head, offer.is_view)?;
    // Deletions go first, so that a file can take a folder's place and a folder a file's.
    let (deletions, writes): (Vec<_>, Vec<_>) = offer.files.iter().partition(|file| file.after.is_none());
    for Difference { path, before, after } in deletions.into_iter().chain(writes) {
        let Edit { from, to, .. } =
            draft.without_block(&Edit { path: path.clone(), from: *before, to: *after, landed: None })?;
        if from == to {
            continue;
        }
        if draft.file(path.as_str())? != from || from.is_none() && !draft.is_free(path)? {
            return Ok(None);
        }
        draft.set(path, to);
    }
    draft.finish().map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::diff::Diff;
    use crate::git::{Kind, Mode, Version};
    use crate::lfs::pointer::Pointer;
    use crate::proto::PathChange;
    use crate::rebase::{NoContents, Onto, rebase};
    use crate::settings::Settings;

    /// Each edit is `path=text`, `path=` for a deletion, or `path=large`.
    fn edited(objects: &mut Memory, tree: ObjectId, edits: &str) -> ObjectId {
        let mut edit = |(path, text): (&str, &str)| {
            let data = if text == "large" { Pointer::of_bytes(path.as_bytes()).encode() } else { text.into() };
            let to = Some(Version { mode: Mode::File, id: objects.write(Kind::Blob, data).unwrap() });
            let from = Snapshot::new(tree).file(objects, path).unwrap();
            Edit { path: path.parse().unwrap(), from, to: to.filter(|_| !text.is_empty()), landed: None }
        };
        let edits: Vec<_> = edits.split(' ').filter_map(|one| one.split_once('=')).map(&mut edit).collect();
        let onto = Onto { objects, settings: &Settings::default(), tree, change: 1, user: "ana" };
        let rebased = rebase(&onto, &mut NoContents, &edits).unwrap();
        objects.0.extend(rebased.objects.0);
        rebased.tree
    }

    /// `old>new` is a note that a folder moved, and `file!copy` one of a conflict.
    fn notes_in(edits: &str) -> Vec<Note> {
        let of = |one: &str| {
            let kind = if one.contains('!') { note::CONFLICT } else { note::FOLDER_MOVED };
            let (from, to) = one.split_once(['>', '!'])?;
            Some(Note::about(kind, &from.parse().unwrap(), Some(&to.parse().unwrap())))
        };
        edits.split(' ').filter_map(of).collect()
    }

    /// `theirs` are changes, with `;` between them. Where it goes on, it must give what a rebase gives.
    fn goes_on(ours: &str, theirs: &str, lists_paths: bool) -> bool {
        let (mut objects, mut touched) = (Memory::default(), Touched::default());
        let base = edited(&mut objects, ObjectId::EMPTY_TREE, "a=1 b=1 d/x=1 t.csv=1");
        let mut head = base;
        for edits in theirs.split(';') {
            let after = edited(&mut objects, head, edits);
            let files = Diff::between(&objects, std::mem::replace(&mut head, after), after).unwrap().files;
            let listed = files.iter().filter(|_| lists_paths);
            let paths = listed.map(|file| PathChange { path: file.path.to_string(), ..PathChange::default() });
            touched.add(&Change { paths: paths.collect(), notes: notes_in(edits), ..Change::default() });
        }
        let tree = edited(&mut objects, base, ours);
        let (files, notes) = (Diff::between(&objects, base, tree).unwrap().files, notes_in(ours));
        let made =
            onto(&objects, head, &touched, &Offer { base, files: &files, notes: &notes, is_view: false }).unwrap();
        made.inspect(|(tree, _)| assert_eq!(*tree, edited(&mut objects, head, ours), "{ours} on {theirs}")).is_some()
    }

    #[test]
    fn a_commit_goes_on_the_head_unless_something_bears_on_its_paths() {
        for (case, ours, theirs, expected) in [
            ("other files", "a=2 n=1 b=", "d/x=2;d/y=1", true),
            ("one new folder", "n/a=1", "n/b=1", true),
            ("into a folder that was emptied", "d/y=1", "d/x=", true),
            ("a file for a folder", "d/x= d=1", "a=2", true),
            ("large files on both sides", "p.pdf=large", "q.png=large", true),
            ("a small file under their new rule", "u.pdf=1", "q.pdf=large", true),
            ("their small file under our new rule", "p.pdf=large", "u.pdf=1", true),
            ("our own attributes, and their large file", ".gitattributes=#", "q.png=large", true),
            ("both sides' attributes", ".gitattributes=#1", ".gitattributes=#2", false),
            ("one file", "a=2", "a=3", false),
            ("the same edit", "a=2", "a=2", false),
            ("conflict copies of one file", "a.ana=2 a!a.ana", "a.ben=2 a!a.ben", false),
            ("conflict copies of two files", "a.ana=2 a!a.ana", "b.ben=2 b!b.ben", true),
            ("deleted", "a=2", "a=", false),
            ("a file where we need a folder", "n/a=1", "n=1", false),
            ("a folder where we need a file", "n=1", "n/a=1", false),
            ("more in the folder that we replace", "d/x= d=1", "d/y=1", false),
            ("into a folder that they moved", "d/y=1", "d/x= e/x=1 d>e", false),
            ("they added to the folder that we moved", "d/x= e/x=1 d>e", "d/y=1", false),
        ] {
            assert_eq!([true, false].map(|lists| goes_on(ours, theirs, lists)), [expected; 2], "{case}");
        }
        assert!(!goes_on("a=2", "a=3;a=1", true), "changed and changed back");
    }
}
