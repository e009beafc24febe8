//! Telling a move from a deletion and an addition. `between` is the definition.

mod alike;
mod folders;

use std::collections::{HashMap, HashSet};

use crate::git::diff::Difference;
use crate::git::{ObjectId, Objects, Version};
use crate::path::WsPath;
use crate::proto::{PathChange, op};
pub use folders::{Folders, Moved, in_moved_folder};

/// A deleted file has moved to an added one that has its content; or else that is most like it; or else that has its
/// name, in the folder that its neighbours went to. Returns their positions.
pub fn between(objects: &dyn Objects, files: &[Difference]) -> Vec<(usize, usize)> {
    let mut moves = find_named(files.iter().map(|file| (&file.path, file.before, file.after)));
    let left = |moves: &[(usize, usize)]| {
        let paired: HashSet<_> = moves.iter().flat_map(|(from, to)| [*from, *to]).collect();
        let came_or_went = |at: &usize| files[*at].before.is_some() != files[*at].after.is_some();
        let all = (0..files.len()).filter(|at| came_or_went(at) && !paired.contains(at));
        all.partition::<Vec<_>, _>(|at| files[*at].after.is_none())
    };
    if files.iter().filter(|file| file.after.is_none()).count() > moves.len() {
        let (deleted, mut added) = left(&moves);
        // What another file held until this change came from there, as when a log is rotated.
        let replaced: HashSet<_> =
            files.iter().filter_map(|file| file.after.and(file.before)).map(|old| old.id).collect();
        added.retain(|at| files[*at].after.is_none_or(|new| !replaced.contains(&new.id)));
        moves.extend(alike::pair(objects, files, &deleted, &added));
        let (deleted, added) = left(&moves);
        moves.extend(with_neighbours(files, &moves, &deleted, &added));
    }
    moves
}

/// Two empty files of one name, such as `__init__.py`, may be unrelated. So content follows one only with its folder.
pub fn proves_nothing(moved: &Version) -> bool {
    moved.id == ObjectId::EMPTY_BLOB
}

/// Whether a file that we added is the very one that the head has there, as when both sides rotate a log. No edit
/// follows a move to a twin: it would replace what both sides meant to keep.
pub fn is_twin(added: Option<Version>, at_head: Option<Version>) -> bool {
    added.zip(at_head).is_some_and(|(added, at_head)| added.content() == at_head.content())
}

fn with_neighbours(
    files: &[Difference],
    moves: &[(usize, usize)],
    deleted: &[usize],
    added: &[usize],
) -> Vec<(usize, usize)> {
    let place = |at: usize| files[at].path.split();
    let kept_name = moves.iter().map(|(from, to)| (place(*from), place(*to))).filter(|(from, to)| from.1 == to.1);
    let targets: HashMap<_, _> = kept_name.map(|(from, to)| (from.0, to.0)).collect();
    let mut added: HashMap<_, _> = added.iter().map(|at| (place(*at), *at)).collect();
    deleted.iter().filter_map(|at| Some((*at, added.remove(&(*targets.get(place(*at).0)?, place(*at).1))?))).collect()
}

/// How sure it is that a deleted file became this added one, and not another of the same content. Surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// Nothing else that came or went has this content, and it is not empty.
    UniqueContent,
    /// It also kept its name, as when its folder is moved.
    SameName,
    /// It is one of several equal files.
    EqualContent,
}

