//! The one source of time and of unique ids, so that a simulation can replace both.

use jiff::Timestamp;
use tokio::time::Instant;
use uuid::Uuid;

/// Tells the time. The default is the system's clock.
#[derive(Debug, Clone, Copy, Default)]
pub struct Clock {
    simulated: Option<(Timestamp, Instant)>,
}

impl Clock {
    /// Returns a clock for tests that starts at `start`. It follows tokio's clock, which can be
    /// paused, and draws ids from `fastrand`, which can be seeded.
    pub fn simulated(start: Timestamp) -> Self {
        Self { simulated: Some((start, Instant::now())) }
    }

    /// Returns the current time.
    pub fn now(&self) -> Timestamp {
        match self.simulated {
            Some((start, since)) => start + since.elapsed(),
            None => Timestamp::now(),
        }
    }

    pub fn millis(&self) -> i64 {
        self.now().as_millisecond()
    }

    /// Returns 62 random bits.
    pub fn random(&self) -> u64 {
        let bits = match self.simulated {
            Some(_) => fastrand::u64(..),
            None => Uuid::new_v4().as_u64_pair().1,
        };
        bits & (u64::MAX >> 2)
    }
}
