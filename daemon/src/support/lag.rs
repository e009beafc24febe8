//! The metric of how far a reader of the outbox is behind.

use std::time::Duration;

/// `oldest` is the time of the oldest change that the reader has not handled.
pub fn report(reader: &'static str, oldest: Option<u64>) {
    let age = oldest.map_or(0, |time| ws_shared::time::now().saturating_sub(time));
    metrics::gauge!("ws_outbox_lag_seconds", "reader" => reader).set(Duration::from_millis(age));
}
