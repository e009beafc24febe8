//! Whose submit goes next. Turns save retries; safety rests on the database alone.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::task::AbortHandle;

const SHORTEST: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(30);

pub type Turn = OwnedMutexGuard<()>;

#[derive(Default)]
pub struct Turns {
    /// First come, first served.
    line: Arc<tokio::sync::Mutex<()>>,
    reserved: Arc<Mutex<Option<Reservation>>>,
}

struct Reservation {
    caller: String,
    turn: Turn,
    expiry: AbortHandle,
}

impl Turns {
    pub async fn take(&self, caller: &str) -> Turn {
        let own = self.reserved.lock().take_if(|reservation| reservation.caller == caller);
        match own {
            Some(Reservation { turn, expiry, .. }) => {
                expiry.abort();
                turn
            }
            None => self.line.clone().lock_owned().await,
        }
    }

    pub fn is_reserved(&self) -> bool {
        self.reserved.lock().is_some()
    }

    /// Keeps the turn for a caller that was told it is stale, until it comes back or the time is up.
    pub fn reserve(&self, turn: Turn, caller: &str, length: Duration) {
        let (mut slot, reserved) = (self.reserved.lock(), self.reserved.clone());
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(length).await;
            reserved.lock().take_if(|reservation| reservation.expiry.id() == tokio::task::id());
        });
        *slot = Some(Reservation { caller: caller.to_owned(), turn, expiry: expiry.abort_handle() });
    }
}

/// Long enough to do again what the caller just did, and longer each time that was not enough.
pub fn length(last_attempt: Duration, losses: u32) -> Duration {
    (SHORTEST + last_attempt * 2).saturating_mul(1 << losses.min(8)).min(LONGEST)
}
