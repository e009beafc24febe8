//! Errors that several layers raise or recognise.

use std::error::Error;
use std::io::{self, ErrorKind};

use rusqlite::ErrorCode;
use ws_shared::git;
use ws_shared::problem::{Code, Problem};

/// By the kernel's code or SQLite's. Words would not do: they vary with the C library, and quote users' paths.
pub fn is_disk_full(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let kind = io_error(cause).map(io::Error::kind);
        matches!(kind, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
            || sqlite_code(cause) == Some(ErrorCode::DiskFull)
    })
}

/// SQLite reports only an I/O error when it has no room for its shared memory, or is over a quota.
pub fn may_be_disk_full(error: &anyhow::Error) -> bool {
    is_disk_full(error) || error.chain().any(|cause| sqlite_code(cause) == Some(ErrorCode::SystemIoFailure))
}

/// For a caller that takes only this type. A full disk stays recognisable.
pub fn into_io(error: anyhow::Error) -> io::Error {
    io::Error::new(if is_disk_full(&error) { ErrorKind::StorageFull } else { ErrorKind::Other }, error)
}

fn io_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a io::Error> {
    match error.downcast_ref() {
        // It is transparent, so a chain of causes skips what it holds.
        Some(git::Error::Io(inner)) => Some(inner),
        _ => error.downcast_ref(),
    }
}

fn sqlite_code(error: &(dyn Error + 'static)) -> Option<ErrorCode> {
    error.downcast_ref::<rusqlite::Error>()?.sqlite_error_code()
}

pub fn no_such_change(number: u64, head: u64) -> Problem {
    Problem::new(
        Code::NotFound,
        format!("there is no change {number}: the project is at change {head}"),
        "see the numbers with `wsctl log`",
    )
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;
    use rustix::io::Errno;

    use super::*;

    #[test]
    fn a_full_disk_is_known_by_its_code_and_never_by_words() {
        let sqlite = rusqlite::Connection::open_in_memory().unwrap();
        let failure = |sql| anyhow::Error::from(sqlite.execute_batch(sql).unwrap_err());
        let kernel = |code: Errno| anyhow::Error::from(io::Error::from(code));
        for (error, expected) in [
            (kernel(Errno::NOSPC), true),
            (kernel(Errno::DQUOT).context("cannot write"), true),
            (git::Error::Io(Errno::NOSPC.into()).into(), true),
            (git::Error::Io(into_io(kernel(Errno::NOSPC))).into(), true),
            (failure("PRAGMA max_page_count = 1; CREATE TABLE t (x)").context("cannot open"), true),
            (failure("SELECT * FROM \"disk is full\""), false),
            (kernel(Errno::ACCESS).context("cannot write 'No space left on device'"), false),
            (into_io(anyhow!("Disk quota exceeded")).into(), false),
        ] {
            assert_eq!(is_disk_full(&error), expected, "{error:#}");
        }
    }
}
