//! The queue in which work waits for a concurrency slot.
//!
//! A run schedules three kinds of task with it: its datasets, a dataset's large payloads, and the
//! destinations of notifications. A task is a small value that names the work. Waking a task queues
//! it, unless it is queued already. If the task is running, it runs once more afterwards.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    future::pending,
    time::Duration,
};

use forebay_format::model::ids::SenderName;
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use super::TurnOrder;

pub struct Scheduler<T> {
    /// The most tasks that run at once.
    slots: usize,
    /// Tasks for which this returns true never run at the same time, and the lowest goes first.
    are_serial: Option<fn(&T, &T) -> bool>,
    /// With this, the senders of the tasks take turns.
    sender_of: Option<fn(&T) -> &SenderName>,
    /// One task for which this returns true may run although every slot is taken.
    may_use_spare_slot: fn(&T) -> bool,
    queue: Mutex<Queue<T>>,
    changed: Notify,
}

/// What the scheduler does with a task that has returned.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum AfterTurn {
    /// The task runs again only if it is woken.
    LeaveQueue,
    /// The task runs again only if it is woken, and no sooner than after this time.
    LeaveQueueForAtLeast(Duration),
    /// The task has yielded its slot, and goes to the back of the queue.
    Requeue,
}

struct Queue<T> {
    waiting: VecDeque<T>,
    /// This holds the same tasks as `waiting`, so that a wake-up need not search the queue.
    is_waiting: BTreeSet<T>,
    running: BTreeSet<T>,
    resting_until: BTreeMap<T, Instant>,
    order: TurnOrder,
    is_closed: bool,
}

impl<T: Ord + Clone> Scheduler<T> {
    pub fn new(slots: usize) -> Self {
        let queue = Queue {
            waiting: VecDeque::new(),
            is_waiting: BTreeSet::new(),
            running: BTreeSet::new(),
            resting_until: BTreeMap::new(),
            order: TurnOrder::default(),
            is_closed: false,
        };
        Self {
            slots,
            are_serial: None,
            sender_of: None,
            may_use_spare_slot: |_| false,
            queue: Mutex::new(queue),
            changed: Notify::new(),
        }
    }

    /// Runs the tasks for which `are_serial` returns true one at a time, in their own order.
    pub fn serializing(self, are_serial: fn(&T, &T) -> bool) -> Self {
        Self { are_serial: Some(are_serial), ..self }
    }

    pub fn in_turns(mut self, order: TurnOrder, sender_of: fn(&T) -> &SenderName) -> Self {
        self.queue.get_mut().order = order;
        Self { sender_of: Some(sender_of), ..self }
    }

    pub fn with_spare_slot_for(self, may_use_spare_slot: fn(&T) -> bool) -> Self {
        Self { may_use_spare_slot, ..self }
    }

    pub fn turns_reached(&self) -> Option<SenderName> {
        self.queue.lock().order.reached()
    }

    pub fn wake(&self, task: T) {
        self.change(|queue| queue.push(task));
    }

    /// Lets [`run`](Self::run) return once no task is waiting or running. A running task can still
    /// wake another.
    pub fn close(&self) {
        self.change(|queue| queue.is_closed = true);
    }

    /// Drops every task that is waiting.
    pub fn clear(&self) {
        self.change(|queue| {
            queue.waiting.clear();
            queue.is_waiting.clear();
        });
    }

    /// Calls `start` for each task as it gets a slot, until the scheduler is closed and idle.
    pub async fn run<F: Future<Output = AfterTurn>>(&self, start: impl Fn(T) -> F) {
        let mut running = FuturesUnordered::new();
        loop {
            let changed = self.changed.notified();
            while let Some(task) = self.take_next() {
                running.push(start(task.clone()).map(move |after| (task, after)));
            }
            let is_closed = self.queue.lock().is_closed;
            if is_closed && self.is_idle() {
                return;
            }
            tokio::select! {
                biased;
                Some((task, after)) = running.next() => self.end(task, after),
                () = changed => {}
                () = self.end_of_a_rest() => {}
            }
        }
    }

    /// Returns the tasks that are waiting, in their order.
    pub fn waiting(&self) -> Vec<T> {
        self.queue.lock().waiting.iter().cloned().collect()
    }

    /// Counts the tasks that are waiting or running.
    pub fn active_tasks(&self) -> usize {
        let queue = self.queue.lock();
        queue.running.len() + queue.is_waiting.difference(&queue.running).count()
    }

    /// Counts the tasks that would start if running tasks yielded their slots, up to the number of
    /// slots.
    pub fn waiting_for_a_slot(&self) -> usize {
        let queue = self.queue.lock();
        let ready = queue.waiting.iter().filter(|task| self.may_start(&queue, task));
        let free_slots = self.slots.saturating_sub(queue.running.len());
        ready.skip(free_slots).take(self.slots).count()
    }

