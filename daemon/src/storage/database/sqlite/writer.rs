//! All of a process's writes to SQLite. Those that wait at once share one commit, and so one flush.

use std::collections::HashMap;
use std::sync::{Arc, Once, Weak};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rusqlite::Connection;
use rusqlite::ffi::SQLITE_CONSTRAINT_TRIGGER;
use tokio::sync::{oneshot, watch};

use super::threads::on_own_thread;
use crate::storage::database::Write;
use crate::storage::database::cue::POLL;

const CLOSED: &str = "the database is closed";
const MOST_AT_ONCE: usize = 64;

/// A whole transaction as one statement, so that it can fail by itself within a shared commit.
/// A write is `[partition, key, value, has an expectation, the expected value]`.
pub const TRANSACT: &str = "
    PRAGMA temp_store = MEMORY;
    CREATE TEMP VIEW transactions (writes) AS SELECT NULL;
    CREATE TEMP TRIGGER transact INSTEAD OF INSERT ON transactions BEGIN
        SELECT RAISE(ABORT, 'an expectation failed') FROM json_each(NEW.writes) AS write
            LEFT JOIN items ON items.partition = write.value ->> 0 AND items.key = write.value ->> 1
            WHERE write.value ->> 3 AND items.value IS NOT write.value ->> 4;
        DELETE FROM items WHERE rowid IN (
            SELECT items.rowid FROM json_each(NEW.writes) AS write
            CROSS JOIN items ON items.partition = write.value ->> 0 AND items.key = write.value ->> 1
            WHERE write.value ->> 2 IS NULL
        );
        INSERT INTO items SELECT value ->> 0, value ->> 1, value ->> 2 FROM json_each(NEW.writes)
            WHERE value ->> 2 IS NOT NULL ON CONFLICT DO UPDATE SET value = excluded.value;
    END;";

pub struct Writer {
    /// A single one, so that writers queue here and never meet SQLite's sleeping busy handler.
    connection: Arc<tokio::sync::Mutex<Option<Connection>>>,
    waiting: Mutex<Vec<Waiting>>,
    /// By partition.
    listeners: Mutex<HashMap<String, watch::Sender<()>>>,
    follows_others: Once,
}

struct Waiting {
    /// As `TRANSACT` takes them.
    rows: String,
    partitions: Vec<String>,
    outcome: oneshot::Sender<Result<bool>>,
}

impl Writer {
    pub fn on(connection: Connection) -> Arc<Self> {
        let (connection, (waiting, listeners)) = (Arc::new(Some(connection).into()), Default::default());
        Arc::new(Self { connection, waiting, listeners, follows_others: Once::new() })
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let connection = self.connection.clone().lock_owned().await;
        on_own_thread(move || Ok(work(connection.as_ref().context(CLOSED)?)?)).await
    }

    pub async fn close(&self) {
        self.connection.lock().await.take();
    }

    pub async fn transact(self: &Arc<Self>, writes: Vec<Write>) -> Result<bool> {
        let rows =
            writes.iter().map(|one| (&one.partition, &one.key, &one.value, one.expected.is_some(), &one.expected));
        let (rows, (outcome, done)) = (serde_json::to_string(&Vec::from_iter(rows))?, oneshot::channel());
        let partitions = writes.into_iter().map(|one| one.partition).collect();
        self.waiting.lock().push(Waiting { rows, partitions, outcome });
        // On a task, as a caller that gives up must not take others' writes with it.
        tokio::spawn(self.clone().commit_waiting());
        done.await?
    }

    async fn commit_waiting(self: Arc<Self>) {
        let connection = self.connection.clone().lock_owned().await;
        let batch: Vec<_> = {
            let mut waiting = self.waiting.lock();
            let count = waiting.len().min(MOST_AT_ONCE);
            waiting.drain(..count).collect()
        };
        if !batch.is_empty() {
            let commit = move || {
                self.commit(connection.as_ref(), batch);
                Ok(())
            };
            on_own_thread(commit).await.ok();
        }
    }

