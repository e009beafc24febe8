//! Errors that several layers raise or recognise.

use ws_shared::problem::{Code, Problem};

/// By its words, because Git, SQLite and the kernel each have their own error type.
pub fn is_disk_full(cause: &str) -> bool {
    ["No space left on device", "Disk quota exceeded", "disk is full", "Out of diskspace"]
        .iter()
        .any(|words| cause.contains(words))
}

pub fn no_such_change(number: u64, head: u64) -> Problem {
    Problem::new(
        Code::NotFound,
        format!("there is no change {number}: the project is at change {head}"),
        "see the numbers with `wsctl log`",
    )
}
