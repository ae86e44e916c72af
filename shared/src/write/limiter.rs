//! Decides when one dataset's next write to one table may be sent.
//!
//! Three things hold a write back. The window bounds the calls in flight, and so the task's memory
//! and sockets. The table's [`Pacer`] bounds the rate, because even one call at a time can outrun a
//! small table. The [`Cap`] is the dataset's own setting. Before all of that, a call waits for its
//! [`SenderTurn`].

#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{
    cap::Cap, pacer::Pacer, plan::BATCH_BYTES, send_deadline::SendDeadline, turns::SenderTurn,
};
use crate::store::{
    ErrorClass, StoreError,
    table::{BATCH_ROWS, WriteReply},
};

const FIRST_WINDOW: usize = 8;
/// A call's weight in the window is one, plus one for each time that it uses this many write units.
/// That bounds the rows that a first throttle catches in flight, and the memory that large items
/// take.
const UNITS_PER_WEIGHT: usize = 6;
/// A reply can carry the whole stored item, however small the row is. If stored items are larger
/// than this, calls are weighed by the size of their replies.
const LARGE_ITEM_BYTES: usize = BATCH_BYTES / BATCH_ROWS;
/// The limiter judges whether the dataset's writes get through by a period of this length.
const RECENT: Duration = Duration::from_secs(10);

pub struct Limiter {
    pub pacer: Arc<Pacer>,
    state: Mutex<LimiterState>,
    cap: Option<Cap>,
    /// A write holds this lock while it waits, so writes are admitted in the order of their asking.
    turn: tokio::sync::Mutex<()>,
    freed: Notify,
}

#[derive(Default)]
struct LimiterState {
    window: usize,
    max_window: usize,
    in_flight: usize,
    last_accepted: Option<Instant>,
    /// The time of the first throttle since the table last accepted one of the dataset's writes.
    throttled_since: Option<Instant>,
    /// The size of the largest stored item in recent replies.
    old_bytes: usize,
    totals: WriteTotals,
}

/// The number of rows in all calls so far.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct WriteTotals {
    pub sent: u64,
    pub throttled: u64,
}

/// The right to send one call. Its weight counts against the window until it is dropped.
pub struct RateSlot<'l> {
    limiter: &'l Limiter,
    weight: usize,
    sent_at: Instant,
}

/// What happened to the rows of one call.
#[derive(Default)]
pub struct CallResult {
    pub rows: u32,
    pub throttled_rows: u32,
    pub units_taken: u32,
    /// The size of the largest stored item in the reply.
    pub old_bytes: usize,
    /// The rows were throttled before, which says more about their key than about the table.
    pub is_repeat: bool,
}

impl CallResult {
    pub fn count_reply(&mut self, units: u32, reply: &WriteReply) {
        self.old_bytes = self.old_bytes.max(reply.old_bytes());
        self.count(units, reply.error());
    }

    pub fn count(&mut self, units: u32, error: Option<&StoreError>) {
        self.rows += 1;
        match error {
            None => self.units_taken += units,
            Some(error) if error.class == ErrorClass::Throttled => self.throttled_rows += 1,
            Some(_) => {}
        }
    }
}

impl Limiter {
    pub fn new(pacer: Arc<Pacer>, max_window: usize, cap: Option<Cap>) -> Self {
        let window = FIRST_WINDOW.min(max_window);
        Self {
            pacer,
            state: Mutex::new(LimiterState { window, max_window, ..LimiterState::default() }),
            cap,
            turn: tokio::sync::Mutex::default(),
            freed: Notify::new(),
        }
    }

    pub fn limit_window(&self, limit: usize) {
        let mut state = self.state.lock();
        state.max_window = state.max_window.min(limit);
        state.window = state.window.min(limit);
    }

    pub fn max_window(&self) -> usize {
        self.state.lock().max_window
    }

    /// Returns the write units per second that the dataset may use now, for the sender whose turn it is.
    pub fn rate(&self) -> f64 {
        let capped_rate = self.cap.as_ref().map(|cap| cap.units_per_second);
        let of_sender = SenderTurn::current().and_then(|turn| turn.rate());
        [capped_rate, of_sender, self.pacer.learned_rate()]
            .into_iter()
            .flatten()
            .fold(f64::MAX, f64::min)
    }

