//! Decides when the next write may go.
//!
//! Three things hold a write back. The window bounds the calls in flight. The learned rate starts
//! at the first throttle, because even one call at a time can outrun a small table. The [`Cap`]
//! is the dataset's own setting.

#[cfg(test)]
mod tests;

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use super::{cap::Cap, permit::Permit, plan::BATCH_BYTES};
use crate::{
    run::notes::LearnedRate,
    store::{
        Class, StoreError,
        table::{BATCH_ROWS, WriteReply},
    },
};

const FIRST_WINDOW: usize = 8;
/// A call takes one more place in the window for each of these. That bounds the rows that a first
/// throttle catches in flight, and the memory of large items.
const UNITS_PER_PLACE: usize = 6;
/// A reply can bring the whole stored item back, however small the row. Past this size, rows are
/// weighed by that.
const LARGE_ITEM_BYTES: usize = BATCH_BYTES / BATCH_ROWS;
/// Lateness that later writes may make up for, since timers are coarse.
const CATCH_UP: Duration = Duration::from_millis(50);
const SECOND: Duration = Duration::from_secs(1);
/// By then a limit has grown past any table's.
const LIMIT_LASTS: Duration = Duration::from_secs(60);

pub struct Pacer {
    state: Mutex<State>,
    capped_rate: Option<f64>,
    /// Writes are admitted in the order in which they asked.
    queue: tokio::sync::Mutex<Queue>,
    freed: Notify,
}

struct Queue {
    by_learned_rate: Spacing,
    cap: Option<Cap>,
}

struct State {
    window: usize,
    max_window: usize,
    in_flight: usize,
    limit: Option<Limit>,
    /// The units that the table took in the last second.
    taken: VecDeque<(Instant, u32)>,
    last_taken: Option<Instant>,
    /// The first throttle since the table last took anything.
    throttled_since: Option<Instant>,
    /// The largest stored item in a reply of late.
    old_bytes: usize,
    totals: Totals,
}

/// The rows of all calls so far.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub sent: u64,
    pub throttled: u64,
}

/// The rate that a throttle set, from which it grows again.
#[derive(Clone, Copy)]
struct Limit {
    units_per_second: f64,
    set_at: Instant,
    /// The first limit rests on too little to trust, so it grows fast.
    is_first: bool,
}

/// Spreads calls evenly: each puts the next off by its cost.
pub struct Spacing {
    next: Instant,
}

/// A place in the window, until it is dropped.
pub struct Ticket<'p> {
    pacer: &'p Pacer,
    places: usize,
    sent_at: Instant,
}

/// How a call's rows fared.
#[derive(Default)]
pub struct Tally {
    pub rows: u32,
    pub throttled_rows: u32,
    pub units_taken: u32,
    /// The largest stored item that came back.
    pub old_bytes: usize,
    /// The rows were throttled before. That says more about their key than about the table.
    pub is_repeat: bool,
}

impl Tally {
    pub fn count_reply(&mut self, units: u32, reply: &WriteReply) {
        self.old_bytes = self.old_bytes.max(reply.old_bytes());
        self.count(units, reply.error());
    }

    pub fn count(&mut self, units: u32, error: Option<&StoreError>) {
        self.rows += 1;
        match error {
            None => self.units_taken += units,
            Some(error) => self.throttled_rows += u32::from(error.class == Class::Throttled),
        }
    }
}

impl Limit {
    fn rate(&self) -> f64 {
        let seconds = self.set_at.elapsed().min(LIMIT_LASTS).as_secs_f64();
        // It lingers near the rate that was throttled, then climbs ever faster.
        let growth = if self.is_first {
            (seconds * 3.0).exp2()
        } else {
            1.0 + 0.2 * seconds + 0.1 * seconds.powi(3)
        };
        self.units_per_second * growth
    }
}

impl Pacer {
    pub fn new(max_window: usize, cap: Option<Cap>) -> Self {
        let state = State {
            window: FIRST_WINDOW.min(max_window),
            max_window,
            in_flight: 0,
            limit: None,
            taken: VecDeque::new(),
            last_taken: None,
            throttled_since: None,
            old_bytes: 0,
            totals: Totals::default(),
        };
        Self {
            state: Mutex::new(state),
            capped_rate: cap.as_ref().map(|cap| cap.units_per_second),
            queue: Queue { by_learned_rate: Spacing::starting(Instant::now()), cap }.into(),
            freed: Notify::new(),
        }
    }

    pub fn limit_window(&self, places: usize) {
        let mut state = self.state.lock();
        state.max_window = state.max_window.min(places);
        state.window = state.window.min(places);
    }

    /// For the next run. `now` is in epoch milliseconds.
    pub fn hand_over(&self, now: i64) -> Option<LearnedRate> {
        let limit = self.state.lock().limit.filter(|limit| limit.set_at.elapsed() < LIMIT_LASTS)?;
        Some(LearnedRate {
            units_per_second: limit.units_per_second as u32,
            set_at: now - limit.set_at.elapsed().as_millis() as i64,
            is_first: limit.is_first,
        })
    }

