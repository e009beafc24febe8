//! Ignore rules: files that must stay in their folder, and one that was synced before a rule covered it.

use std::fs;

use super::Simulation;

const RULES: &str = ".gitignore";
const RULE: &str = "*.tmp\n";
pub const KEPT: &str = "kept.tmp";
const IGNORED_BY_DEFAULT: &str = ".env";
const IGNORED_BY_RULE: &str = "own.tmp";

/// Or a conflict copy of it.
pub fn is_kept(path: &str) -> bool {
    path.starts_with("kept.")
}

pub fn is_private(path: &str) -> bool {
    path.ends_with(IGNORED_BY_DEFAULT) || path == IGNORED_BY_RULE
}

/// For an agent's ordinary edits, which could move a line across the rules or change the rules themselves.
pub fn is_off_limits(path: &str) -> bool {
    path.starts_with('.') || is_private(path) || path.ends_with(".tmp") && path != KEPT
}

impl Simulation<'_> {
    /// The first folder does this alone, so that the others still attach amid faults.
    pub(super) fn add_ignore_rule(&mut self) {
        self.sandboxes[0].agent.borrow_mut().append(KEPT, 0);
        self.run_until_quiet(&[0]);
        self.sandboxes[0].agent.borrow_mut().create(RULES, RULE);
        self.run_until_quiet(&[0]);
    }

    /// The first folder has no file that the rule covers, and may lift it instead.
    pub(super) fn write_private_file(&mut self, who: usize) {
        let mut agent = self.sandboxes[who].agent.borrow_mut();
        // Only a folder's `.ws` knows what was ignored before.
        if who == 0 && !self.theme.loses_state {
            return agent.create(RULES, if self.shared.chance(70) { "" } else { RULE });
        }
        let has_rule = fs::read(agent.root.join(RULES)).is_ok_and(|rules| rules == RULE.as_bytes());
        let is_covered = who > 0 && has_rule || agent.root.join(IGNORED_BY_RULE).exists();
        if agent.root.join("f").is_dir() && self.shared.chance(50) {
            agent.append(&format!("f/{IGNORED_BY_DEFAULT}"), 0);
        }
        agent.append(if is_covered && self.shared.chance(70) { IGNORED_BY_RULE } else { IGNORED_BY_DEFAULT }, 0);
    }
}
