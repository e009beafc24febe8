//! SQLite databases in the folder, whose content may be spread over several files.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use parking_lot::RwLock;
use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags};
use tempfile::NamedTempFile;
use ws_shared::path::WsPath;

use super::{Folder, Place, Stat};

const HEADER: &[u8] = b"SQLite format 3\0";
const COMPANIONS: [&str; 3] = ["-wal", "-shm", "-journal"];
/// The parts of the header that count writes and schema changes, and name the last writer's version.
const COUNTERS: [Range<usize>; 3] = [24..28, 40..44, 92..100];
const LOCK_WAIT: Duration = Duration::from_millis(250);

static SNAPSHOTS: RwLock<()> = RwLock::new(());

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

    /// The name of a log or journal that SQLite would apply to whatever file has the database's name.
    pub fn live_companion(&self, database: &WsPath) -> Option<WsPath> {
        let is_live = |companion: &WsPath| match self.open_regular(Place::Path(companion)) {
            // Every connection in WAL mode has this one open for writing, readers too.
            Some(file) if companion.as_str().ends_with(COMPANIONS[1]) => self.has_writer(&file) != Some(false),
            // A journal is switched off by emptying it, or by zeroing its header.
            Some(_) => !self.read_start(companion, 8).is_ok_and(|header| header.iter().all(|byte| *byte == 0)),
            None => matches!(self.stat(Place::Path(companion)), Ok(Some(_))),
        };
        COMPANIONS.iter().filter_map(|suffix| WsPath::new(&format!("{database}{suffix}")).ok()).find(is_live)
    }

    /// Copies the last committed state, as a reader of the database. `start` is the start of its file.
    pub fn snapshot(&self, database: &WsPath, start: &[u8], copy: &NamedTempFile) -> anyhow::Result<()> {
        self.back_up(database, copy.path())?;
        // With its own counters the copy would pass for an edit, although the database was only read.
        for range in COUNTERS {
            copy.as_file().write_all_at(start.get(range.clone()).unwrap_or_default(), range.start as u64)?;
        }
        Ok(())
    }

    /// Closing any descriptor of a file ends all of this process's locks on it, also the one that a snapshot relies on.
    pub fn close_between_snapshots(&self, file: File) {
        let _no_snapshot = SNAPSHOTS.write();
        drop(file);
    }

    fn back_up(&self, database: &WsPath, copy: &Path) -> rusqlite::Result<()> {
        let _snapshot = SNAPSHOTS.read();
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