    fn commit(&self, connection: Option<&Connection>, batch: Vec<Waiting>) {
        // After a failure each is tried alone, and gets its own error.
        let together = connection.filter(|_| batch.len() > 1).and_then(|connection| apply_all(connection, &batch).ok());
        for (at, Waiting { rows, partitions, outcome }) in batch.into_iter().enumerate() {
            let is_made = match &together {
                Some(outcomes) => Ok(outcomes[at]),
                None => connection.context(CLOSED).and_then(|connection| Ok(apply(connection, &rows)?)),
            };
            let listeners = self.listeners.lock();
            partitions.iter().filter_map(|one| listeners.get(one)).for_each(|listener| listener.send_replace(()));
            outcome.send(is_made).ok();
        }
    }

    pub fn listen(self: &Arc<Self>, partition: &str) -> watch::Receiver<()> {
        self.follows_others.call_once(|| drop(tokio::spawn(follow_others(Arc::downgrade(self)))));
        self.listeners.lock().entry(partition.into()).or_default().subscribe()
    }
}

fn apply_all(connection: &Connection, batch: &[Waiting]) -> rusqlite::Result<Vec<bool>> {
    let transaction = rusqlite::Transaction::new_unchecked(connection, rusqlite::TransactionBehavior::Immediate)?;
    let outcomes = batch.iter().map(|one| apply(connection, &one.rows)).collect::<Result<_, _>>()?;
    transaction.commit().map(|()| outcomes)
}

fn apply(connection: &Connection, rows: &str) -> rusqlite::Result<bool> {
    match connection.prepare_cached("INSERT INTO transactions VALUES (?)")?.execute([rows]) {
        Err(rusqlite::Error::SqliteFailure(error, _)) if error.extended_code == SQLITE_CONSTRAINT_TRIGGER => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

/// A connection's `data_version` changes when another one commits, as that of a parser or of `wsd gc` does.
async fn follow_others(writer: Weak<Writer>) {
    let mut known = None::<i64>;
    while let Some(writer) = writer.upgrade() {
        let version =
            writer.run(|connection| connection.query_row("PRAGMA data_version", [], |row| row.get(0))).await.ok();
        if version.is_none() || std::mem::replace(&mut known, version) != version {
            writer.listeners.lock().values().for_each(|listener| listener.send_replace(()));
        }
        writer.listeners.lock().retain(|_, listener| !listener.is_closed());
        drop(writer);
        tokio::time::sleep(POLL).await;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use futures_util::future::join_all;

    use super::*;
    use crate::storage::database::{Cue, Records};

    #[tokio::test]
    async fn writes_that_share_a_commit_succeed_and_fail_each_by_itself() {
        let folder = tempfile::tempdir().unwrap();
        let database = Records::connect(&format!("sqlite:{}/test.db", folder.path().display())).await.unwrap().0;
        let writes = |number: usize| {
            vec![
                Write::put("p", &format!("own {number}"), &0).unwrap(),
                Write::put("p", &format!("pair {}", number / 2), &0).unwrap().if_absent(),
            ]
        };
        let made = join_all((0..200).map(|number| database.transact(writes(number)))).await;
        let own = database.get("p", &Vec::from_iter((0..200).map(|number| format!("own {number}")))).await.unwrap();
        assert!(made.into_iter().map(Result::unwrap).eq((0..200).map(|number| number % 2 == 0)));
        assert_eq!(own.len(), 100);
    }

    #[tokio::test]
    async fn a_cue_comes_for_its_own_partition_and_for_another_process() {
        let folder = tempfile::tempdir().unwrap();
        let url = format!("sqlite:{}/test.db", folder.path().display());
        let [ours, other] = [Records::connect(&url).await.unwrap().0, Records::connect(&url).await.unwrap().0];
        let write = |partition| vec![Write::put(partition, "key", &0).unwrap()];
        let Cue::Written(mut written) = ours.cue("own") else { panic!("it polls") };
        written.changed().await.unwrap();
        for (partition, comes) in [("another", false), ("own", true)] {
            ours.transact(write(partition)).await.unwrap();
            assert_eq!(written.changed().now_or_never().is_some(), comes);
        }
        other.transact(write("third")).await.unwrap();
        tokio::time::timeout(60 * POLL, written.changed()).await.unwrap().unwrap();
    }
}
