//! The outbox entry of a change, kept small enough for any database.

use ws_shared::git::commit::overwrote_trailers;
use ws_shared::git::diff::Difference;
use ws_shared::path::MAX_PATH_BYTES;
use ws_shared::problem::Problem;
use ws_shared::proto::{
    Actor, Change, Head, MAX_EDIT_RANGES, MAX_LABEL_BYTES, MAX_MESSAGE_BYTES, MAX_NOTES, SubmitHeader,
};
use ws_shared::{moves, time};

const MAX_PATHS: usize = 1000;
const MAX_PATHS_BYTES: usize = 64 * 1024;

pub fn check_header(header: &SubmitHeader) -> Result<(), Problem> {
    let notes = || header.notes.iter();
    let labels = notes().flat_map(|note| [&note.kind, &note.other_user]).chain([&header.session, &header.unit]);
    let limits = [
        ("the message", header.message.len(), MAX_MESSAGE_BYTES),
        ("a session, unit or user name", labels.map(String::len).max().unwrap_or(0), MAX_LABEL_BYTES),
        ("a note's path", notes().map(|note| note.path.len().max(note.copy.len())).max().unwrap_or(0), MAX_PATH_BYTES),
        ("the list of notes", header.notes.len(), MAX_NOTES),
        ("the list of edit ranges", header.unit_edits.len(), MAX_EDIT_RANGES),
    ];
    match limits.into_iter().find(|(_, length, limit)| length > limit) {
        Some((what, length, limit)) => {
            Err(Problem::invalid(format!("{what} has length {length}, over the limit of {limit}"), "shorten it"))
        }
        None => Ok(()),
    }
}

pub fn change(before: &Head, after: &Head, actor: &Actor, header: &SubmitHeader, files: &[Difference]) -> Change {
    let all_paths = moves::describe(files);
    let path_count = all_paths.len() as u64;
    let mut bytes = 0;
    let paths = all_paths.into_iter().take(MAX_PATHS).take_while(|change| {
        bytes += change.path.len() + change.from.len();
        bytes <= MAX_PATHS_BYTES
    });
    let trailers: Vec<_> = overwrote_trailers(&header.notes).collect();
    Change {
        number: after.change,
        commit: after.commit.clone(),
        tree_before: before.tree.clone(),
        tree_after: after.tree.clone(),
        user: actor.user.clone(),
        agent: actor.agent.clone(),
        session: header.session.clone(),
        unit: header.unit.clone(),
        unit_edits: header.unit_edits.clone(),
        time: time::now(),
        message: format!("{}\n\n{}", header.message.trim_end(), trailers.join("\n")).trim_end().to_owned(),
        paths: paths.collect(),
        path_count,
        notes: header.notes.clone(),
    }
}
