//! The embedded database.

mod threads;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, Params};
use tokio::sync::Semaphore;
use ws_shared::problem::Problem;

use super::{Cue, Database, Item, Order, Write, limits, outage};
use threads::on_own_thread;
use writer::{TRANSACT, Writer};

const FORMAT: i64 = 1;
const READERS: u32 = 4;
const SCHEMA: &str = "
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS items (
        partition TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (partition, key)
    );
    PRAGMA user_version = 1;
    COMMIT;";

pub fn path_in(url: &str) -> Option<&Path> {
    url.strip_prefix("sqlite:").map(|path| path.strip_prefix("//").unwrap_or(path).as_ref())
}

fn format_of(connection: &Connection) -> rusqlite::Result<i64> {
    connection.query_row("PRAGMA user_version", [], |row| row.get(0))
}

fn require_format(path: &Path, found: i64) -> Result<(), Problem> {
    outage::require_format(&path.display().to_string(), &found.to_string(), &FORMAT.to_string())
}

/// Without `Connection::open`'s reading of a path as a URL.
fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let connection =
        Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(Duration::from_secs(30)).map(|()| connection)
}

fn connect_to_write(path: &Path) -> Result<Connection> {
    let (is_new, connection) = (!path.exists(), connect(path, OpenFlags::SQLITE_OPEN_CREATE)?);
    // Setting this is a write, which a full disk would refuse, and only a new file needs it.
    if is_new {
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
    }
    connection
        .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8388608")?;
    connection.execute_batch(TRANSACT)?;
    if format_of(&connection)? == 0 {
        connection.execute_batch(SCHEMA)?;
    }
    Ok(connection)
}

pub struct Sqlite {
    path: PathBuf,
    writer: Arc<Writer>,
    idle_readers: Arc<Mutex<Vec<Connection>>>,
    may_read: Arc<Semaphore>,
}

impl Sqlite {
    pub async fn open(path: &Path) -> Result<Self> {
        let path = path.to_owned();
        on_own_thread(move || {
            let connection = connect_to_write(&path).with_context(|| format!("cannot open {}", path.display()))?;
            require_format(&path, format_of(&connection)?)?;
            let may_read = Arc::new(Semaphore::new(READERS as usize));
            Ok(Self { path, writer: Writer::on(connection), idle_readers: Arc::default(), may_read })
        })
        .await
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = self.may_read.clone().acquire_owned().await.context("the database is closed")?;
        let (idle, path) = (self.idle_readers.clone(), self.path.clone());
        on_own_thread(move || {
            let known = idle.lock().pop();
            let connection = known.map_or_else(|| connect(&path, OpenFlags::empty()), Ok)?;
            let result = work(&connection);
            idle.lock().push(connection);
            drop(permit);
            Ok(result?)
        })
        .await
    }

    async fn select(&self, query: &'static str, values: impl Params + Send + 'static) -> Result<Vec<Item>> {
        let item = |row: &rusqlite::Row| Ok(Item { key: row.get(0)?, value: row.get(1)? });
        self.read(move |connection| connection.prepare_cached(query)?.query_map(values, item)?.collect()).await
    }
}

#[async_trait]
impl Database for Sqlite {
    async fn get(&self, partition: &str, keys: &[String]) -> Result<Vec<Item>> {
        let query = "SELECT key, value FROM items WHERE partition = ? AND key IN (SELECT value FROM json_each(?))";
        self.select(query, (partition.to_owned(), serde_json::to_string(keys)?)).await
    }

    async fn scan(&self, partition: &str, after: Option<&str>, order: Order, limit: usize) -> Result<Vec<Item>> {
        // With a bare parameter as its limit, SQLite would compile the statement anew each time.
        let (query, outside) = match order {
            Order::Ascending => {
                ("SELECT key, value FROM items WHERE partition = ? AND key > ? ORDER BY key LIMIT +?", "")
            }
            Order::Descending => (
                "SELECT key, value FROM items WHERE partition = ? AND key < ? ORDER BY key DESC LIMIT +?",
                "\u{10ffff}",
            ),
        };
        self.select(query, (partition.to_owned(), after.unwrap_or(outside).to_owned(), i64::try_from(limit)?)).await
    }

    async fn transact(&self, writes: Vec<Write>) -> Result<bool> {
        // So that every test finds what another database would refuse.
        if cfg!(debug_assertions) {
            limits::check(&writes)?;
        }
        self.writer.transact(writes).await
    }

    fn cue(&self, partition: &str) -> Cue {
        Cue::Written(self.writer.listen(partition))
    }

    async fn shrink(&self) -> Result<()> {
        let shrink = |connection: &Connection| {
            connection.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
            connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        };
        self.writer.run(shrink).await
    }

    async fn close(&self) {
        let all_readers = self.may_read.acquire_many(READERS).await;
        self.may_read.close();
        drop(all_readers);
        self.idle_readers.lock().clear();
        self.writer.close().await;
    }

    fn is_embedded(&self) -> bool {
        true
    }

    async fn snapshot(&self, file: &Path) -> Result<()> {
        let file = file.to_str().context("the path is not UTF-8")?.to_owned();
        self.read(move |connection| connection.execute("VACUUM INTO ?", [file]).map(drop)).await
    }
}

/// A database that no other process has open, or can open while this lasts.
pub struct Stopped(Connection);

impl Stopped {
    pub fn open(path: &Path) -> Result<Self> {
        if !path.is_file() {
            let message = format!("there is no database at {}", path.display());
            return Err(Problem::invalid(message, "give the same --data and --database as to `wsd serve`").into());
        }
        let locked = connect(path, OpenFlags::empty()).and_then(|connection| {
            connection.busy_timeout(Duration::ZERO)?;
            connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;").map(|()| connection)
        });
        let connection = match locked {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                let message = format!("{} is in use", path.display());
                return Err(Problem::failed(message, "stop the server and its parsers first").into());
            }
            other => other.with_context(|| format!("cannot open {}", path.display()))?,
        };
        require_format(path, format_of(&connection)?)?;
        Ok(Self(connection))
    }

    /// One page of all partitions, as the writes that would make it.
    pub(super) fn items_after(&mut self, last: Option<&Write>) -> Result<Vec<Write>> {
        let after = last.map_or(("", ""), |last| (&last.partition, &last.key));
        let query =
            "SELECT partition, key, value FROM items WHERE (partition, key) > (?, ?) ORDER BY partition, key LIMIT 500";
        let write = |row: &rusqlite::Row| {
            Ok(Write { partition: row.get(0)?, key: row.get(1)?, value: row.get(2)?, expected: None })
        };
        Ok(self.0.prepare_cached(query)?.query_map(after, write)?.collect::<Result<_, _>>()?)
    }
}
