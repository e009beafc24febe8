//! Completing a change's notes. Its author knows which files it met, and the outbox knows whose work that was.

use anyhow::Result;
use ws_shared::git::diff::Difference;
use ws_shared::git::{self, ObjectId, Objects};
use ws_shared::moves::{self, Folders};
use ws_shared::path::is_within;
use ws_shared::proto::{Change, Note, PathChange, note, op};

use crate::project::Replica;

/// Work that is further back than this many changes stays nameless.
const SEARCHED: u64 = 1024;
const FIRST_PAGE: u64 = 8;
const LONGEST_PAGE: u64 = 128;

/// For a change that no sidecar made.
pub fn of_folder_moves(objects: &dyn Objects, trees: [ObjectId; 2], files: &[Difference]) -> git::Result<Vec<Note>> {
    let folders = Folders::between(objects, trees, files)?;
    let pairs = if folders.is_empty() { Vec::new() } else { moves::between(objects, files) };
    Ok(folders.moves(files, &pairs).iter().map(Note::of_folder_move).collect())
}

fn lacks_other(one: &Note) -> bool {
    one.other_change == 0
        && (note::CLASHES.contains(&one.kind.as_str()) || [note::CARRIED, note::FOLLOWED].contains(&one.kind.as_str()))
}

/// Whether the note may be about what an earlier change did to a path.
fn is_about(one: &Note, earlier: &PathChange) -> bool {
    let is_at = |path: &str| earlier.path == path || earlier.from == path;
    match one.kind.as_str() {
        // A file may be in the way of a folder, and a folder in the way of a file.
        note::CONFLICT => is_within(&earlier.path, &one.path) || is_within(&one.path, &earlier.path),
        note::CARRIED => is_at(&one.path),
        note::FOLLOWED => earlier.from == one.path,
        note::RESTORED if !one.copy.is_empty() => is_at(&one.copy),
        _ if !one.copy.is_empty() => earlier.op == op::MOVE && earlier.path == one.copy,
        _ => is_at(&one.path),
    }
}

fn has_met(one: &Note, other: &Change) -> bool {
    let mut folders = other.notes.iter().filter(|_| one.kind == note::FOLLOWED).filter_map(Note::folder_move);
    other.paths.iter().any(|earlier| is_about(one, earlier))
        || folders.any(|(from, _)| is_within(&one.path, from.as_str()))
}

fn name_other(one: &mut Note, other: &Change) {
    one.other_change = other.number;
    (one.other_user, one.other_agent, one.other_session) =
        (other.user.clone(), other.agent.clone(), other.session.clone());
}

impl Replica {
    /// `head` is the change that the notes' own change follows.
    pub(super) async fn name_others(&self, project_id: &str, head: u64, notes: &mut [Note]) -> Result<()> {
        let mut known: Option<Change> = None;
        for one in notes.iter_mut().filter(|one| (1..=head).contains(&one.other_change)) {
            if known.as_ref().is_none_or(|known| known.number != one.other_change) {
                known = self.records.change(project_id, one.other_change).await?;
            }
            known.iter().for_each(|other| name_other(one, other));
        }
        let (mut through, mut length) = (head, FIRST_PAGE);
        while through > head.saturating_sub(SEARCHED) && notes.iter().any(lacks_other) {
            let after = through.saturating_sub(length);
            for other in self.records.changes_after(project_id, after, through).await?.iter().rev() {
                let is_met = |one: &&mut Note| lacks_other(one) && has_met(one, other);
                notes.iter_mut().filter(is_met).for_each(|one| name_other(one, other));
            }
            (through, length) = (after, LONGEST_PAGE.min(2 * length));
        }
        Ok(())
    }
}
