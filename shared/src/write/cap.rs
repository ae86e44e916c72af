//! Enforces `max_writes_per_second`. A run books rate slots in the state table and writes only
//! within its own slots, so the cap holds across all runs.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use forebay_format::model::clock::Clock;
use tokio::{sync::Mutex, time::Instant};

use super::{
    pacer::{Spacing, wait_until},
    send_deadline::SendDeadline,
};
use crate::{
    runtime::{DatasetTask, Deadline},
    store::{
        StoreError,
        state::{StateTable, leases::RateKey},
    },
};

const SHORTEST_SLOT: Duration = Duration::from_secs(1);

/// A dataset's or a sender's cap, which the limiters of all of a dataset's tables share.
#[derive(Clone)]
pub struct Cap {
    pub units_per_second: f64,
    slots: Arc<Mutex<Slots>>,
}

struct Slots {
    key: RateKey,
    state: StateTable,
    clock: Clock,
    deadline: Deadline,
    spacing: Spacing,
    /// The end of this run's latest slot, by the monotonic clock.
    slot_end: Instant,
    /// The end of this run's latest slot, in epoch milliseconds.
    slot_end_millis: i64,
}

impl Cap {
    pub fn new(task: &DatasetTask<'_>, key: RateKey, rate: NonZeroU32) -> Self {
        let now = Instant::now();
        let slots = Slots {
            key,
            state: task.state.clone(),
            clock: task.clock,
            deadline: task.control.deadline,
            spacing: Spacing::starting(now),
            slot_end: now,
            slot_end_millis: 0,
        };
        Self { units_per_second: rate.get().into(), slots: Arc::new(slots.into()) }
    }

    /// Waits until a call of this size is within the cap.
    pub async fn admit(&self, send_deadline: &SendDeadline, units: u32) -> Result<(), StoreError> {
        let cost = Duration::from_secs_f64(f64::from(units) / self.units_per_second);
        self.slots.lock().await.admit(send_deadline, cost).await
    }
}

impl Slots {
    async fn admit(
        &mut self,
        send_deadline: &SendDeadline,
        cost: Duration,
    ) -> Result<(), StoreError> {
        if self.spacing.due() + cost > self.slot_end {
            self.book(cost.max(SHORTEST_SLOT)).await?;
        }
        wait_until(self.spacing.reserve(cost)).await;
        // The call will not be sent, so its time is given back. Otherwise a row that costs more
        // time than a send deadline allows would make its own next attempt late too.
        if send_deadline.has_expired() {
            self.spacing.give_back(cost);
        }
        Ok(())
    }

    async fn book(&mut self, length: Duration) -> Result<(), StoreError> {
        let now = Instant::now();
        let millis = self.clock.millis();
        let within = millis..millis + self.deadline.time_to_write().as_millis() as i64;
        let length = length.as_millis() as i64;
        let booked = self.state.book_slot(&self.key, self.slot_end_millis, within, length);
        // With no slot left for this run, the write waits until the run drops it.
        let Some(slot) = booked.await? else { return std::future::pending().await };
        let instant = |time: i64| now + Duration::from_millis((time - millis).unsigned_abs());
        // A slot that directly follows this run's last slot continues it, so no time is wasted.
        if slot.start != self.slot_end_millis {
            self.spacing = Spacing::starting(instant(slot.start));
        }
        self.slot_end = instant(slot.end);
        self.slot_end_millis = slot.end;
        Ok(())
    }
}
