//! The database: the only truth about each project's head.

mod access;
mod attached;
mod claims;
mod content;
mod copy;
mod cue;
pub mod dynamodb;
mod history;
pub mod limits;
mod measured;
mod outage;
mod outbox;
mod packs;
mod parsed;
mod people;
mod postgres;
mod projects;
mod reverted;
mod revoked;
pub mod sqlite;
mod tags;
mod upkeep;
mod visits;
mod webhooks;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ws_shared::problem::Problem;

pub use access::{StoredToken, TokenRequest};
pub use claims::{ClaimRecord, Claimant};
pub use content::{Added, Content};
pub use cue::Cue;
pub use history::{Digest, HeadMove, History, Retired};
pub(super) use measured::Measured;
pub use packs::PackRecord;
pub use parsed::{Cursor, Parsed, ParserTask, Skill};
pub use projects::{Beginning, Glance, ProjectRecord};
pub use reverted::Reverted;
pub use revoked::Revoked;
pub use tags::StoredTag;
pub use upkeep::{Due, Duty};
pub use visits::Visitor;

/// Ordered keys in partitions, with conditional transactions: all that a back end must offer.
#[async_trait]
pub trait Database: Send + Sync {
    /// The items that exist among `keys`, in any order.
    /// Up to `READ_TOGETHER` are read at one moment, and show every transaction of which anything was seen before.
    async fn get(&self, partition: &str, keys: &[String]) -> Result<Vec<Item>>;

    /// At most `limit` items in key order, starting beyond `after`. It may show a part of a transaction.
    async fn scan(&self, partition: &str, after: Option<&str>, order: Order, limit: usize) -> Result<Vec<Item>>;

    /// Makes all the writes durably, or none if an expectation fails. Returns which.
    /// Transactions are serializable. After an error, the writes may have been made or not.
    async fn transact(&self, writes: Vec<Write>) -> Result<bool>;

    /// Gives the space of deleted items back to the disk, where that is ours to do.
    async fn shrink(&self) -> Result<()> {
        Ok(())
    }

    async fn close(&self) {}

    fn is_embedded(&self) -> bool {
        false
    }

    /// Tells when to read a partition again. Unless the back end knows better, that is every second.
    fn cue(&self, _partition: &str) -> Cue {
        Cue::Poll
    }

    /// Writes a consistent copy as an SQLite file, if the database is embedded.
    async fn snapshot(&self, _file: &Path) -> Result<()> {
        anyhow::bail!("only the embedded database has snapshots")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    pub key: String,
    pub value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub partition: String,
    pub key: String,
    /// None deletes.
    pub value: Option<String>,
    /// What the item must hold now, if that matters; the inner none means that it must be absent.
    pub expected: Option<Option<String>>,
}

impl Write {
    pub fn put(partition: &str, key: &str, value: &impl Serialize) -> Result<Self> {
        Ok(Self { value: Some(serde_json::to_string(value)?), ..Self::delete(partition, key) })
    }

    pub fn delete(partition: &str, key: &str) -> Self {
        Self { partition: partition.into(), key: key.into(), value: None, expected: None }
    }

    /// Changes nothing, and fails the transaction if the item is not as it was read.
    pub fn check<T>(partition: &str, key: &str, read: &Stored<T>) -> Self {
        Self { value: Some(read.text.clone()), ..Self::delete(partition, key) }.if_still(read)
    }

    pub fn if_absent(self) -> Self {
        Self { expected: Some(None), ..self }
    }

    /// As it was read, which may be absent.
    pub fn if_as<T>(self, read: Option<&Stored<T>>) -> Self {
        Self { expected: Some(read.map(|read| read.text.clone())), ..self }
    }

    pub fn if_still<T>(self, read: &Stored<T>) -> Self {
        self.if_as(Some(read))
    }
}

/// A record as it was read, to make a write conditional on it.
#[derive(Clone, Debug)]
pub struct Stored<T> {
    pub value: T,
    text: String,
}

impl<T: DeserializeOwned> Stored<T> {
    fn parse(item: &Item) -> Result<Self> {
        Ok(Self { value: serde_json::from_str(&item.value)?, text: item.value.clone() })
    }
}

impl<T> std::ops::Deref for Stored<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// The version of a record that names its own. A newer one does not parse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub struct Format;

impl TryFrom<u32> for Format {
    type Error = String;

