//! SQLite's threads. The usual blocking ones would not do: all of those may be taken by work that waits for the database.

use std::io;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use tokio::runtime::{Builder, Runtime};

/// Only its pool of blocking threads is used.
static THREADS: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_current_thread().thread_name("sqlite").build());

pub async fn on_own_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    THREADS.as_ref().map_err(|error| anyhow!("cannot start SQLite's threads: {error}"))?.spawn_blocking(work).await?
}
