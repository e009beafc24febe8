//! What a sidecar remembers of a folder: the head, the index and the queue, stored together in `.ws/state.db`.

mod files;
mod objects;
mod records;
mod table;

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rusqlite::{Connection, OpenFlags};
use serde::de::DeserializeOwned;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;

use crate::folder::{STATE_FILE, Slot};
pub use files::{Log, StateFiles};
pub use objects::{EachBlob, ObjectStore};
pub use records::*;
pub use table::{Key, Stored, Table};

const FORMAT: i64 = 1;
/// Exclusive locking spares the shared memory file, which network file systems lack.
const SETUP: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA journal_size_limit = 4194304;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -4096;";
const SCHEMA: &str = "
    BEGIN;
    CREATE TABLE records (kind TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (kind, key)) WITHOUT ROWID;
    CREATE TABLE objects (id BLOB NOT NULL UNIQUE, kind INTEGER NOT NULL, size INTEGER NOT NULL, deflated BLOB NOT NULL);
    PRAGMA user_version = 1;
    COMMIT;";

/// What every part of the engine needs. Each part keeps its own tables, and hands them to `commit`.
pub struct State {
    pub objects: ObjectStore,
    pub files: Arc<StateFiles>,
    pub meta: Meta,
    /// For each path, the version that the file on disk descends from.
    pub index: Table<WsPath, Entry>,
    stored_meta: Table<u64, Meta>,
    has_new_slots: bool,
}

impl Drop for State {
    /// Workers may outlive the engine. They must neither write any more nor keep the file locked.
    fn drop(&mut self) {
        self.objects.close();
    }
}

impl State {
    pub fn open(state_folder: &Path) -> Result<Self> {
        let path = state_folder.join(STATE_FILE);
        let private =
            OpenOptions::new().append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(&path)?;

        drop(private);
        let db = Connection::open_with_flags(
            &path,
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX | OpenFlags::SQLITE_OPEN_NOFOLLOW,
        )?;
        db.execute_batch(SETUP)?;
        match db.query_row("PRAGMA user_version", [], |row| row.get(0))? {
            0 => db.execute_batch(SCHEMA)?,
            FORMAT => {}
            newer => {
                let message = format!("{} has format {newer}, and this sidecar reads format {FORMAT}", path.display());
                return Err(Problem::failed(message, "upgrade ws-sidecar").into());
            }
        }
        let stored_meta = Table::<u64, Meta>::load(&db, "meta")?;
        Ok(Self {
            meta: stored_meta.get(&0).cloned().unwrap_or_default(),
            stored_meta,
            index: Table::load(&db, "index")?,
            has_new_slots: false,
            files: Arc::new(StateFiles::open(state_folder)?),
            objects: ObjectStore::new(db),
        })
    }

    pub fn table<K: Key, V: DeserializeOwned>(&self, kind: &'static str) -> Result<Table<K, V>> {
        Table::load(&*self.objects.lock()?, kind)
    }

    /// Stores all that changed since the last commit, or nothing. New objects wait until a record changes too.
    pub fn commit(&mut self, tables: &mut [&mut dyn Stored]) -> Result<()> {
        let stored = self.stored_meta.get(&0);
        // A number that names nothing on disk may be used again after a crash.
        let is_meta_same =
            stored.is_some_and(|stored| Meta { last_number: self.meta.last_number, ..stored.clone() } == self.meta);
        let has_changed = self.index.has_changed() || tables.iter().any(|table| table.has_changed());
        if !std::mem::take(&mut self.has_new_slots) && is_meta_same && !has_changed {
            return Ok(());
        }
        self.meta.bytes_since_collection += self.objects.take_added_bytes();
        if stored != Some(&self.meta) {
            self.stored_meta.insert(0, self.meta.clone());
        }
        self.objects.commit_with(|db| {
            self.stored_meta.write_back(db)?;
            self.index.write_back(db)?;
            tables.iter_mut().try_for_each(|table| table.write_back(db))
        })
    }

    pub fn next_number(&mut self) -> u64 {
        self.meta.last_number += 1;
        self.meta.last_number
    }

    /// The next commit records that it is taken, so a worker that outlives this engine disturbs no later one.
    pub fn next_slot(&mut self) -> Slot {
        self.has_new_slots = true;
        self.next_number()
    }
}

/// Whether `.ws` itself is beyond use, so that only starting afresh helps.
pub fn is_damage(error: &anyhow::Error) -> bool {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    error.chain().any(|cause| {
        matches!(
            cause.downcast_ref::<rusqlite::Error>().and_then(|error| error.sqlite_error_code()),
            Some(DatabaseCorrupt | NotADatabase)
        ) || matches!(cause.downcast_ref(), Some(ws_shared::git::Error::Missing(_)))
    })
}
