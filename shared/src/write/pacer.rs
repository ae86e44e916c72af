//! Learns the rate at which a table accepts writes, and holds a run's writes to that rate.
//!
//! A run has one pacer for each table, which all of the table's datasets share. There is no limit
//! until the first throttle. That sets a rate a little below what the table accepted in the last
//! second, and the rate then climbs until the next throttle.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::runtime::lease_state::LearnedRate;

const SECOND: Duration = Duration::from_secs(1);
/// Timers are coarse, so later writes may make up for this much lateness.
const CATCH_UP: Duration = Duration::from_millis(50);
/// After this time, a learned rate has grown past what any table accepts.
const LIMIT_LASTS: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Pacer {
    state: Mutex<PacerState>,
}

#[derive(Default)]
struct PacerState {
    limit: Option<Limit>,
    /// The write units that the table accepted in the last second, each with its time.
    accepted: VecDeque<(Instant, u32)>,
    spacing: Spacing,
}

/// The rate that a throttle has set, from which the allowed rate grows again.
#[derive(Clone, Copy)]
struct Limit {
    units_per_second: f64,
    set_at: Instant,
    /// The first limit is based on too few writes to trust, so it grows quickly.
    is_first: bool,
}

impl Limit {
    fn rate(&self) -> f64 {
        let seconds = self.set_at.elapsed().min(LIMIT_LASTS).as_secs_f64();
        // A later limit stays near the rate that was throttled for a while, and then climbs faster.
        let growth = if self.is_first {
            (seconds * 3.0).exp2()
        } else {
            1.0 + 0.2 * seconds + 0.1 * seconds.powi(3)
        };
        self.units_per_second * growth
    }
}

impl Pacer {
    /// Returns the allowed write units per second, or `None` if the table has not throttled.
    pub fn learned_rate(&self) -> Option<f64> {
        self.state.lock().limit.map(|limit| limit.rate())
    }

    /// Waits until a call of this many write units is within the learned rate.
    pub async fn wait(&self, units: u32) {
        let Some(rate) = self.learned_rate() else { return };
        let cost = Duration::from_secs_f64(f64::from(units) / rate).min(SECOND * 2);
        let due = self.state.lock().spacing.reserve(cost);
        wait_until(due).await;
    }

    pub fn record_accepted(&self, units: u32) {
        let mut state = self.state.lock();
        state.forget_old_writes();
        state.accepted.push_back((Instant::now(), units));
    }

    /// Returns whether the table has accepted a write from any dataset in the last second.
    pub fn is_accepting(&self) -> bool {
        self.state.lock().units_in_the_last_second() > 0.0
    }

    /// Lowers the rate, because a call that was sent at `sent_at` was throttled. Returns false if
    /// that call was already in flight at the last cut, since it then reports the same overload
    /// again.
    pub fn slow_down(&self, sent_at: Instant) -> bool {
        let mut state = self.state.lock();
        if state.limit.is_some_and(|limit| sent_at <= limit.set_at) {
            return false;
        }
        let accepted = state.units_in_the_last_second();
        let rate = match state.limit.map(|limit| limit.rate()) {
            None => 0.85 * accepted,
            // The last second is misleading after a burst or a slow start, so the old rate bounds
            // it.
            Some(old) => (0.85 * accepted).clamp(0.7 * old, 0.9 * old).min(4.0 * accepted),
        };
        // Throttles that do not depend on Forebay's rate must not drive that rate to zero.
        let lowest_rate = (1.5 * accepted).clamp(5.0, 50.0);
        state.limit = Some(Limit {
            units_per_second: rate.max(lowest_rate),
            set_at: Instant::now(),
            is_first: state.limit.is_none(),
        });
        true
    }

    /// Returns the learned rate for the next run. `now` is in epoch milliseconds.
    pub fn hand_over(&self, now: i64) -> Option<LearnedRate> {
        let limit = self.state.lock().limit.filter(|limit| limit.set_at.elapsed() < LIMIT_LASTS)?;
        Some(LearnedRate {
            units_per_second: limit.units_per_second as u32,
            set_at: now - limit.set_at.elapsed().as_millis() as i64,
            is_first: limit.is_first,
        })
    }

    /// Continues at the rate that an earlier run has learned, unless this run has learned its own.
    pub fn take_over(&self, learned: LearnedRate, now: i64) {
        let age = Duration::from_millis(now.saturating_sub(learned.set_at).max(0).unsigned_abs());
        if age >= LIMIT_LASTS {
            return;
        }
        let Some(set_at) = Instant::now().checked_sub(age) else { return };
        let units_per_second = learned.units_per_second.max(1).into();
        let limit = Limit { units_per_second, set_at, is_first: learned.is_first };
        self.state.lock().limit.get_or_insert(limit);
    }
}

impl PacerState {
    /// Forgets the writes that are more than a second old, and adds up the rest.
    fn units_in_the_last_second(&mut self) -> f64 {
        self.forget_old_writes();
        self.accepted.iter().map(|(_, units)| f64::from(*units)).sum()
    }

    fn forget_old_writes(&mut self) {
        let now = Instant::now();
        while self.accepted.front().is_some_and(|(at, _)| now - *at > SECOND) {
            self.accepted.pop_front();
        }
    }
}

/// Spreads calls evenly in time: each call delays the next by its own cost.
pub struct Spacing {
    next: Instant,
}

impl Default for Spacing {
    fn default() -> Self {
        Self::starting(Instant::now())
    }
}

impl Spacing {
    pub fn starting(next: Instant) -> Self {
        Self { next }
    }

    /// Returns the time at which the next call may be sent.
    pub fn due(&self) -> Instant {
        self.next.max(Instant::now() - CATCH_UP)
    }

    /// Reserves time for one call, and returns when that call may be sent.
    pub fn reserve(&mut self, cost: Duration) -> Instant {
        let due = self.due();
        self.next = due + cost;
        due
    }

    /// Cancels the last reservation, because its call is not made after all.
    pub fn give_back(&mut self, cost: Duration) {
        self.next -= cost;
    }
}

/// Sleeps only if `due` is in the future, because even a sleep that is due waits for a timer tick.
pub async fn wait_until(due: Instant) {
    if due > Instant::now() {
        sleep_until(due).await;
    }
}
