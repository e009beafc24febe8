//! Telling a request that lasts, such as a watch, that its token is no longer good. At rest that costs one read a
//! second for all of them.

use std::collections::HashMap;
use std::sync::{Arc, Once};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use ws_shared::problem::Problem;
use ws_shared::time;

use super::Control;
use super::tokens::{TRUST_TIME, unexpired};

const POLL: Duration = Duration::from_secs(1);
/// For a token that an older control has revoked, which does not list it.
const LONGEST_TRUST: Duration = Duration::from_secs(300);

pub struct Revocations {
    /// By token id.
    listeners: Mutex<HashMap<String, watch::Sender<()>>>,
    is_polling: Once,
}

impl Default for Revocations {
    fn default() -> Self {
        Self { listeners: Mutex::default(), is_polling: Once::new() }
    }
}

impl Control {
    /// Until the token is revoked or has expired.
    pub async fn until_invalid(self: Arc<Self>, token_id: String) -> Problem {
        // Most requests end before this.
        tokio::time::sleep(TRUST_TIME).await;
        self.revocations.is_polling.call_once(|| drop(tokio::spawn(self.clone().follow_revocations())));
        let mut revoked = self.revocations.listeners.lock().entry(token_id.clone()).or_default().subscribe();
        loop {
            let trust = match self.records.token(&token_id).await.map(unexpired) {
                Ok(Err(problem)) => return problem,
                Ok(Ok(token)) => Duration::from_millis(token.expires.unwrap_or(u64::MAX).saturating_sub(time::now())),
                Err(_) => TRUST_TIME,
            };
            tokio::time::timeout(trust.min(LONGEST_TRUST), revoked.changed()).await.ok();
        }
    }

    async fn follow_revocations(self: Arc<Self>) {
        let mut known = None;
        loop {
            if let Ok(revoked) = self.records.revoked().await {
                let mut listeners = self.revocations.listeners.lock();
                listeners.retain(|_, listener| !listener.is_closed());
                match known.replace(revoked.count).and_then(|earlier| revoked.since(earlier)) {
                    Some(ids) => ids.iter().filter_map(|id| listeners.get(id)).for_each(|one| one.send_replace(())),
                    None => listeners.values().for_each(|one| one.send_replace(())),
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
