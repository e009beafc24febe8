//! Waiting until a partition may have changed.

use std::time::Duration;

use tokio::sync::watch;

/// How soon a process hears of what another wrote.
pub(super) const POLL: Duration = Duration::from_secs(1);

pub enum Cue {
    Poll,
    /// It changes when this process writes in the partition, and when another process writes anything.
    Written(watch::Receiver<()>),
}

impl Cue {
    /// At most once a second.
    pub async fn next(&mut self) {
        tokio::time::sleep(POLL).await;
        if let Self::Written(written) = self {
            written.changed().await.ok();
        }
    }
}
