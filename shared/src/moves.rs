//! Telling a move from a deletion and an addition: a file has moved if its content turns up at a new path.

use std::collections::{HashMap, HashSet};

use crate::git::diff::Difference;
use crate::git::{ObjectId, Version};
use crate::path::WsPath;
use crate::proto::{PathChange, op};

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

/// The moves that are sure enough to carry someone else's version along.
pub fn find(edits: impl Iterator<Item = (Option<Version>, Option<Version>)>) -> Vec<(usize, usize)> {
    pair(edits.map(|(before, after)| ("", before, after)), Evidence::UniqueContent)
}

/// The moves that a change's record lists.
pub fn find_named<'a>(
    edits: impl Iterator<Item = (&'a WsPath, Option<Version>, Option<Version>)> + Clone,
) -> Vec<(usize, usize)> {
    pair(edits.map(|(path, before, after)| (path.name(), before, after)), Evidence::SameName)
}

/// A diff as a change's record lists it.
pub fn describe(files: &[Difference]) -> Vec<PathChange> {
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
    for (from, to) in find_named(files.iter().map(|file| (&file.path, file.before, file.after))) {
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
