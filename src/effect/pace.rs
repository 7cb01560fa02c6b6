//! Keeps each channel within its service's published rates.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::channel::{Channel, Rate};

/// A server other than the service's own has no known rate. It gets the service's for this long after it has asked
/// for a pause.
const CAUTION: Duration = Duration::from_secs(60);
const MAX_KEYS: usize = 4096;

/// By channel, and by chat on it.
#[derive(Default)]
pub struct Pace {
    /// When each would next be free, if it had no bursts.
    free_at: Mutex<HashMap<String, Instant>>,
    cautious_until: Mutex<HashMap<String, Instant>>,
}

impl Pace {
    /// Returns when one more message may go to this chat.
    pub async fn wait(&self, name: &str, channel: &Channel, to: &str) {
        let is_cautious = self.cautious_until.lock().get(name).is_some_and(|until| *until > Instant::now());
        if !is_cautious && channel.api_root != channel.service.api_root() {
            return;
        }
        let rates = channel.service.rates(to);
        for (key, rate) in [(format!("{name}\n{to}"), rates.of_chat), (name.to_owned(), rates.overall)] {
            if let Some(rate) = rate {
                sleep_until(self.reserve(key, rate, Instant::now())).await;
            }
        }
    }

    pub fn slow_down(&self, name: &str) {
        self.cautious_until.lock().insert(name.to_owned(), Instant::now() + CAUTION);
    }

    fn reserve(&self, key: String, Rate { every, burst }: Rate, now: Instant) -> Instant {
        let mut all = self.free_at.lock();
        if all.len() >= MAX_KEYS {
            all.retain(|_, free_at| *free_at > now);
        }
        let free_at = all.entry(key).or_insert(now);
        *free_at = now.max(*free_at) + every;
        now + (*free_at - now).saturating_sub(every * burst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let (pace, start) = (Pace::default(), Instant::now());
        let rate = Rate { every: Duration::from_secs(1), burst: 3 };
        let second =
            |key: &str, now| (pace.reserve(key.into(), rate, start + Duration::from_secs(now)) - start).as_secs();
        assert_eq!([0; 5].map(|now| second("a", now)), [0, 0, 0, 1, 2]);
        assert_eq!(second("b", 0), 0);
        assert_eq!([60; 4].map(|now| second("a", now)), [60, 60, 60, 61]);
    }
}
