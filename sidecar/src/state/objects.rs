//! The trees and blobs that the folder needs now. There is no history here.
//!
//! The engine and its workers share one connection, and one open transaction. Hashing and compressing happen
//! outside its lock.

use std::collections::HashSet;
use std::io::{self, BufRead};
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::sync_channel;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rusqlite::{Connection, OptionalExtension};
use ws_shared::git::pack::{self, Encoding, PackEntry, PackReader};
use ws_shared::git::{Error, Kind, ObjectId, Objects, Result};
use ws_shared::settings::MAX_INLINE_SIZE;

const BATCH_BYTES: usize = 512 << 10;
/// For fewer, a second thread costs more than it saves.
const MANY_OBJECTS: u32 = 500;

#[derive(Clone)]
pub struct ObjectStore {
    /// Or why it was closed.
    db: Arc<Mutex<std::result::Result<Connection, String>>>,
    /// Roughly what objects took on disk since this was last taken.
    added_bytes: Arc<AtomicU64>,
}

/// Gets each blob of a pack, once it is stored.
pub type EachBlob<'a> = &'a mut dyn FnMut(ObjectId, Vec<u8>);

enum Hashed {
    Whole { id: ObjectId, kind: Kind, data: Vec<u8>, deflated: Vec<u8> },
    Delta { base: ObjectId, delta: Vec<u8> },
}

impl Hashed {
    fn of(PackEntry { encoding, data, deflated }: PackEntry) -> Result<Self> {
        match encoding {
            Encoding::Whole(kind) => Ok(Self::Whole { id: ObjectId::of(kind, &data)?, kind, data, deflated }),
            Encoding::DeltaOn(base) => Ok(Self::Delta { base, delta: data }),
            Encoding::DeltaAtOffset => Err(Error::Malformed("a delta does not name its base".into())),
        }
    }
}

fn failure(error: rusqlite::Error) -> Error {
    io::Error::other(error).into()
}

/// Opens the transaction that the next commit ends, unless it is open.
fn begin(db: &Connection) -> rusqlite::Result<()> {
    if db.is_autocommit() { db.execute_batch("BEGIN") } else { Ok(()) }
}

impl ObjectStore {
    pub(super) fn new(db: Connection) -> Self {
        Self { db: Arc::new(Mutex::new(Ok(db))), added_bytes: Arc::default() }
    }

    pub(super) fn close(&self) {
        *self.db.lock() = Err("the folder's state is closed".into());
    }

    pub fn is_open(&self) -> bool {
        self.db.lock().is_ok()
    }