    fn try_from(format: u32) -> Result<Self, String> {
        if format == 1 {
            Ok(Self)
        } else {
            Err(format!("a record has format {format}, and this wsd reads 1: upgrade it"))
        }
    }
}

impl From<Format> for u32 {
    fn from(_: Format) -> Self {
        1
    }
}

/// The server's records, as JSON items of any database.
#[derive(Clone)]
pub struct Records(pub Arc<dyn Database>);

const READ_TOGETHER: usize = 8;
const PAGE: usize = 200;
/// Items that one bulk transaction changes. Some databases allow only 100 writes.
pub const BATCH: usize = 48;

impl Records {
    pub async fn connect(url: &str) -> Result<Self> {
        match sqlite::path_in(url) {
            Some(path) => Ok(Self(Arc::new(sqlite::Sqlite::open(path).await?))),
            None => Self::open_outside(url).await?.require_whole().await,
        }
    }

    async fn open_outside(url: &str) -> Result<Self> {
        Ok(Self(match url.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Arc::new(postgres::Postgres::open(url).await?),
            Some(("dynamodb", table)) => {
                let variables = std::env::vars_os()
                    .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
                Arc::new(dynamodb::DynamoDb::open(table, &Vec::from_iter(variables)).await?)
            }
            _ => {
                let hint = "give sqlite:PATH, postgres://USER:PASSWORD@HOST/DATABASE or dynamodb://TABLE";
                return Err(Problem::invalid("that is not the URL of a database that wsd can use", hint).into());
            }
        }))
    }

    pub async fn ping(&self) -> Result<()> {
        self.0.scan(access::SERVER, None, Order::Ascending, 1).await.map(drop)
    }

    async fn get<T: DeserializeOwned>(&self, partition: &str, key: &str) -> Result<Option<Stored<T>>> {
        self.0.get(partition, &[key.to_owned()]).await?.first().map(Stored::parse).transpose()
    }

    async fn get_many<T: DeserializeOwned>(
        &self,
        partition: &str,
        keys: &[String],
    ) -> Result<Vec<(String, Stored<T>)>> {
        let mut found = Vec::new();
        for keys in keys.chunks(1000) {
            for item in self.0.get(partition, keys).await? {
                found.push((item.key.clone(), Stored::parse(&item)?));
            }
        }
        Ok(found)
    }

    async fn all<T: DeserializeOwned>(&self, partition: &str) -> Result<Vec<(String, Stored<T>)>> {
        let mut all = Vec::<(String, _)>::new();
        loop {
            let page = self.0.scan(partition, all.last().map(|(key, _)| key.as_str()), Order::Ascending, 1000).await?;
            if page.is_empty() {
                return Ok(all);
            }
            for item in page {
                all.push((item.key.clone(), Stored::parse(&item)?));
            }
        }
    }

    /// For writes without conditions, which need not happen together.
    async fn write_all(&self, writes: Vec<Write>) -> Result<()> {
        for some in limits::split(writes) {
            self.0.transact(some).await?;
        }
        Ok(())
    }

    async fn clear(&self, partition: &str) -> Result<()> {
        loop {
            let page = self.0.scan(partition, None, Order::Ascending, 2 * BATCH).await?;
            if page.is_empty() {
                return Ok(());
            }
            self.write_all(page.iter().map(|item| Write::delete(partition, &item.key)).collect()).await?;
        }
    }

    async fn page<T: DeserializeOwned>(
        &self,
        partition: &str,
        after: Option<&str>,
        order: Order,
        limit: usize,
    ) -> Result<Vec<T>> {
        let items = self.0.scan(partition, after, order, limit.min(PAGE)).await?;
        items.iter().map(|item| Ok(serde_json::from_str(&item.value)?)).collect()
    }
}
