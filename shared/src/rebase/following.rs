//! Edits follow the files and folders that the head has moved, and the head's work follows those that we moved.

use std::collections::{HashMap, HashSet};

use super::{Edit, Hints, Rebase};
use crate::git::diff::Difference;
use crate::git::{Result, Version};
use crate::moves::{self, Moved, in_moved_folder};
use crate::path::{WsPath, is_within};
use crate::proto::{Note, note};

#[derive(Default)]
pub struct OwnMoves {
    /// By the position of the edit that adds a moved file: the head's version from under its old name.
    pub carried: HashMap<usize, Version>,
    pub folders: Vec<(WsPath, WsPath)>,
}

impl Edit {
    pub fn difference(&self) -> Difference {
        Difference { path: self.path.clone(), before: self.from, after: self.to }
    }
}

impl Rebase<'_> {
    /// Rewrites the edits so that each is of the file that it must be merged with.
    pub(super) fn follow_moves(&mut self, hints: &Hints, edits: &mut [Edit]) -> Result<OwnMoves> {
        let (mut own, mut lost, mut pairs) = (OwnMoves::default(), Moved::default(), Vec::new());
        if edits.iter().any(|edit| edit.to.is_none()) {
            let files: Vec<_> = edits.iter().map(Edit::difference).collect();
            pairs = moves::between(&self.draft.objects, &files);
            for (from, to) in hints.folders.moves(&files, &pairs) {
                match self.where_the_head_put(&from, hints.moved, edits)? {
                    Some(theirs) => lost.folders.push((to, theirs)),
                    None => own.folders.push((from, to)),
                }
            }
        }
        self.notes.extend(own.folders.iter().map(Note::of_folder_move));
        // A pointer with text after it stands for other content than the file that it seems to come from.
        pairs.retain(|(from, to)| {
            edits[*to].to.is_some_and(|ours| {
                !self.contents.was_pointer(ours) || edits[*from].from.map(|base| base.id) == Some(ours.id)
            })
        });
        let mut done = HashSet::new();
        for &(source, target) in &pairs {
            done.insert(source);
            done.extend(self.yield_to_head(hints.moved, edits, source, target)?.then_some(target));
        }
        let twins = if hints.moved.files.is_empty() { HashSet::new() } else { self.twins(edits)? };
        for (_, edit) in edits.iter_mut().enumerate().filter(|(position, _)| !done.contains(position)) {
            self.follow(edit, hints.moved, &lost, &twins)?;
        }
        for (source, target) in pairs.into_iter().filter(|(_, target)| !done.contains(target)) {
            let went_with_folder =
                own.folders.iter().any(|(from, _)| is_within(edits[source].path.as_str(), from.as_str()));
            if went_with_folder || !edits[source].from.as_ref().is_some_and(moves::proves_nothing) {
                own.carried.extend(self.carry(edits, source, target)?.map(|head| (target, head)));
            }
        }
        Ok(own)
    }

    fn twins(&mut self, edits: &[Edit]) -> Result<HashSet<WsPath>> {
        let mut twins = HashSet::new();
        for edit in edits.iter().filter(|edit| edit.from.is_none()) {
            if moves::is_twin(edit.to, self.draft.file(edit.path.as_str())?) {
                twins.insert(edit.path.clone());
            }
        }
        Ok(twins)
    }

    /// It has moved a folder that it lacks, and most of whose files it has in another.
    fn where_the_head_put(&mut self, folder: &WsPath, moved: &Moved, edits: &[Edit]) -> Result<Option<WsPath>> {
        let inside = edits.iter().filter_map(|edit| {
            Some((&edit.path, edit.path.as_str().strip_prefix(folder.as_str()).filter(|rest| rest.starts_with('/'))?))
        });
        let (mut files, mut went) = (0, HashMap::<&str, usize>::new());
        for (path, rest) in inside.take_while(|_| !moved.files.is_empty()) {
            files += 1;
            let target = moved.files.get(path).and_then(|now| now.as_str().strip_suffix(rest));
            target.into_iter().for_each(|target| *went.entry(target).or_default() += 1);
        }
        let Some((target, _)) = went.into_iter().find(|(_, count)| 2 * count > files) else { return Ok(None) };
        Ok(self.draft.untouched_in(folder)?.is_empty().then(|| WsPath::new(target).ok()).flatten())
    }

    /// Where the head has moved the file that an edit started from, if it is still there.
    fn moved_to<'m>(&mut self, moved: &'m Moved, edit: &Edit) -> Result<Option<&'m WsPath>> {
        let Some(now) = moved.files.get(&edit.path) else { return Ok(None) };
        Ok((self.draft.file(edit.path.as_str())? != edit.from && self.draft.file(now.as_str())?.is_some())
            .then_some(now))
    }

    /// If both sides moved a file, the head's move stands, and ours is only an edit. Returns whether they did.
    fn yield_to_head(&mut self, moved: &Moved, edits: &mut [Edit], source: usize, target: usize) -> Result<bool> {
        let Some(theirs) = self.moved_to(moved, &edits[source])? else { return Ok(false) };
        let (from, landed, ours) = (edits[source].from.take(), edits[source].landed.take(), &mut edits[target]);
        self.notes.extend((*theirs != ours.path).then(|| Note::about(note::MOVED_FIRST, &ours.path, Some(theirs))));
        *ours = Edit { path: theirs.clone(), from, to: ours.to, landed };
        Ok(true)
    }

    /// `lost` are the folders that we moved, and that the head had moved elsewhere.
    fn follow(&mut self, edit: &mut Edit, moved: &Moved, lost: &Moved, twins: &HashSet<WsPath>) -> Result<()> {
        if edit.to.is_none() {
            let now = self.moved_to(moved, edit)?;
            self.notes.extend(now.map(|now| Note::about(note::KEPT, &edit.path, Some(now))));
            edit.from.take_if(|_| now.is_some());
            return Ok(());
        }
        let of_file =
            edit.from.filter(|base| !moves::proves_nothing(base)).and_then(|_| moved.files.get(&edit.path)).cloned();
        let mut of_folder = lost.with_its_folder(&edit.path).or_else(|| moved.with_its_folder(&edit.path));
        // A folder of the old name has been made again.
        if of_folder.is_some() && self.draft.file(edit.path.as_str())?.is_some() {
            of_folder = None;
        }
        if let Some(now) = of_file.or(of_folder).filter(|now| *now != edit.path && !twins.contains(now)) {
            self.notes.push(Note::about(note::FOLLOWED, &edit.path, Some(&now)));
            edit.path = now;
        }
        Ok(())
    }

    /// For a file that only we moved. Returns the head's version, if that must be merged into ours.
    fn carry(&mut self, edits: &mut [Edit], source: usize, target: usize) -> Result<Option<Version>> {
        let (base, landed) = (edits[source].from, edits[source].landed.take());
        let (old, new) = (&edits[source].path, &edits[target].path);
        if self.draft.file(new.as_str())?.is_some() {
            return Ok(None);
        }
        let head = self.draft.file(old.as_str())?;
        self.notes.extend(head.is_none().then(|| Note::about(note::RESTORED, new, Some(old))));
        if head.is_none() || head == base && landed.is_none() {
            return Ok(None);
        }
        (edits[source].from, edits[target].from, edits[target].landed) = (head, base, landed);
        Ok(head)
    }

    /// What the head has added to the folders that we moved goes along.
    pub(super) fn carry_new_files(&mut self, folders: &[(WsPath, WsPath)], edits: &[Edit]) -> Result<()> {
        let known: HashSet<_> = edits.iter().take_while(|_| !folders.is_empty()).map(|edit| &edit.path).collect();
        for (from, to) in folders {
            for (old, version) in self.draft.untouched_in(from)?.into_iter().filter(|(path, _)| !known.contains(path)) {
                if let Some(new) = in_moved_folder(&old, from, to)
                    && self.draft.is_free(&new)?
                {
                    self.draft.set(&old, None);
                    self.draft.set(&new, Some(version));
                    self.notes.push(Note::about(note::CARRIED, &old, Some(&new)));
                }
            }
        }
        Ok(())
    }
}
