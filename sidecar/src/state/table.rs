//! A map in memory that knows what to write back.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::str::FromStr;

use anyhow::Result;
use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;
use ws_shared::path::WsPath;

/// A table as a commit sees it, which gives no way to its rows.
pub trait Stored {
    fn has_changed(&self) -> bool;
    fn write_back(&mut self, db: &Connection) -> Result<()>;
}

pub trait Key: Ord + Clone + FromStr<Err: std::error::Error + Send + Sync + 'static> {}

impl Key for u64 {}
impl Key for WsPath {}

pub struct Table<K, V> {
    kind: &'static str,
    rows: BTreeMap<K, V>,
    changed: BTreeSet<K>,
}

impl<K, V> Table<K, V>
where
    K: Key,
    V: DeserializeOwned,
{
    pub(super) fn load(db: &Connection, kind: &'static str) -> Result<Self> {
        let mut statement = db.prepare_cached("SELECT key, value FROM records WHERE kind = ?")?;
        let parse = |row: &rusqlite::Row| {
            Ok((row.get_ref(0)?.as_str()?.parse()?, serde_json::from_str(row.get_ref(1)?.as_str()?)?))
        };
        let rows = statement.query_and_then([kind], parse)?.collect::<Result<_>>()?;
        Ok(Self { kind, rows, changed: BTreeSet::new() })
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.changed.insert(key.clone());
        self.rows.insert(key, value);
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let (key, value) = self.rows.remove_entry(key)?;
        self.changed.insert(key);
        Some(value)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.rows.get_mut(key).inspect(|_| {
            self.changed.insert(key.clone());
        })
    }

    /// `edit` returns whether it changed the value.
    pub fn edit_all(&mut self, mut edit: impl FnMut(&K, &mut V) -> bool) {
        self.changed.extend(self.rows.iter_mut().filter_map(|(key, value)| edit(key, value).then(|| key.clone())));
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&K, &V) -> bool) {
        self.changed.extend(self.rows.extract_if(.., |key, value| !keep(key, value)).map(|(key, _)| key));
    }
}

impl<K: Ord + Display, V: Serialize> Stored for Table<K, V> {
    fn has_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    fn write_back(&mut self, db: &Connection) -> Result<()> {
        for key in std::mem::take(&mut self.changed) {
            match self.rows.get(&key) {
                Some(value) => db.prepare_cached("INSERT OR REPLACE INTO records VALUES (?, ?, ?)")?.execute((
                    self.kind,
                    key.to_string(),
                    serde_json::to_string(value)?,
                ))?,
                None => db
                    .prepare_cached("DELETE FROM records WHERE kind = ? AND key = ?")?
                    .execute((self.kind, key.to_string()))?,
            };
        }
        Ok(())
    }
}

impl<K, V> std::ops::Deref for Table<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &BTreeMap<K, V> {
        &self.rows
    }
}
