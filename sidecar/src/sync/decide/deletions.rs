//! The guard against deleting most of a project by accident.

use std::collections::HashSet;

use ws_shared::moves::{self, Evidence};
use ws_shared::proto::Violation;
use ws_shared::rebase::Edit;

use crate::state::Deletions;

pub const RULE: &str = "mass-delete";
const WINDOW: u64 = 10 * 60 * 1000;
const FEW: usize = 100;

pub fn violation() -> Violation {
    let hint = "confirm with `wsctl sync --confirm-deletes`, or bring these back with `wsctl discard .` and earlier ones with `wsctl revert`";
    Violation::new("", RULE, "at least half of the project was deleted within ten minutes", hint)
}

/// The positions of the deletions that are not half of a move. Which file went where does not matter here.
pub fn true_deletions<'a>(edits: impl Iterator<Item = &'a Edit> + Clone) -> HashSet<usize> {
    let mut deleted: HashSet<_> =
        edits.clone().enumerate().filter(|(_, edit)| edit.to.is_none()).map(|(at, _)| at).collect();
    for (from, _) in moves::pair(edits.map(|edit| (edit.path.name(), edit.from, edit.to)), Evidence::EqualContent) {
        deleted.remove(&from);
    }
    deleted
}

impl Deletions {
    /// Counts `count` deletions out of `files`, unless they must be held. Returns whether they may go.
    pub fn admit(&mut self, count: usize, files: usize, now: u64) -> bool {
        // Waiting is no confirmation, so nothing expires during a hold.
        if !self.are_held {
            self.recent.retain(|(time, _)| now.saturating_sub(*time) < WINDOW);
        }
        let earlier: usize = self.recent.iter().map(|(_, count)| count).sum();
        self.are_held = count > 0 && earlier + count > FEW && 2 * (earlier + count) >= files + earlier;
        match self.recent.last_mut() {
            _ if self.are_held || count == 0 => {}
            Some((time, total)) if now.saturating_sub(*time) < WINDOW / 100 => *total += count,
            _ => self.recent.push((now, count)),
        }
        !self.are_held
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_of_a_project_and_more_than_a_hundred_files_are_held() {
        for (count, files, may_go) in [(100, 100, true), (101, 101, false), (101, 202, false), (101, 203, true)] {
            assert_eq!(Deletions::default().admit(count, files, 0), may_go, "{count} of {files}");
        }
    }

    #[test]
    fn deletions_add_up_within_the_window_and_a_hold_outlasts_it() {
        let mut deletions = Deletions::default();
        assert!(deletions.admit(90, 300, 0));
        assert!(deletions.clone().admit(90, 210, WINDOW));
        assert!(!deletions.admit(90, 210, WINDOW - 1));
        assert!(!deletions.admit(90, 210, 10 * WINDOW));
    }
}
