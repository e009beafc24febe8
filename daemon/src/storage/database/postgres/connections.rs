//! Connections to Postgres. sqlx's pool waits without limit for one that hangs, and hides why it cannot open one.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgRow};
use sqlx::query::QueryAs;
use sqlx::{Connection, FromRow, PgConnection};
use tokio::sync::Semaphore;
use tokio::time::timeout;

const MOST: usize = 10;
const PATIENCE: Duration = Duration::from_secs(10);
/// No database restarts faster. A connection that was idle for longer is tried first, as a write cannot be sent twice.
const TRUSTED_FOR: Duration = Duration::from_millis(50);
const PING_TIME: Duration = Duration::from_secs(2);

pub type Query<'a, T> = QueryAs<'a, sqlx::Postgres, T, PgArguments>;

pub trait Row: for<'a> FromRow<'a, PgRow> + Send + Unpin {}
impl<T: for<'a> FromRow<'a, PgRow> + Send + Unpin> Row for T {}

pub struct Connections {
    options: PgConnectOptions,
    slots: Semaphore,
    idle: Mutex<Vec<(PgConnection, Instant)>>,
}

impl Connections {
    pub fn new(options: PgConnectOptions) -> Self {
        Self { options, slots: Semaphore::new(MOST), idle: Mutex::default() }
    }

    /// Rows come before the commit, so it reads to the end. Only a connection that got there is used again.
    pub async fn run<T: Row>(&self, query: Query<'_, T>) -> Result<Vec<T>> {
        let attempt = async {
            let _slot = self.slots.acquire().await?;
            let mut connection = self.take().await?;
            // After a failover, the others lead to the wrong server too.
            let rows = query.fetch_all(&mut connection).await.inspect_err(|_| self.idle.lock().clear())?;
            self.idle.lock().push((connection, Instant::now()));
            Ok(rows)
        };
        timeout(PATIENCE, attempt).await.ok().with_context(|| format!("it gave no answer in {PATIENCE:?}"))?
    }

    async fn take(&self) -> sqlx::Result<PgConnection> {
        let newest = self.idle.lock().pop();
        if let Some((mut connection, since)) = newest {
            if since.elapsed() < TRUSTED_FOR || matches!(timeout(PING_TIME, connection.ping()).await, Ok(Ok(()))) {
                return Ok(connection);
            }
            self.idle.lock().clear();
        }
        PgConnection::connect_with(&self.options).await
    }

    pub async fn close(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        for (connection, _) in idle {
            timeout(PING_TIME, connection.close()).await.ok();
        }
    }
}
