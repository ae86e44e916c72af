//! Holds the wake-up item, and wakes a task of the scheduler whenever one of the item's counts
//! rises.
//!
//! No wake-up is lost between two runs. The holder sees one that comes while it holds the item,
//! because it either cannot release the item until it has seen every count, or reads the counts as
//! it releases. A wake-up that comes later finds the item free.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::reason::WakeUpReason;
use crate::{
    deployment::Run,
    jobs::process::QUIET_TIME,
    runtime::Scheduler,
    store::{
        StoreError,
        state::{StateTable, wake_ups::WakeUpCounts},
    },
};

const POLL: Duration = Duration::from_millis(50);
/// A hold lasts this long unless it is renewed. After a kill, the wake-ups of this period wait for
/// the next event or the scheduled run.
const TERM: Duration = Duration::from_secs(10);
/// A write costs five times as much as a read, so the holder renews its hold only this often.
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// The holder releases the item this long before its writing ends, so that it has time for the last
/// wake-ups that it has seen.
const TIME_AFTER_RELEASE: Duration = Duration::from_secs(3);

pub struct WakeUpWatcher<'a> {
    run: &'a Run<'a>,
    state: &'a StateTable,
    holder: u64,
    scheduler: &'a Scheduler<usize>,
    /// The task that each count on the item wakes, by the count's name.
    tasks: BTreeMap<String, usize>,
    seen: Mutex<WakeUpCounts>,
}

impl<'a> WakeUpWatcher<'a> {
    /// Raises the counts of the `arrived` reasons, and takes the item. Returns `None` if another
    /// run holds the item, and so will do the work.
    ///
    /// `reasons` has the reason of each of the scheduler's tasks.
    pub async fn start(
        run: &'a Run<'a>,
        arrived: &BTreeSet<WakeUpReason>,
        reasons: &[WakeUpReason],
        scheduler: &'a Scheduler<usize>,
    ) -> Result<Option<Self>, StoreError> {
        let state = run.deployment.stores.state();
        let clock = run.deployment.clock;
        let names = Vec::from_iter(arrived.iter().map(WakeUpReason::to_string));
        if names.is_empty() || state.request_wake_up(&names, clock.millis()).await? {
            return Ok(None);
        }
        let tasks = reasons.iter().map(WakeUpReason::to_string).zip(0..).collect();
        let watcher =
            Self { run, state, holder: clock.random(), scheduler, tasks, seen: Mutex::default() };
        // If another invocation takes the item first, it does so after our counts were raised.
        let Some(counts) = watcher.hold().await? else { return Ok(None) };
        watcher.wake_tasks(counts);
        Ok(Some(watcher))
    }

    /// Watches the item until all work is done or the run is near its end, and then closes the
    /// scheduler.
    pub async fn watch(&self) {
        let control = &self.run.control;
        let time = control.deadline.time_to_write();
        let last_poll = Instant::now() + time - TIME_AFTER_RELEASE.min(time / 4);
        let is_released =
            control.until_writing_ends(self.poll_until(last_poll)).await == Some(true);
        if !is_released {
            match control.until_commits_end(self.state.release_wake_up_item(self.holder)).await {
                Some(Ok(counts)) => {
                    self.wake_tasks(counts);
                }
                _ => tracing::warn!("the wake-up item was not released, and will expire by itself"),
            }
        }
        self.scheduler.close();
    }

    /// Returns true as soon as this run no longer holds the item, and false if it still does.
    async fn poll_until(&self, last_poll: Instant) -> bool {
        let mut woken_at = Instant::now();
        let mut held_at = Instant::now();
        while Instant::now() < last_poll {
            sleep(POLL).await;
            // The run keeps the item while it sends notifications too. Otherwise a slow destination
            // would keep an invocation busy that no event can reach.
            let is_idle = self.scheduler.is_idle() && self.run.notifications.is_idle();
            if is_idle && woken_at.elapsed() >= QUIET_TIME {
                let total = self.seen.lock().total;
                if matches!(self.state.clear_wake_up_item(self.holder, total).await, Ok(true)) {
                    return true;
                }
            }
            let must_renew = held_at.elapsed() >= RENEW_EVERY;
            let counts = if must_renew { self.hold().await } else { self.read_or_hold().await };
            match counts {
                Ok(Some(counts)) => {
                    if must_renew {
                        held_at = Instant::now();
                    }
                    if self.wake_tasks(counts) {
                        woken_at = Instant::now();
                    }
                }
                Ok(None) => return true,
                // Giving up while there is work would also keep an invocation busy that no event
                // can reach.
                Err(_) if held_at.elapsed() < TERM => sleep(POLL * 10).await,
                Err(error) => {
                    tracing::warn!("the wake-up item cannot be read: {error}");
                    return false;
                }
            }
        }
        false
    }

    /// Reads the counts. If the item no longer names this run, this tries to take it again.
    async fn read_or_hold(&self) -> Result<Option<WakeUpCounts>, StoreError> {
        let counts = self.state.wake_up_counts().await?;
        if counts.holder == Some(self.holder) { Ok(Some(counts)) } else { self.hold().await }
    }

    async fn hold(&self) -> Result<Option<WakeUpCounts>, StoreError> {
        let now = self.run.deployment.clock.millis();
        self.state.hold_wake_up_item(self.holder, now..now + TERM.as_millis() as i64).await
    }

    /// Wakes the task of each count that has risen, and returns whether any has.
    fn wake_tasks(&self, counts: WakeUpCounts) -> bool {
        let mut seen = self.seen.lock();
        // The item has been cleared meanwhile, perhaps by a call whose reply was lost, so its
        // counts have started again from 0.
        if counts.holder != Some(self.holder) {
            *seen = WakeUpCounts::default();
        }
        for task in counts.since(&seen).filter_map(|name| self.tasks.get(name)) {
            self.scheduler.wake(*task);
        }
        let has_risen = counts.total != seen.total;
        *seen = counts;
        has_risen
    }
}
