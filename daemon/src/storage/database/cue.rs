//! Waiting until an item may have changed.

use std::time::Duration;

use tokio::sync::watch;

/// How soon a process hears of what another wrote.
pub(super) const POLL: Duration = Duration::from_secs(1);

pub enum Cue {
    Poll,
    /// It changes when this process writes the item, and when another process writes anything.
    Written(watch::Receiver<()>),
}

impl Cue {
    pub async fn next(&mut self) {
        if let Self::Written(written) = self
            && written.changed().await.is_ok()
        {
            return;
        }
        tokio::time::sleep(POLL).await;
    }
}
