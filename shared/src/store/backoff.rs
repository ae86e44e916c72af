//! Every rule for retrying a call outside the SDK. Each function returns a series of waits.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// The number of attempts at a single write that meets time-outs or server errors, before its row
/// is set aside.
pub const QUICK_TRIES: u32 = 3;

/// Returns the waits for a row's write that has timed out or met a server error.
pub fn failed_write() -> ExponentialBackoff {
    doubling(10, QUICK_TRIES - 1)
}

/// Returns the waits for a call to a data table that has been throttled.
pub fn throttled_write() -> ExponentialBackoff {
    doubling(25, 7)
}

/// Returns the waits for a call that checks a data table, whose client never retries.
pub fn table_check() -> ExponentialBackoff {
    doubling(10, QUICK_TRIES)
}

/// Returns the waits for a batch read that has left all of its keys unprocessed.
pub fn unprocessed_keys() -> ExponentialBackoff {
    doubling(40, 5)
}

/// Returns the waits for a read or a claim of something that another function was changing.
pub fn lost_race() -> ExponentialBackoff {
    doubling(10, 6)
}

/// Returns the waits for a change to an object that any number of others may be changing.
pub fn many_writers() -> ExponentialBackoff {
    doubling(10, 30)
}

/// Returns waits that double. Jitter makes each wait up to twice as long, so the longest is a
/// second.
fn doubling(first_millis: u64, waits: u32) -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(first_millis))
        .with_max_delay(Duration::from_millis(500))
        .with_max_times(waits as usize)
        .with_jitter()
        // The seed comes from the generator that a simulation seeds, so simulations repeat.
        .with_jitter_seed(fastrand::u64(..))
        .build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_a_second_and_repeat_with_their_seed() {
        let waits = |seed| {
            fastrand::seed(seed);
            Vec::from_iter(throttled_write().map(|wait| wait.as_millis()))
        };
        assert!(waits(1) == waits(1) && waits(1) != waits(2));
        assert_eq!(waits(1).len(), 7);
        for (wait, least) in waits(1).into_iter().zip([25, 50, 100, 200, 400, 500, 500]) {
            assert!((least..=least * 2).contains(&wait), "{wait} after {least}");
        }
    }
}
