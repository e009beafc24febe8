//! Each token's rate limit, as this process sees it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ws_shared::problem::{Code, Problem};
use ws_shared::time::millis;

/// An attach or a retried submit takes several requests in a row, and must fit into half a burst.
const SMALLEST_BURST: u32 = 20;

pub struct Limiter {
    rate: u32,
    /// When each token will have its whole burst again.
    rested_at: Mutex<HashMap<String, Instant>>,
}

impl Limiter {
    pub fn new(rate: u32) -> Self {
        Self { rate, rested_at: Mutex::default() }
    }

    pub fn take(&self, token_id: &str) -> Result<(), Problem> {
        self.take_at(token_id, Instant::now()).map_err(|wait| {
            metrics::counter!("ws_rate_limited_total").increment(1);
            let message = format!("this token is over its limit of {} requests a second", self.rate);
            let hint = format!("wait {} s; attached folders do so by themselves", millis(wait).div_ceil(1000));
            Problem { retry_after_ms: Some(millis(wait)), ..Problem::new(Code::Unavailable, message, hint) }
        })
    }

    /// Refuses with the time until half the burst is back.
    fn take_at(&self, token_id: &str, now: Instant) -> Result<(), Duration> {
        let Some(cost) = Duration::from_secs(1).checked_div(self.rate) else { return Ok(()) };
        let (burst, mut all) = (cost * self.rate.saturating_mul(2).max(SMALLEST_BURST), self.rested_at.lock());
        if all.len() == all.capacity() {
            all.retain(|_, rested_at| *rested_at > now);
            let room = all.len();
            all.reserve(room);
        }
        let debt = all.get(token_id).map_or(Duration::ZERO, |rested_at| rested_at.saturating_duration_since(now));
        if debt + cost > burst {
            return Err(debt - burst / 2);
        }
        all.insert(token_id.to_owned(), now + debt + cost);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_gets_its_burst_and_half_of_it_again_after_the_wait() {
        let (limiter, start) = (Limiter::new(50), Instant::now());
        let taken = |token, at| (0..1000).take_while(|_| limiter.take_at(token, at).is_ok()).count();
        assert_eq!(taken("ana", start), 100);
        assert_eq!(limiter.take_at("ana", start), Err(Duration::from_secs(1)));
        assert_eq!(taken("ben", start), 100);
        assert_eq!(taken("ana", start + Duration::from_secs(1)), 50);
        assert_eq!(taken("ana", start + Duration::from_secs(60)), 100);
    }
}
