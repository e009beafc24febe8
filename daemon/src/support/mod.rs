//! Small tools that know nothing of projects.

pub mod addresses;
pub mod durable;
pub mod errors;
pub mod http_client;
pub mod lag;
pub mod scratch;
pub mod spool;
pub mod streams;

use anyhow::Result;

/// For work on a disk or a processor, which would stall every request that shares its async thread.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
