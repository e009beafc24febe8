//! What is said when a database on another machine fails.

use ws_shared::problem::{Code, Problem};

/// For a caller, who learns nothing of the database. The cause goes to the log.
pub(super) fn unavailable(name: &str, cause: &anyhow::Error) -> anyhow::Error {
    tracing::error!("{name} failed: {}", words(cause));
    Problem::new(
        Code::Unavailable,
        "the server's database is unavailable",
        "try again; the server's log has the cause, and saving resumes by itself",
    )
    .into()
}

/// For whoever starts `wsd`.
pub(super) fn unusable(name: &str, cause: anyhow::Error, hint: &str) -> anyhow::Error {
    let other = |cause| Problem::new(Code::Unavailable, format!("cannot use {name}: {}", words(&cause)), hint);
    cause.downcast().unwrap_or_else(other).into()
}

pub(super) fn require_format(name: &str, found: &str, known: &str) -> Result<(), Problem> {
    if found == known {
        return Ok(());
    }
    Err(Problem::failed(format!("{name} has format {found}, and this wsd reads format {known}"), "upgrade wsd"))
}

/// Some errors quote their source, and some do not.
fn words(cause: &anyhow::Error) -> String {
    let (outer, root) = (cause.to_string(), cause.root_cause().to_string());
    if outer.contains(&root) { outer } else { format!("{outer}: {root}") }
}