    pub fn is_idle(&self) -> bool {
        self.queue.lock().is_idle()
    }

    pub async fn until_idle(&self) {
        self.until(|queue| queue.is_idle().then_some(())).await;
    }

    /// Lets a running task handle its next wake-up itself, without returning first. Returns false
    /// if the scheduler is closed and the task has not been woken.
    pub async fn next_wake_up(&self, task: &T) -> bool {
        self.until(|queue| {
            let was_woken = queue.remove(task);
            (was_woken || queue.is_closed).then_some(was_woken)
        })
        .await
    }

    /// Drops a running task's wake-up, because the task is about to do that work anyway.
    pub fn clear_wake_up(&self, task: &T) {
        self.queue.lock().remove(task);
    }

    fn take_next(&self) -> Option<T> {
        let mut queue = self.queue.lock();
        let is_spare_slot = queue.running.len() >= self.slots;
        if is_spare_slot
            && (queue.running.len() > self.slots
                || queue.running.iter().any(self.may_use_spare_slot))
        {
            return None;
        }
        // A task must not use the spare slot to get ahead of an earlier one of its series.
        let barred =
            queue.waiting.iter().filter(|task| is_spare_slot && !(self.may_use_spare_slot)(task));
        let barred = Vec::from_iter(barred);
        let is_barred = |task: &T| {
            let follows =
                |other: &&T| *other < task && self.are_serial.is_some_and(|are| are(other, task));
            is_spare_slot && (!(self.may_use_spare_slot)(task) || barred.iter().any(follows))
        };
        let mut ready = (0..queue.waiting.len()).filter(|&at| {
            let task = &queue.waiting[at];
            !is_barred(task) && self.may_start(&queue, task)
        });
        let first = match self.sender_of {
            Some(sender_of) => {
                ready.min_by_key(|&at| queue.order.place(sender_of(&queue.waiting[at])))
            }
            None => ready.next(),
        }?;
        if let Some(are_serial) = self.are_serial {
            let waiting = &mut queue.waiting;
            let series =
                (first..waiting.len()).filter(|&at| are_serial(&waiting[first], &waiting[at]));
            let lowest = series.min_by_key(|&at| &waiting[at]).unwrap_or(first);
            waiting.swap(first, lowest);
        }
        let task = queue.waiting.remove(first)?;
        match self.sender_of {
            Some(sender_of) if is_spare_slot => queue.order.take_early(sender_of(&task)),
            Some(sender_of) => queue.order.take(sender_of(&task)),
            None => {}
        }
        queue.is_waiting.remove(&task);
        queue.resting_until.remove(&task);
        queue.running.insert(task.clone());
        Some(task)
    }

    fn may_start(&self, queue: &Queue<T>, task: &T) -> bool {
        let is_resting = queue.resting_until.get(task).is_some_and(|end| *end > Instant::now());
        let is_blocked = match self.are_serial {
            Some(are_serial) => queue.running.iter().any(|other| are_serial(task, other)),
            None => false,
        };
        !is_resting && !is_blocked && !queue.running.contains(task)
    }

    fn end(&self, task: T, after: AfterTurn) {
        self.change(|queue| {
            queue.running.remove(&task);
            match after {
                AfterTurn::LeaveQueue => {}
                AfterTurn::LeaveQueueForAtLeast(time) => {
                    queue.resting_until.insert(task, Instant::now() + time);
                }
                AfterTurn::Requeue => {
                    // A wake-up during the task's time slice must not put it ahead of the others.
                    queue.remove(&task);
                    queue.push(task);
                }
            }
        });
    }

    async fn end_of_a_rest(&self) {
        let earliest = self.queue.lock().resting_until.values().min().copied();
        let Some(end) = earliest else { return pending().await };
        sleep_until(end).await;
        self.queue.lock().resting_until.retain(|_, other| *other > end);
    }

    fn change(&self, change: impl FnOnce(&mut Queue<T>)) {
        change(&mut self.queue.lock());
        self.changed.notify_waiters();
    }

    /// Calls `check` after each change of the queue, until it returns a value.
    async fn until<R>(&self, check: impl Fn(&mut Queue<T>) -> Option<R>) -> R {
        loop {
            let changed = self.changed.notified();
            if let Some(result) = check(&mut self.queue.lock()) {
                return result;
            }
            changed.await;
        }
    }
}

impl<T: Ord + Clone> Queue<T> {
    fn push(&mut self, task: T) {
        if self.is_waiting.insert(task.clone()) {
            self.waiting.push_back(task);
        }
    }

    /// Returns whether the task was waiting.
    fn remove(&mut self, task: &T) -> bool {
        let was_waiting = self.is_waiting.remove(task);
        if was_waiting {
            self.waiting.retain(|other| other != task);
        }
        was_waiting
    }

    fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }
}
