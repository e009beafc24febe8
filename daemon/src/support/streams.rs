//! Answers that are too long to hold in memory.

use anyhow::Result;

/// Where the parts of such an answer go. Sending waits for the reader, and fails if it is gone.
pub trait Sink<T>: Sync {
    fn send(&self, part: T) -> impl Future<Output = Result<()>> + Send;
}
