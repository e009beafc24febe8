//! Moves of folders, which others' new files follow.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::git::diff::Difference;
use crate::git::tree::Snapshot;
use crate::git::{self, ObjectId, Objects};
use crate::path::WsPath;
use crate::proto::{Note, note};

/// What some edits did to folders. A tree has no empty ones, so only a disk can tell that one is still there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Folders {
    pub gone: BTreeSet<String>,
    pub new: BTreeSet<String>,
}

impl Folders {
    /// `files` tells of each path whether it was deleted, or else added.
    pub fn of<'a, E>(
        files: impl Iterator<Item = (&'a WsPath, bool)> + Clone,
        mut is_there: impl FnMut(&str) -> Result<bool, E>,
        mut was_there: impl FnMut(&str) -> Result<bool, E>,
    ) -> Result<Self, E> {
        let around =
            |deleted| files.clone().filter(move |file| file.1 == deleted).flat_map(|(path, _)| path.ancestors());
        let mut folders = Self::default();
        for folder in around(true).collect::<BTreeSet<_>>() {
            folders.gone.extend((!is_there(folder)?).then(|| folder.to_owned()));
        }
        for folder in around(false).take_while(|_| !folders.gone.is_empty()).collect::<BTreeSet<_>>() {
            folders.new.extend((!was_there(folder)?).then(|| folder.to_owned()));
        }
        Ok(if folders.new.is_empty() { Self::default() } else { folders })
    }

    /// For a change that no sidecar made.
    pub fn between(objects: &dyn Objects, trees: [ObjectId; 2], files: &[Difference]) -> git::Result<Self> {
        let [mut before, mut after] = trees.map(Snapshot::new);
        let came_or_went = files.iter().filter(|file| file.before.is_some() != file.after.is_some());
        Self::of(
            came_or_went.map(|file| (&file.path, file.after.is_none())),
            |folder| Ok(after.folder(objects, folder)?.is_some()),
            |folder| Ok(before.folder(objects, folder)?.is_some()),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.new.is_empty()
    }

    /// A folder has moved if it is gone, and most of its files went to the same places in a new one. `moves` are
    /// positions in `files`. A folder inside another comes first, and only if it went elsewhere.
    pub fn moves(&self, files: &[Difference], moves: &[(usize, usize)]) -> Vec<(WsPath, WsPath)> {
        let (mut deleted, mut went) = (HashMap::<&str, usize>::new(), BTreeMap::<(&str, &str), usize>::new());
        for file in files.iter().filter(|file| file.after.is_none() && !self.is_empty()) {
            file.path.ancestors().for_each(|folder| *deleted.entry(folder).or_default() += 1);
        }
        for (from, to) in moves.iter().map(|(from, to)| (&files[*from].path, &files[*to].path)) {
            let around = from.ancestors().rev().zip(to.ancestors().rev());
            for (old, new) in around.take_while(|(old, new)| from.as_str()[old.len()..] == to.as_str()[new.len()..]) {
                if self.gone.contains(old) && self.new.contains(new) {
                    *went.entry((old, new)).or_default() += 1;
                }
            }
        }
        let mut found = BTreeMap::<WsPath, WsPath>::new();
        for ((old, new), _) in went.into_iter().filter(|((old, _), count)| 2 * count > deleted[old]) {
            let (Ok(old), Ok(new)) = (WsPath::new(old), WsPath::new(new)) else { continue };
            let outer = old.ancestors().rev().find_map(|outer| found.get_key_value(outer));
            if outer.and_then(|(from, to)| in_moved_folder(&old, from, to)).as_ref() != Some(&new) {
                found.insert(old, new);
            }
        }
        found.into_iter().rev().collect()
    }
}

/// Where `path` is once the folder `from` is `to`. None if it is not in there, or its new path would be too long.
pub fn in_moved_folder(path: &WsPath, from: &WsPath, to: &WsPath) -> Option<WsPath> {
    let inside = path.as_str().strip_prefix(from.as_str()).filter(|inside| inside.starts_with('/'))?;
    WsPath::new(&format!("{to}{inside}")).ok()
}

/// The moves that the head has seen since some edits were made.
#[derive(Default)]
pub struct Moved {
    /// From a file's name then to its name now.
    pub files: HashMap<WsPath, WsPath>,
    /// Oldest first.
    pub folders: Vec<(WsPath, WsPath)>,
}

impl Moved {
    /// Where a new file goes, if its folder has moved.
    pub fn with_its_folder(&self, path: &WsPath) -> Option<WsPath> {
        let follow = |now: WsPath, (from, to): &(WsPath, WsPath)| in_moved_folder(&now, from, to).unwrap_or(now);
        Some(self.folders.iter().fold(path.clone(), follow)).filter(|now| now != path)
    }
}

impl Note {
    pub fn of_folder_move((from, to): &(WsPath, WsPath)) -> Self {
        Self::about(note::FOLDER_MOVED, from, Some(to))
    }

    pub fn folder_move(&self) -> Option<(WsPath, WsPath)> {
        (self.kind == note::FOLDER_MOVED).then(|| WsPath::new(&self.path).ok().zip(WsPath::new(&self.copy).ok()))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::{Mode, Version};

    /// Each file is `old>new`, or `old>` if it was deleted.
    fn moved(files: &str, gone: &str, new: &str) -> String {
        let version = Some(Version { mode: Mode::File, id: ObjectId::EMPTY_BLOB });
        let (mut all, mut moves) = (Vec::new(), Vec::new());
        for (from, to) in files.split(' ').filter_map(|file| file.split_once('>')) {
            all.push(Difference { path: from.parse().unwrap(), before: version, after: None });
            if let Ok(path) = to.parse() {
                moves.push((all.len() - 1, all.len()));
                all.push(Difference { path, before: None, after: version });
            }
        }
        let [gone, new] = [gone, new].map(|folders| folders.split(' ').map(String::from).collect());
        let found = Folders { gone, new }.moves(&all, &moves);
        found.iter().map(|(from, to)| format!("{from}>{to}")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_folder_has_moved_if_it_is_gone_and_most_of_it_is_in_a_new_one() {
        for (case, files, gone, new, expected) in [
            ("renamed", "d/a>e/a d/s/b>e/s/b", "d d/s", "e e/s", "d>e"),
            ("put deeper", "d/a>old/d/a", "d", "old old/d", "d>old/d"),
            ("its last file was taken out", "todo/t>doing/t", "", "doing", ""),
            ("emptied into one that was there", "d/a>e/a", "d", "", ""),
            ("half was deleted", "d/a>e/a d/b>", "d", "e", ""),
            ("split", "d/a>e/a d/b>e/b d/s/c>f/c", "d d/s", "e f", "d/s>f d>e"),
        ] {
            assert_eq!(moved(files, gone, new), expected, "{case}");
        }
    }
}