    /// Returns the most rows for the next batch. A batch never holds more than a twentieth of a
    /// second's writes, and it shrinks if its reply may carry large items.
    pub fn batch_rows(&self) -> usize {
        let replies = BATCH_BYTES / self.state.lock().old_bytes.max(1);
        ((self.rate() / 20.0) as usize).min(replies).clamp(1, BATCH_ROWS)
    }

    /// Waits until a call of this size may be sent.
    pub async fn admit(
        &self,
        send_deadline: &SendDeadline,
        rows: usize,
        units: u32,
    ) -> Result<RateSlot<'_>, StoreError> {
        let sender = SenderTurn::current();
        let _senders_place = match &sender {
            Some(sender) => Some(sender.admit(send_deadline, units).await?),
            None => None,
        };
        let _turn = self.turn.lock().await;
        let weight = loop {
            if let Some(weight) = self.weight_if_it_fits(rows, units) {
                break weight;
            }
            self.freed.notified().await;
        };
        self.pacer.wait(units).await;
        if let Some(cap) = &self.cap {
            cap.admit(send_deadline, units).await?;
        }
        self.state.lock().in_flight += weight;
        Ok(RateSlot { limiter: self, weight, sent_at: Instant::now() })
    }

    /// Returns the weight of a call, or `None` if the window has no room for the call.
    fn weight_if_it_fits(&self, rows: usize, units: u32) -> Option<usize> {
        let state = self.state.lock();
        let replied_units =
            if state.old_bytes > LARGE_ITEM_BYTES { rows * state.old_bytes / 1024 } else { 0 };
        let weight = 1 + replied_units.max(units as usize) / UNITS_PER_WEIGHT;
        (state.in_flight == 0 || state.in_flight + weight <= state.window).then_some(weight)
    }

    /// Returns whether the table has recently accepted any of the dataset's rows.
    pub fn has_recent_success(&self) -> bool {
        self.state.lock().last_accepted.is_some_and(|time| time.elapsed() < RECENT)
    }

    /// Returns whether the table has done nothing but throttle the dataset for a while.
    pub fn is_starved(&self) -> bool {
        self.state.lock().throttled_since.is_some_and(|since| since.elapsed() > RECENT)
    }

    pub fn totals(&self) -> WriteTotals {
        self.state.lock().totals
    }
}

impl RateSlot<'_> {
    /// Adjusts the window and the table's rate by the call's result, and takes the call out of the
    /// window.
    pub fn finish(self, result: CallResult) {
        let Limiter { pacer, state, .. } = self.limiter;
        let now = Instant::now();
        let mut state = state.lock();
        state.old_bytes = result.old_bytes.max(state.old_bytes - state.old_bytes / 32);
        state.totals.sent += u64::from(result.rows);
        state.totals.throttled += u64::from(result.throttled_rows);
        if result.units_taken > 0 {
            pacer.record_accepted(result.units_taken);
            state.last_accepted = Some(now);
            state.throttled_since = None;
        }

        if result.throttled_rows == 0 {
            if result.units_taken > 0 {
                state.window = (state.window + self.weight).min(state.max_window);
            }
            return;
        }

        state.throttled_since.get_or_insert(now);
        if result.is_repeat {
            return;
        }
        // If the table accepts other datasets' rows and none of this one's, then this dataset's
        // keys are the cause, and the others must not be slowed down for it.
        let is_shut_out =
            pacer.is_accepting() && state.last_accepted.is_none_or(|time| time.elapsed() >= RECENT);
        if is_shut_out || pacer.slow_down(self.sent_at) {
            state.window = (state.window / 2).max(2).min(state.max_window);
        }
    }
}

impl Drop for RateSlot<'_> {
    fn drop(&mut self) {
        self.limiter.state.lock().in_flight -= self.weight;
        self.limiter.freed.notify_one();
    }
}
