//! Decides when the next write may go.
//!
//! Three things hold a write back. The window bounds the calls in flight. The learned rate starts
//! at the first throttle, because even one call at a time can outrun a small table. The cap is
//! `max_writes_per_second`: runs book time slots in the state table, so it holds across them all.

use std::{cell::RefCell, collections::VecDeque, time::Duration};

use tokio::{
    sync::{Mutex, Notify},
    time::{Instant, sleep_until},
};

use super::Forebay;
use crate::{
    config::Dataset,
    store::{StoreError, table::BATCH_ROWS},
};

const FIRST_WINDOW: usize = 8;
/// A call takes one more place in the window for each of these. That bounds the rows that a first
/// throttle catches in flight, and the memory of large items.
const UNITS_PER_PLACE: usize = 6;
/// Lateness that later writes may make up for, since timers are coarse.
const CATCH_UP: Duration = Duration::from_millis(50);
const SECOND: Duration = Duration::from_secs(1);

pub(super) struct Pacer<'a> {
    forebay: &'a Forebay,
    dataset: &'a Dataset,
    writes_end: Instant,
    state: RefCell<State>,
    /// Writes are admitted in the order in which they asked.
    queue: Mutex<Schedule>,
    freed: Notify,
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
    sent: u64,
    throttled: u64,
}

/// The rate that a throttle set, from which it grows again.
#[derive(Clone, Copy)]
struct Limit {
    units_per_second: f64,
    set_at: Instant,
    /// The first limit rests on too little to trust, so it grows fast.
    is_first: bool,
}

/// When the next write is due by the learned rate, and by the cap.
struct Schedule {
    by_rate: Instant,
    by_cap: Instant,
    slot_end: Instant,
    slot_end_millis: i64,
}

/// A place in the window, until it is dropped.
pub(super) struct Ticket<'p> {
    pacer: &'p Pacer<'p>,
    places: usize,
    sent_at: Instant,
}

/// How a call's rows fared.
#[derive(Default)]
pub(super) struct Tally {
    pub rows: u32,
    pub throttled_rows: u32,
    pub units_taken: u32,
    /// The rows were throttled before. That says more about their key than about the table.
    pub is_repeat: bool,
}

impl Limit {
    fn rate(&self) -> f64 {
        let seconds = self.set_at.elapsed().as_secs_f64().min(60.0);
        // It lingers near the rate that was throttled, then climbs ever faster.
        let growth = if self.is_first {
            (seconds * 3.0).exp2()
        } else {
            1.0 + 0.2 * seconds + 0.1 * seconds.powi(3)
        };
        self.units_per_second * growth
    }
}

impl<'a> Pacer<'a> {
    pub fn new(
        forebay: &'a Forebay,
        dataset: &'a Dataset,
        max_window: usize,
        writes_end: Instant,
    ) -> Self {
        let now = Instant::now();
        let state = State {
            window: FIRST_WINDOW.min(max_window),
            max_window,
            in_flight: 0,
            limit: None,
            taken: VecDeque::new(),
            last_taken: None,
            throttled_since: None,
            sent: 0,
            throttled: 0,
        };
        let schedule = Schedule { by_rate: now, by_cap: now, slot_end: now, slot_end_millis: 0 };
        Self {
            forebay,
            dataset,
            writes_end,
            state: RefCell::new(state),
            queue: Mutex::new(schedule),
            freed: Notify::new(),
        }
    }

    pub fn limit_window(&self, calls: usize) {
        let mut state = self.state.borrow_mut();
        state.max_window = state.max_window.min(calls);
        state.window = state.window.min(calls);
    }

    fn cap(&self) -> Option<f64> {
        self.dataset.max_writes_per_second.map(|cap| f64::from(cap.get()))
    }

    fn learned_rate(&self) -> Option<f64> {
        self.state.borrow().limit.map(|limit| limit.rate())
    }

    /// Batches shrink with the rate, so that one is never more than a twentieth of a second.
    pub fn batch_rows(&self) -> usize {
        let rate = [self.cap(), self.learned_rate()].into_iter().flatten().fold(f64::MAX, f64::min);
        ((rate / 20.0) as usize).clamp(1, BATCH_ROWS)
    }

    /// Waits until a call of this size may be sent.
    pub async fn admit(&self, units: u32) -> Result<Ticket<'_>, StoreError> {
        let mut schedule = self.queue.lock().await;
        let places = 1 + units as usize / UNITS_PER_PLACE;
        while !self.has_room(places) {
            self.freed.notified().await;
        }
        if let Some(rate) = self.learned_rate() {
            wait_for_turn(
                &mut schedule.by_rate,
                Duration::from_secs_f64(f64::from(units) / rate).min(SECOND * 2),
            )
            .await;
        }
        if let Some(cap) = self.cap() {
            let cost = Duration::from_secs_f64(f64::from(units) / cap);
            if schedule.by_cap.max(Instant::now() - CATCH_UP) + cost > schedule.slot_end {
                self.book(&mut schedule, cost.max(SECOND)).await?;
            }
            wait_for_turn(&mut schedule.by_cap, cost).await;
        }
        self.state.borrow_mut().in_flight += places;
        Ok(Ticket { pacer: self, places, sent_at: Instant::now() })
    }

    fn has_room(&self, places: usize) -> bool {
        let state = self.state.borrow();
        state.in_flight == 0 || state.in_flight + places <= state.window
    }

    async fn book(&self, schedule: &mut Schedule, length: Duration) -> Result<(), StoreError> {
        let (now, millis) = (Instant::now(), self.forebay.clock.millis());
        let state = self.forebay.stores.state();
        let within =
            millis..millis + self.writes_end.saturating_duration_since(now).as_millis() as i64;
        let booked = state.book_slot(
            &self.dataset.name,
            schedule.slot_end_millis,
            within,
            length.as_millis() as i64,
        );
        // With no slot left for this run, the write waits until the shift drops it.
        let Some(slot) = booked.await? else { return std::future::pending().await };
        let instant = |time: i64| now + Duration::from_millis((time - millis).unsigned_abs());
        // A slot that follows our last one continues it, so no remainder is wasted.
        if slot.start != schedule.slot_end_millis {
            schedule.by_cap = instant(slot.start);
        }
        (schedule.slot_end, schedule.slot_end_millis) = (instant(slot.end), slot.end);
        Ok(())
    }

    /// Whether the table took some row in the last few seconds.
    pub fn others_pass(&self) -> bool {
        self.state.borrow().last_taken.is_some_and(|taken| taken.elapsed() < SECOND * 10)
    }

    /// Whether the table has done nothing but throttle for a while.
    pub fn is_starved(&self) -> bool {
        self.state.borrow().throttled_since.is_some_and(|since| since.elapsed() > SECOND * 10)
    }

    /// Rows sent, and rows throttled.
    pub fn totals(&self) -> (u64, u64) {
        let state = self.state.borrow();
        (state.sent, state.throttled)
    }
}

async fn wait_for_turn(next: &mut Instant, cost: Duration) {
    let turn = (*next).max(Instant::now() - CATCH_UP);
    *next = turn + cost;
    if turn > Instant::now() {
        sleep_until(turn).await;
    }
}

impl Ticket<'_> {
    pub fn finish(self, tally: Tally) {
        let now = Instant::now();
        let mut state = self.pacer.state.borrow_mut();
        state.sent += u64::from(tally.rows);
        state.throttled += u64::from(tally.throttled_rows);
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
        self.pacer.state.borrow_mut().in_flight -= self.places;
        self.pacer.freed.notify_one();
    }
}
