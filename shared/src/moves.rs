//! Telling a move from a deletion and an addition.

use std::collections::{HashMap, HashSet};

use crate::git::diff::Difference;
use crate::git::{ObjectId, Version};
use crate::path::WsPath;
use crate::proto::{PathChange, op};

/// Pairs each deletion with the one addition of the same, non-empty content. Returns their positions, in order.
pub fn find(edits: impl Iterator<Item = (Option<Version>, Option<Version>)>) -> Vec<(usize, usize)> {
    let mut sides = HashMap::<_, (Vec<usize>, Vec<usize>)>::new();
    for (position, edit) in edits.enumerate() {
        match edit {
            (Some(deleted), None) => sides.entry(deleted.content()).or_default().0.push(position),
            (None, Some(added)) => sides.entry(added.content()).or_default().1.push(position),
            _ => {}
        }
    }
    let mut moves: Vec<_> = sides
        .into_iter()
        .filter_map(|((_, id), (deleted, added))| match (deleted.as_slice(), added.as_slice()) {
            (&[from], &[to]) if id != ObjectId::EMPTY_BLOB => Some((from, to)),
            _ => None,
        })
        .collect();
    moves.sort_unstable();
    moves
}

/// Also pairs the empty files and the duplicates that kept their names, as they do when a folder is moved.
pub fn find_named<'a>(
    edits: impl Iterator<Item = (&'a WsPath, Option<Version>, Option<Version>)> + Clone,
) -> Vec<(usize, usize)> {
    let mut moves = find(edits.clone().map(|(_, before, after)| (before, after)));
    let paired: HashSet<_> = moves.iter().flat_map(|(from, to)| [*from, *to]).collect();
    let mut sides = HashMap::<_, (Vec<usize>, Vec<usize>)>::new();
    for (position, edit) in edits.enumerate().filter(|(position, _)| !paired.contains(position)) {
        match edit {
            (path, Some(deleted), None) => sides.entry((path.name(), deleted.content())).or_default().0.push(position),
            (path, None, Some(added)) => sides.entry((path.name(), added.content())).or_default().1.push(position),
            _ => {}
        }
    }
    let even = sides.into_values().filter(|(deleted, added)| deleted.len() == added.len());
    moves.extend(even.flat_map(|(deleted, added)| deleted.into_iter().zip(added)));
    moves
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
