//! The outbox entry of a change, kept small enough for any database.

use ws_shared::git::commit::overwrote_trailers;
use ws_shared::path::MAX_PATH_BYTES;
use ws_shared::problem::Problem;
use ws_shared::proto::{
    Actor, Change, Head, MAX_EDIT_RANGES, MAX_LABEL_BYTES, MAX_MESSAGE_BYTES, MAX_NOTES, Merged, PathChange,
    SubmitHeader,
};
use ws_shared::{claim, summary, text, time};

use crate::storage::database::limits::MAX_VALUE_BYTES;

const MAX_PATHS: usize = 1000;
const MAX_PATHS_BYTES: usize = 64 * 1024;

pub fn check_header(header: &SubmitHeader) -> Result<(), Problem> {
    header.claim.iter().try_for_each(|proof| claim::check_name(&proof.name))?;
    let notes = || header.notes.iter();
    let labels = notes()
        .flat_map(|note| [&note.kind, &note.other_user, &note.other_agent, &note.other_session])
        .chain([&header.session, &header.unit]);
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

pub fn change(before: &Head, after: &Head, actor: &Actor, header: &SubmitHeader, all_paths: Vec<PathChange>) -> Change {
    let path_count = all_paths.len() as u64;
    let mut bytes = 0;
    let paths = all_paths.into_iter().take(MAX_PATHS).take_while(|change| {
        bytes += change.path.len() + change.from.len();
        bytes <= MAX_PATHS_BYTES
    });
    let trailers: Vec<_> = overwrote_trailers(&header.notes).collect();
    fit(Change {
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
        ..Change::default()
    })
}

pub fn with_merge(change: Change, merged: Option<Merged>) -> Change {
    if merged.is_some() { fit(Change { merged, ..change }) } else { change }
}

/// It takes the place of a message that was made from the paths, and goes before any other.
pub fn with_message(change: Change, message: &str) -> Change {
    let rest = match change.message.split_once("\n\n").unwrap_or((&change.message, "")) {
        (first, rest) if first == summary::summarize(&change.paths) => rest,
        _ => change
            .message
            .strip_prefix(message)
            .filter(|rest| rest.is_empty() || rest.starts_with("\n\n"))
            .unwrap_or(&change.message),
    };
    let whole = format!("{message}\n\n{}", rest.trim_start());
    fit(Change { message: text::truncate(whole.trim_end(), 2 * MAX_MESSAGE_BYTES).to_owned(), ..change })
}

fn stored_bytes(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// The limits above count bytes, and JSON makes six of a control character. What is known elsewhere goes first:
/// the trees tell the paths, and the notes tell the trailers.
fn fit(mut change: Change) -> Change {
    let mut bytes = stored_bytes(&change);
    while bytes > MAX_VALUE_BYTES && change.paths.len() > 1 {
        bytes -= stored_bytes(&change.paths.pop());
    }
    if bytes > MAX_VALUE_BYTES {
        change.message = text::truncate(&change.message, MAX_MESSAGE_BYTES).to_owned();
        while stored_bytes(&change) > MAX_VALUE_BYTES && change.notes.pop().is_some() {}
    }
    change
}

#[cfg(test)]
mod tests {
    use ws_shared::proto::{EditRange, Note};

    use super::*;

    fn largest(letter: &str) -> Change {
        let (label, path) = (letter.repeat(MAX_LABEL_BYTES), letter.repeat(MAX_PATH_BYTES));
        let note = Note {
            kind: "overwrote".into(),
            path: path.clone(),
            copy: path,
            other_change: u64::MAX,
            other_user: label.clone(),
            other_agent: label.clone(),
            other_session: label.clone(),
        };
        let header = SubmitHeader {
            message: letter.repeat(MAX_MESSAGE_BYTES),
            session: label.clone(),
            unit: label.clone(),
            unit_edits: vec![EditRange { start: u32::MAX, end: u32::MAX }; MAX_EDIT_RANGES],
            notes: vec![note; MAX_NOTES],
            ..SubmitHeader::default()
        };
        check_header(&header).unwrap();
        let (head, actor) = (Head::default(), Actor { user: label.clone(), agent: label });
        let path =
            PathChange { path: letter.repeat(MAX_PATHS_BYTES / MAX_PATHS), op: "modify".into(), from: "".into() };
        fit(Change { paths: vec![path; MAX_PATHS], ..change(&head, &head, &actor, &header, Vec::new()) })
    }

    #[test]
    fn every_change_fits_and_plain_text_loses_nothing() {
        for letter in ["a", "\"", "\u{1}"] {
            assert!(stored_bytes(&largest(letter)) <= MAX_VALUE_BYTES);
            assert_eq!(largest(letter).unit_edits.len(), MAX_EDIT_RANGES);
        }
        assert_eq!((largest("a").paths.len(), largest("a").notes.len()), (MAX_PATHS, MAX_NOTES));
    }
}
