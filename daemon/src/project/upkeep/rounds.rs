//! Going round the open projects twice a second: which need tending, and what can be let go.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::project::{OpenProject, Replica};

/// Opening a repository looks at each of its packs, which a save that follows another is spared.
const READER_LIFE: Duration = Duration::from_secs(5);
/// Each holds its packs open.
const MOST_READERS: usize = 128;
/// A project that is only watched is looked at once in so many rounds, for work that outlasted the rounds after its start.
const ROUNDS: u64 = 20;
/// A project that changes without a pause is tended once for so many changes.
const CHANGES_AT_ONCE: u64 = 16;

/// With all that a round needs to pass it over, as reaching into thousands of projects is slow.
pub struct Opened {
    project: Arc<OpenProject>,
    rounds_left: u64,
    /// The last change, as of the round before.
    seen: u64,
}

impl Opened {
    pub(in crate::project) fn new(project: OpenProject) -> Self {
        Self { project: Arc::new(project), rounds_left: 0, seen: 0 }
    }

    pub(in crate::project) fn take_up(&mut self) -> Arc<OpenProject> {
        self.rounds_left = ROUNDS;
        self.project.clone()
    }
}

fn is_due(tended: u64, seen: u64, accepted: u64) -> bool {
    accepted != tended && (accepted == seen || accepted.abs_diff(tended) >= CHANGES_AT_ONCE)
}

impl Replica {
    /// Also lets go of idle projects, and of packs that another process may have deleted.
    pub(super) fn projects_to_tend(&self, round: u64) -> Vec<String> {
        let (mut due, mut readers) = (Vec::new(), 0);
        self.open.lock().retain(|id, Opened { project, rounds_left, seen }| {
            if *rounds_left == 0 && !round.is_multiple_of(ROUNDS) {
                return true;
            }
            let life = if readers < MOST_READERS { READER_LIFE } else { Duration::ZERO };
            let is_reading = project.repository.close_after(life);
            readers += usize::from(is_reading);
            let (tended, accepted) = (project.tended.load(Ordering::Relaxed), project.feed.accepted());
            due.extend(is_due(tended, std::mem::replace(seen, accepted), accepted).then(|| id.clone()));
            project.feed.forget_updates();
            let is_in_use = tended != accepted || is_reading || project.line.has_turn();
            *rounds_left = rounds_left.saturating_sub(1).max(u64::from(is_in_use));
            is_in_use || Arc::strong_count(project) > 1
        });
        due
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_project_is_tended_once_it_pauses_or_has_many_changes() {
        for (tended, seen, accepted, is_due) in
            [(5, 5, 5, false), (5, 5, 6, false), (5, 6, 6, true), (5, 19, 20, false), (5, 20, 21, true)]
        {
            assert_eq!(super::is_due(tended, seen, accepted), is_due, "{tended} {seen} {accepted}");
        }
    }
}
