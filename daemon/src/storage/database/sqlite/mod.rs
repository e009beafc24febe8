//! The embedded database.

mod writer;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use sqlx::sqlite::{
    SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqliteLockingMode, SqlitePoolOptions, SqliteSynchronous,
};
use sqlx::{Connection, Executor, SqliteConnection, SqlitePool};
use ws_shared::problem::Problem;

use super::{Cue, Database, Item, Order, Write, limits, outage};
use writer::{TRANSACT, Writer};

const FORMAT: i64 = 1;
const BUSY: &str = "5";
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

fn require_format(path: &Path, found: i64) -> Result<(), Problem> {
    outage::require_format(&path.display().to_string(), &found.to_string(), &FORMAT.to_string())
}

pub struct Sqlite {
    writer: Arc<Writer>,
    readers: SqlitePool,
}

impl Sqlite {
    pub async fn open(path: &Path) -> Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("journal_size_limit", "8388608")
            .busy_timeout(Duration::from_secs(30));
        let pool = |size| {
            SqlitePoolOptions::new()
                .max_connections(size)
                .test_before_acquire(false)
                .idle_timeout(None)
                .max_lifetime(None)
        };
        // Setting this is a write, which a full disk would refuse, and only a new file needs it.
        let first = options.clone().auto_vacuum(SqliteAutoVacuum::Incremental);
        let writer = pool(1)
            .after_connect(|connection, _| Box::pin(async { connection.execute(TRANSACT).await.map(drop) }))
            .connect_with(if path.exists() { options.clone() } else { first })
            .await
            .with_context(|| format!("cannot open {}", path.display()))?;
        match sqlx::query_scalar("PRAGMA user_version").fetch_one(&writer).await? {
            0 => sqlx::raw_sql(SCHEMA).execute(&writer).await.map(|_| ())?,
            format => require_format(path, format)?,
        }
        Ok(Self { writer: Writer::on(writer), readers: pool(4).connect_lazy_with(options) })
    }
}

fn items(rows: Vec<(String, String)>) -> Vec<Item> {
    rows.into_iter().map(|(key, value)| Item { key, value }).collect()
}

#[async_trait]
impl Database for Sqlite {
    async fn get(&self, partition: &str, keys: &[String]) -> Result<Vec<Item>> {
        let query = sqlx::query_as(
            "SELECT key, value FROM items WHERE partition = ? AND key IN (SELECT value FROM json_each(?))",
        );
        Ok(items(query.bind(partition).bind(serde_json::to_string(keys)?).fetch_all(&self.readers).await?))
    }

    async fn scan(&self, partition: &str, after: Option<&str>, order: Order, limit: usize) -> Result<Vec<Item>> {
        let (query, outside) = match order {
            Order::Ascending => {
                ("SELECT key, value FROM items WHERE partition = ? AND key > ? ORDER BY key LIMIT ?", "")
            }
            Order::Descending => {
                ("SELECT key, value FROM items WHERE partition = ? AND key < ? ORDER BY key DESC LIMIT ?", "\u{10ffff}")
            }
        };
        let query = sqlx::query_as(query).bind(partition).bind(after.unwrap_or(outside)).bind(i64::try_from(limit)?);
        Ok(items(query.fetch_all(&self.readers).await?))
    }

    async fn transact(&self, writes: Vec<Write>) -> Result<bool> {
        // So that every test finds what another database would refuse.
        if cfg!(debug_assertions) {
            limits::check(&writes)?;
        }
        self.writer.transact(writes).await
    }

    fn cue(&self, partition: &str, key: &str) -> Cue {
        Cue::Written(self.writer.listen(partition, key))
    }

    async fn shrink(&self) -> Result<()> {
        Ok(sqlx::raw_sql("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")
            .execute(&self.writer.connection)
            .await
            .map(drop)?)
    }

    async fn close(&self) {
        self.readers.close().await;
        self.writer.connection.close().await;
    }

    fn is_embedded(&self) -> bool {
        true
    }

    async fn snapshot(&self, file: &Path) -> Result<()> {
        let file = file.to_str().context("the path is not UTF-8")?;
        Ok(sqlx::query("VACUUM INTO ?").bind(file).execute(&self.readers).await.map(drop)?)
    }
}

/// A database that no other process has open, or can open while this lasts.
pub struct Stopped(SqliteConnection);

impl Stopped {
    pub async fn open(path: &Path) -> Result<Self> {
        if !path.is_file() {
            let message = format!("there is no database at {}", path.display());
            return Err(Problem::invalid(message, "give the same --data and --database as to `wsd serve`").into());
        }
        let options = SqliteConnectOptions::new().filename(path).locking_mode(SqliteLockingMode::Exclusive);
        let locked = async {
            let mut connection = SqliteConnection::connect_with(&options.busy_timeout(Duration::ZERO)).await?;
            sqlx::raw_sql("BEGIN EXCLUSIVE; COMMIT;").execute(&mut connection).await.map(|_| connection)
        };
        let mut connection = match locked.await {
            Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(BUSY) => {
                let message = format!("{} is in use", path.display());
                return Err(Problem::failed(message, "stop the server and its parsers first").into());
            }
            other => other.with_context(|| format!("cannot open {}", path.display()))?,
        };
        require_format(path, sqlx::query_scalar("PRAGMA user_version").fetch_one(&mut connection).await?)?;
        Ok(Self(connection))
    }

    /// One page of all partitions, as the writes that would make it.
    pub(super) async fn items_after(&mut self, last: Option<&Write>) -> Result<Vec<Write>> {
        let (partition, key) = last.map_or(("", ""), |last| (&last.partition, &last.key));
        let query = sqlx::query_as(
            "SELECT partition, key, value FROM items WHERE (partition, key) > (?, ?) ORDER BY partition, key LIMIT 500",
        );
        let rows = query.bind(partition).bind(key).fetch_all(&mut self.0).await?;
        Ok(rows.into_iter().map(|(partition, key, value)| Write { partition, key, value, expected: None }).collect())
    }
}