    /// Goes on as the last run would have.
    pub fn take_over(&self, learned: LearnedRate, now: i64) {
        let age = Duration::from_millis(now.saturating_sub(learned.set_at).max(0).unsigned_abs());
        let Some(set_at) = Instant::now().checked_sub(age).filter(|_| age < LIMIT_LASTS) else {
            return;
        };
        let units_per_second = learned.units_per_second.max(1).into();
        let limit = Limit { units_per_second, set_at, is_first: learned.is_first };
        self.state.lock().limit.get_or_insert(limit);
    }

    fn learned_rate(&self) -> Option<f64> {
        self.state.lock().limit.map(|limit| limit.rate())
    }

    /// Units a second.
    pub fn rate(&self) -> f64 {
        [self.capped_rate, self.learned_rate()].into_iter().flatten().fold(f64::MAX, f64::min)
    }

    /// Batches shrink with the rate, so that one is never more than a twentieth of a second, and
    /// with the items that their replies may bring back.
    pub fn batch_rows(&self) -> usize {
        let replies = BATCH_BYTES / self.state.lock().old_bytes.max(1);
        ((self.rate() / 20.0) as usize).min(replies).clamp(1, BATCH_ROWS)
    }

    /// Waits until a call of this size may be sent.
    pub async fn admit(
        &self,
        permit: &Permit,
        rows: usize,
        units: u32,
    ) -> Result<Ticket<'_>, StoreError> {
        let mut queue = self.queue.lock().await;
        let places = loop {
            if let Some(places) = self.room_for(rows, units) {
                break places;
            }
            self.freed.notified().await;
        };
        if let Some(rate) = self.learned_rate() {
            let cost = Duration::from_secs_f64(f64::from(units) / rate).min(SECOND * 2);
            queue.by_learned_rate.wait(cost).await;
        }
        if let Some(cap) = &mut queue.cap {
            cap.admit(permit, units).await?;
        }
        self.state.lock().in_flight += places;
        Ok(Ticket { pacer: self, places, sent_at: Instant::now() })
    }

    /// The places that a call takes, if they are free.
    fn room_for(&self, rows: usize, units: u32) -> Option<usize> {
        let state = self.state.lock();
        let replied_units =
            if state.old_bytes > LARGE_ITEM_BYTES { rows * state.old_bytes / 1024 } else { 0 };
        let places = 1 + replied_units.max(units as usize) / UNITS_PER_PLACE;
        (state.in_flight == 0 || state.in_flight + places <= state.window).then_some(places)
    }

    /// Whether the table took some row in the last few seconds.
    pub fn others_pass(&self) -> bool {
        self.state.lock().last_taken.is_some_and(|taken| taken.elapsed() < SECOND * 10)
    }

    /// Whether the table has done nothing but throttle for a while.
    pub fn is_starved(&self) -> bool {
        self.state.lock().throttled_since.is_some_and(|since| since.elapsed() > SECOND * 10)
    }

    pub fn totals(&self) -> Totals {
        self.state.lock().totals
    }
}

impl Spacing {
    pub fn starting(next: Instant) -> Self {
        Self { next }
    }

    /// When the next call may go.
    pub fn due(&self) -> Instant {
        self.next.max(Instant::now() - CATCH_UP)
    }

    pub async fn wait(&mut self, cost: Duration) {
        let due = self.due();
        self.next = due + cost;
        if due > Instant::now() {
            sleep_until(due).await;
        }
    }

    /// For the last call, if it is not made after all.
    pub fn give_back(&mut self, cost: Duration) {
        self.next -= cost;
    }
}

impl Ticket<'_> {
    pub fn finish(self, tally: Tally) {
        let now = Instant::now();
        let mut state = self.pacer.state.lock();
        state.old_bytes = tally.old_bytes.max(state.old_bytes - state.old_bytes / 32);
        state.totals.sent += u64::from(tally.rows);
        state.totals.throttled += u64::from(tally.throttled_rows);
        while state.taken.front().is_some_and(|(at, _)| now - *at > SECOND) {
            state.taken.pop_front();
        }
        if tally.units_taken > 0 {
            state.taken.push_back((now, tally.units_taken));
            (state.last_taken, state.throttled_since) = (Some(now), None);
        }
        if tally.throttled_rows == 0 {
            state.window = (state.window + self.places * usize::from(tally.units_taken > 0))
                .min(state.max_window);
            return;
        }
        state.throttled_since.get_or_insert(now);
        // Calls that were in flight at the last cut report the same overload again.
        if !tally.is_repeat && state.limit.is_none_or(|limit| self.sent_at > limit.set_at) {
            state.slow_down(now);
        }
    }
}

impl State {
    fn slow_down(&mut self, now: Instant) {
        let taken: f64 = self.taken.iter().map(|(_, units)| f64::from(*units)).sum();
        let rate = match self.limit.map(|limit| limit.rate()) {
            None => 0.85 * taken,
            // The last second misleads after a burst or a slow start, so the old rate bounds it.
            Some(old) => (0.85 * taken).clamp(0.7 * old, 0.9 * old).min(4.0 * taken),
        };
        // Throttles that do not depend on our rate must not drive it to nothing.
        let floor = (1.5 * taken).clamp(5.0, 50.0);
        self.limit = Some(Limit {
            units_per_second: rate.max(floor),
            set_at: now,
            is_first: self.limit.is_none(),
        });
        self.window = (self.window / 2).max(2).min(self.max_window);
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.pacer.state.lock().in_flight -= self.places;
        self.pacer.freed.notify_one();
    }
}
