//! The limits on claims, and how they are told of.

use std::time::Duration;

use crate::notice::Party;
use crate::problem::{Code, Problem};
use crate::proto::{Claim, MAX_LABEL_BYTES, Violation};
use crate::text::one_line;
use crate::time::{millis, rfc3339};

pub const DEFAULT_TTL: Duration = Duration::from_secs(30);
const SHORTEST_TTL: Duration = Duration::from_secs(1);
const LONGEST_TTL: Duration = Duration::from_secs(24 * 3600);
/// Of one project, and of one request.
pub const MAX_CLAIMS: usize = 1000;
/// The rule that a submit breaks when the claim that it was made under is no longer held.
pub const LOST: &str = "claim-lost";

pub fn check_name(name: &str) -> Result<(), Problem> {
    if (1..=MAX_LABEL_BYTES).contains(&name.len()) && name.trim() == name && one_line(name) == name {
        return Ok(());
    }
    let hint = format!("give one line of 1 to {MAX_LABEL_BYTES} bytes, with no space at either end");
    Err(Problem::invalid("that cannot be a claim's name", hint))
}

pub fn check_ttl(ttl_ms: u64) -> Result<(), Problem> {
    if (millis(SHORTEST_TTL)..=millis(LONGEST_TTL)).contains(&ttl_ms) {
        return Ok(());
    }
    Err(Problem::invalid(
        "a claim's time must be from 1s to 24h",
        "give one such as 30s; it is renewed while its sidecar lives",
    ))
}

impl Claim {
    pub fn holder(&self) -> String {
        let (user, agent, session) = (self.user.clone(), self.agent.clone(), self.session.clone());
        Party { user, agent, session }.describe(|name| one_line(name).into())
    }
}

/// For a caller that got none of the names that `others` have.
pub fn all_taken(others: &[Claim]) -> Problem {
    let describe = |one: &Claim| format!("'{}' is claimed by {} since {}", one.name, one.holder(), rfc3339(one.since));
    let mut parts: Vec<_> = others.iter().take(5).map(describe).collect();
    parts.extend((others.len() > parts.len()).then(|| format!("and {} more", others.len() - parts.len())));
    Problem::new(Code::Exists, parts.join("; "), "take another, or wait for it with --wait; `wsctl claims` lists them")
}

/// `next` is who has it now, if anyone does.
pub fn lost(name: &str, next: Option<&Claim>) -> Problem {
    let now = next.map(|next| format!(", and {} has it now", next.holder())).unwrap_or_default();
    let hint = "it was not renewed in time, as when a sandbox is paused or cut off; claim it again, and look at what was done meanwhile";
    Problem::new(Code::Exists, format!("the claim on '{name}' was lost{now}"), hint)
}

pub fn violation(name: &str, next: Option<&Claim>) -> Violation {
    let Problem { message, hint, .. } = lost(name, next);
    Violation::new("", LOST, message, hint)
}