/// Pairs deletions with additions, on evidence no weaker than `weakest`. Takes each file's name with its versions
/// before and after, and returns positions: the surest pairs first, and those in order.
pub fn pair<'a>(
    edits: impl Iterator<Item = (&'a str, Option<Version>, Option<Version>)>,
    weakest: Evidence,
) -> Vec<(usize, usize)> {
    let mut unpaired: Vec<_> = (edits.enumerate())
        .filter(|(_, (_, before, after))| before.is_some() != after.is_some())
        .filter_map(|(position, (name, before, after))| Some((position, name, before.or(after)?, after.is_some())))
        .collect();
    let mut moves = Vec::new();
    let all = [Evidence::UniqueContent, Evidence::SameName, Evidence::EqualContent];
    for evidence in all.into_iter().take_while(|evidence| *evidence <= weakest) {
        if unpaired.iter().all(|(.., is_added)| *is_added) {
            break;
        }
        let mut groups = HashMap::<_, [Vec<usize>; 2]>::new();
        for &(position, name, version, is_added) in &unpaired {
            let name = (evidence == Evidence::SameName).then_some(name);
            groups.entry((name, version.content())).or_default()[usize::from(is_added)].push(position);
        }
        let matching = groups.into_iter().filter(|((_, (_, id)), [deleted, added])| match evidence {
            Evidence::UniqueContent => deleted.len() == 1 && added.len() == 1 && *id != ObjectId::EMPTY_BLOB,
            Evidence::SameName => deleted.len() == added.len(),
            Evidence::EqualContent => true,
        });
        let mut found: Vec<_> = matching.flat_map(|(_, [deleted, added])| deleted.into_iter().zip(added)).collect();
        found.sort_unstable();
        let paired: HashSet<_> = found.iter().flat_map(|(from, to)| [*from, *to]).collect();
        unpaired.retain(|(position, ..)| !paired.contains(position));
        moves.append(&mut found);
    }
    moves
}

/// The moves of content that no other file has.
pub fn find(edits: impl Iterator<Item = (Option<Version>, Option<Version>)>) -> Vec<(usize, usize)> {
    pair(edits.map(|(before, after)| ("", before, after)), Evidence::UniqueContent)
}

/// The moves that changed no content.
pub fn find_named<'a>(
    edits: impl Iterator<Item = (&'a WsPath, Option<Version>, Option<Version>)> + Clone,
) -> Vec<(usize, usize)> {
    pair(edits.map(|(path, before, after)| (path.name(), before, after)), Evidence::SameName)
}

/// A diff as a change's record lists it.
pub fn list(objects: &dyn Objects, files: &[Difference]) -> Vec<PathChange> {
    with_moves(files, between(objects, files))
}

/// The same without reading any file, so a move that was edited is a deletion and an addition.
pub fn describe(files: &[Difference]) -> Vec<PathChange> {
    with_moves(files, find_named(files.iter().map(|file| (&file.path, file.before, file.after))))
}

fn with_moves(files: &[Difference], moves: Vec<(usize, usize)>) -> Vec<PathChange> {
    let mut described: Vec<_> = files
        .iter()
        .map(|file| {
            let op = match (file.before, file.after) {
                (None, _) => op::ADD,
                (_, None) => op::DELETE,
                _ => op::MODIFY,
            };
            Some(PathChange { path: file.path.to_string(), op: op.into(), from: String::new() })
        })
        .collect();
    for (from, to) in moves {
        described[from] = None;
        described[to] = Some(PathChange {
            path: files[to].path.to_string(),
            op: op::MOVE.into(),
            from: files[from].path.to_string(),
        });
    }
    described.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::{Kind, Mode};

    #[test]
    fn weaker_evidence_pairs_what_stronger_left() {
        let file =
            |text: &str| ObjectId::of(Kind::Blob, text.as_bytes()).ok().map(|id| Version { mode: Mode::File, id });
        let edits = [
            ("a", file("unique"), None),
            ("b", None, file("unique")),
            ("empty", file(""), None),
            ("empty", None, file("")),
            ("c", file("twice"), None),
            ("d", file("twice"), None),
            ("e", None, file("twice")),
            ("f", file("old"), file("unique")),
        ];
        assert_eq!(pair(edits.into_iter(), Evidence::UniqueContent), [(0, 1)]);
        assert_eq!(pair(edits.into_iter(), Evidence::SameName), [(0, 1), (2, 3)]);
        assert_eq!(pair(edits.into_iter(), Evidence::EqualContent), [(0, 1), (2, 3), (4, 6)]);
    }
}