    pub(super) fn lock(&self) -> io::Result<MappedMutexGuard<'_, Connection>> {
        MutexGuard::try_map_or_err(self.db.lock(), |db| db.as_mut().map_err(|cause| cause.clone()))
            .map_err(|(_, cause)| io::Error::other(cause))
    }

    /// A call that fails may roll the transaction back, with objects that another thread relies on. So it closes the
    /// store for all.
    fn with_connection<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut db = self.db.lock();
        let result = work(db.as_ref().map_err(|cause| io::Error::other(cause.clone()))?);
        result.inspect_err(|error| *db = Err(error.to_string())).map_err(failure)
    }

    pub(super) fn commit_with(&self, write: impl FnOnce(&Connection) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let db = self.lock()?;
        begin(&db)?;
        write(&db)?;
        Ok(db.execute_batch("COMMIT")?)
    }

    pub fn write(&self, kind: Kind, data: &[u8]) -> Result<ObjectId> {
        let id = ObjectId::of(kind, data)?;
        if self.header(id)?.is_none() {
            self.insert(id, kind, data.len(), &pack::deflate_object(kind, data)?)?;
        }
        Ok(id)
    }

    fn insert(&self, id: ObjectId, kind: Kind, size: usize, deflated: &[u8]) -> Result<()> {
        let inserted = self.with_connection(|db| {
            begin(db)?;
            let mut statement = db.prepare_cached("INSERT OR IGNORE INTO objects VALUES (?, ?, ?, ?)")?;
            statement.execute((id.0, kind as u8, size as i64, deflated))
        })?;
        self.added_bytes.fetch_add((inserted * (deflated.len() + 64)) as u64, Ordering::Relaxed);
        Ok(())
    }

    /// Each object is stored under the hash of what arrived, so a pack cannot lie.
    pub fn take_pack(&self, mut pack: impl BufRead + Send, each_blob: EachBlob) -> Result<()> {
        if pack.fill_buf()?.is_empty() {
            return Ok(());
        }
        let mut reader = PackReader::new(pack, MAX_INLINE_SIZE)?;
        if reader.entries_left() >= MANY_OBJECTS {
            return self.take_many(reader, each_blob);
        }
        while let Some(entry) = reader.next_entry()? {
            self.take_entry(Hashed::of(entry)?, each_blob)?;
        }
        Ok(())
    }

    /// Another thread inflates and hashes while this one stores.
    fn take_many(&self, mut reader: PackReader<impl BufRead + Send>, each_blob: EachBlob) -> Result<()> {
        let (sender, batches) = sync_channel(4);
        std::thread::scope(|scope| {
            let hasher = scope.spawn(move || {
                let (mut batch, mut bytes) = (Vec::new(), 0);
                while let Some(entry) = reader.next_entry()? {
                    bytes += entry.data.len() + 64;
                    batch.push(Hashed::of(entry)?);
                    if bytes > BATCH_BYTES || reader.entries_left() == 0 {
                        bytes = 0;
                        if sender.send(std::mem::take(&mut batch)).is_err() {
                            break;
                        }
                    }
                }
                Ok(())
            });
            batches.into_iter().flatten().try_for_each(|entry| self.take_entry(entry, each_blob))?;
            hasher.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    }

    fn take_entry(&self, entry: Hashed, each_blob: EachBlob) -> Result<()> {
        let (id, kind, data) = match entry {
            Hashed::Whole { id, kind, data, deflated } => {
                self.insert(id, kind, data.len(), &deflated).map(|()| (id, kind, data))?
            }
            Hashed::Delta { base, delta } => {
                let (kind, base) = self.find(base)?.ok_or(Error::Missing(base))?;
                let data = pack::apply_delta(&base, &delta)?;
                (self.write(kind, &data)?, kind, data)
            }
        };
        if kind == Kind::Blob {
            each_blob(id, data);
        }
        Ok(())
    }

    /// The kind, the size and the compressed bytes, as a pack wants them.
    pub fn deflated(&self, id: ObjectId) -> Result<Option<(Kind, u64, Vec<u8>)>> {
        self.select("SELECT kind, size, deflated FROM objects WHERE id = ?", id, |row| row.get(2))
    }

    fn select<T>(
        &self,
        query: &str,
        id: ObjectId,
        rest: fn(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Option<(Kind, u64, T)>> {
        let read = |row: &rusqlite::Row| Ok((row.get(0)?, row.get::<_, i64>(1)?, rest(row)?));
        let found = self.with_connection(|db| db.prepare_cached(query)?.query_row([id.0], read).optional())?;
        Ok(found.and_then(|(kind, size, rest)| Some((Kind::from_number(kind)?, size.unsigned_abs(), rest))))
    }

    pub fn drop_cached_pages(&self) -> Result<()> {
        self.with_connection(|db| db.execute_batch("PRAGMA shrink_memory"))
    }

    pub fn take_added_bytes(&self) -> u64 {
        self.added_bytes.swap(0, Ordering::Relaxed)
    }

    /// Returns the bytes that the whole state takes afterwards.
    pub fn keep_only(&self, live: &HashSet<ObjectId>) -> anyhow::Result<u64> {
        let db = self.lock()?;
        begin(&db)?;
        let mut all = db.prepare("SELECT id FROM objects")?;
        let ids = all.query_map([], |row| row.get(0).map(ObjectId))?;
        let dead =
            ids.filter(|id| !id.as_ref().is_ok_and(|id| live.contains(id))).collect::<rusqlite::Result<Vec<_>>>()?;
        let mut delete = db.prepare("DELETE FROM objects WHERE id = ?")?;
        dead.iter().try_for_each(|id| delete.execute([id.0]).map(drop))?;
        db.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
        let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        Ok(db.query_row(size, [], |row| row.get(0).map(i64::unsigned_abs))?)
    }
}

impl Objects for ObjectStore {
    fn find(&self, id: ObjectId) -> Result<Option<(Kind, Vec<u8>)>> {
        let Some((kind, size, deflated)) = self.deflated(id)? else { return Ok(None) };
        Ok(Some((kind, pack::inflate(&mut deflated.as_slice(), size as usize)?)))
    }

    fn header(&self, id: ObjectId) -> Result<Option<(Kind, u64)>> {
        Ok(self
            .select("SELECT kind, size FROM objects WHERE id = ?", id, |_| Ok(()))?
            .map(|(kind, size, ())| (kind, size)))
    }
}
