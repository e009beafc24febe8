//! SQLite databases in the folder, whose content may be spread over several files.

use std::path::Path;
use std::time::Duration;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags};
use ws_shared::path::WsPath;

use super::{Folder, Stat};

const HEADER: &[u8] = b"SQLite format 3\0";
const COMPANIONS: [&str; 3] = ["-wal", "-shm", "-journal"];
const LOCK_WAIT: Duration = Duration::from_millis(250);

pub fn is_database(start: &[u8]) -> bool {
    start.starts_with(HEADER)
}

/// In this mode the file alone is whole whenever no log is beside it.
pub fn uses_write_ahead_log(start: &[u8]) -> bool {
    start.get(18) == Some(&2)
}

impl Folder {
    /// The database that `path` is a log, index or journal of. A file that is merely named so has none.
    pub fn database_of(&self, path: &WsPath) -> Option<WsPath> {
        let database = WsPath::new(COMPANIONS.iter().find_map(|suffix| path.as_str().strip_suffix(suffix))?).ok()?;
        let start = self.read_start(&database, HEADER.len() as u64).ok()?;
        // A database is empty until its first transaction ends.
        (start.is_empty() || is_database(&start)).then_some(database)
    }

    fn companion(&self, database: &WsPath, suffix: &str) -> Option<Stat> {
        self.stat_name(database.split().0, format!("{}{suffix}", database.name()).as_bytes()).ok().flatten()
    }

    pub fn write_ahead_log(&self, database: &WsPath) -> Option<Stat> {
        self.companion(database, COMPANIONS[0])
    }

    pub fn has_companion(&self, database: &WsPath) -> bool {
        COMPANIONS.iter().any(|suffix| self.companion(database, suffix).is_some())
    }

    /// Copies the last committed state, as a reader of the database.
    pub fn snapshot(&self, database: &WsPath, copy: &Path) -> rusqlite::Result<()> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NOFOLLOW;
        let source = Connection::open_with_flags(self.path.join(database.as_str()), flags)?;
        source.busy_timeout(LOCK_WAIT)?;
        let mut target = Connection::open(copy)?;
        target.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")?;
        match Backup::new(&source, &mut target)?.step(-1)? {
            StepResult::Done => Ok(()),
            _ => Err(rusqlite::Error::SqliteFailure(
                rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_BUSY),
                Some("it is locked".into()),
            )),
        }
    }
}
