//! Wall-clock times, as the protocol and the stored records hold them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

/// Milliseconds since 1970.
pub fn now() -> u64 {
    millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub fn rfc3339(time: u64) -> String {
    const END_OF_9999: u64 = 253_402_300_799_000;
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(time.min(END_OF_9999))).to_string()
}
