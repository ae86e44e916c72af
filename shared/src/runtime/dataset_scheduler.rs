//! Shares a run's time among its datasets.
//!
//! Several datasets work side by side. If others are waiting for a slot, a dataset is stopped when
//! its time slice is over, and joins the queue again. Time that one dataset does not use therefore
//! goes to the rest.
//!
//! Work that may crash the function runs after all of that, in isolation: one dataset at a time,
//! when the others have committed and released their leases. A crash then costs the others nothing,
//! and shows which dataset caused it.

#[cfg(test)]
mod tests;

use std::{convert::Infallible, sync::Arc, time::Duration};

use forebay_format::model::clock::Clock;
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    control::{Risk, RunControl},
    report::{DatasetReport, RunReport},
    scheduler::{AfterTurn, Scheduler},
};

/// With this many datasets at once and the limits of [`Budget`], a run holds at most about 700
/// sockets. Lambda allows 1,024 file descriptors.
const SLOTS: usize = 12;
/// At most this many datasets may keep their slots after their time slices are over.
const DEFERRED_YIELDS: usize = 4;
/// Starting and stopping take a few calls, which would use up a shorter time slice.
const SHORTEST_SLICE: Duration = Duration::from_secs(1);
/// A dataset runs in isolation for this long if other datasets are waiting.
const ISOLATED_SLICE: Duration = Duration::from_secs(10);
/// If other datasets stay busy, the last sixth of the run is still reserved for isolated work.
const ISOLATED_FRACTION: u32 = 6;
/// A task may be isolated once for each stage of crash isolation, and once more.
const MAX_ISOLATIONS: u8 = 4;
/// A task that is woken after it has left work undone, as a paused dataset does, waits this long.
const REST: Duration = Duration::from_secs(2);
const CHECK_EVERY: Duration = Duration::from_millis(100);
/// The write windows of all of a run's datasets add up to about this.
const RUN_WINDOW: usize = 128;

/// Describes one piece of work on one dataset, and how to start it.
pub struct TaskSpec<'a> {
    dataset: String,
    start: Box<dyn Fn(Budget) -> BoxFuture<'a, DatasetReport> + Send + Sync + 'a>,
    /// The task may be stopped for another dataset's sake, and started again later.
    is_resumable: bool,
}

impl<'a> TaskSpec<'a> {
    /// Describes work that continues where it was stopped.
    pub fn resumable<F>(dataset: String, start: impl Fn(Budget) -> F + Send + Sync + 'a) -> Self
    where
        F: Future<Output = DatasetReport> + Send + 'a,
    {
        Self { dataset, start: Box::new(move |budget| start(budget).boxed()), is_resumable: true }
    }

    /// Describes work that would be repeated, or counted twice, if it were started again.
    pub fn once<F>(dataset: String, start: impl Fn(Budget) -> F + Send + Sync + 'a) -> Self
    where
        F: Future<Output = DatasetReport> + Send + 'a,
    {
        Self { is_resumable: false, ..Self::resumable(dataset, start) }
    }

    /// Starts the task only once if this is a dry run, which changes nothing and so cannot resume.
    pub fn not_resumable_if(self, is_dry_run: bool) -> Self {
        Self { is_resumable: self.is_resumable && !is_dry_run, ..self }
    }
}

/// One task's share of the run's time, memory and sockets.
#[derive(Clone)]
pub struct Budget {
    pub control: RunControl,
    /// No other task is running, so a crash now is caused by this task.
    pub is_isolated: bool,
    /// The task may have this many groups of payloads, or set-aside objects, in memory at once.
    pub concurrency: usize,
    /// The largest window of writes in flight that the task may use.
    pub window: usize,
    /// This is `None` unless S3 events wake the run's tasks.
    pub wake_ups: Option<WakeUps>,
}

impl Budget {
    /// Returns the budget of one of `tasks` tasks that run side by side.
    pub fn among(tasks: usize, control: RunControl) -> Self {
        Self {
            control,
            is_isolated: false,
            concurrency: (8 / tasks).clamp(1, 4),
            window: (RUN_WINDOW / tasks).min(64),
            wake_ups: None,
        }
    }
}

/// Lets a running task handle its own wake-ups, so that it can keep its lease between them.
#[derive(Clone)]
pub struct WakeUps {
    scheduler: Arc<Scheduler<usize>>,
    task: usize,
}

impl WakeUps {
    /// Waits until the task is woken. Returns false if no more wake-ups will come.
    pub async fn next(&self) -> bool {
        self.scheduler.next_wake_up(&self.task).await
    }

    pub fn clear(&self) {
        self.scheduler.clear_wake_up(&self.task);
    }

    pub fn is_slot_needed(&self) -> bool {
        self.scheduler.waiting_for_a_slot() > 0
    }
}

/// Runs each of the tasks, and then isolates those that have asked for that.
pub async fn run_tasks(clock: Clock, control: RunControl, tasks: Vec<TaskSpec<'_>>) -> RunReport {
    let mut order = Vec::from_iter(0..tasks.len());
    if tasks.len() > SLOTS {
        // If time runs out before every task has started, another task misses out in each run.
        order.rotate_left(clock.random() as usize % tasks.len());
    }
    let scheduler = DatasetScheduler::new(Arc::new(Scheduler::new(SLOTS)), control, tasks);
    scheduler.queue.close();
    scheduler.state.lock().postponed = order;
    scheduler.run_side_by_side().await;
    while let Some(tasks) = scheduler.take_least_risky() {
        for task in tasks {
            scheduler.run_isolated(task).await;
        }
        // Tasks that have survived return to their ordinary work before a greater risk is taken.
        scheduler.run_side_by_side().await;
    }
    scheduler.into_report()
}

/// Runs [`TaskSpec`]s, each of which it knows by its position in their list.
pub struct DatasetScheduler<'a> {
    queue: Arc<Scheduler<usize>>,
    tasks: Vec<TaskSpec<'a>>,
    control: RunControl,
    /// The time that the run had for writing when it began.
    length: Duration,
    /// S3 events wake the tasks. Such a run isolates nothing, and leaves that to the scheduled run.
    is_event_driven: bool,
    state: Mutex<SchedulerState>,
}

#[derive(Default)]
struct SchedulerState {
    /// Each task's report of its starts so far, which is `None` until it has returned once.
    reports: Vec<Option<DatasetReport>>,
    isolations: Vec<u8>,
    running: Vec<RunningTask>,
    /// These tasks are queued when tasks next run side by side.
    postponed: Vec<usize>,
    awaiting_isolation: Vec<(Risk, usize)>,
}

struct RunningTask {
    task: usize,
    control: RunControl,
    slice_end: Instant,
    /// The scheduler has stopped the task, which has not stopped for a reason of its own.
    is_yielding: bool,
}

impl<'a> DatasetScheduler<'a> {
    fn new(queue: Arc<Scheduler<usize>>, control: RunControl, tasks: Vec<TaskSpec<'a>>) -> Self {
        let state = SchedulerState {
            reports: tasks.iter().map(|_| None).collect(),
            isolations: vec![0; tasks.len()],
            ..SchedulerState::default()
        };
        let length = control.deadline.time_to_write();
        Self { queue, tasks, control, length, is_event_driven: false, state: Mutex::new(state) }
    }

    /// Returns a queue for [`run_when_woken`](Self::run_when_woken).
    pub fn queue() -> Arc<Scheduler<usize>> {
        Arc::new(Scheduler::new(SLOTS))
    }

    /// Runs a task whenever its position is woken in `queue`, until the queue is closed and idle.
    pub async fn run_when_woken(
        queue: Arc<Scheduler<usize>>,
        control: RunControl,
        tasks: Vec<TaskSpec<'a>>,
    ) -> RunReport {
        let scheduler = Self { is_event_driven: true, ..Self::new(queue, control, tasks) };
        scheduler.run_side_by_side().await;
        scheduler.into_report()
    }

    /// Runs tasks until the queue is empty, or the rest of the run is needed for isolated work.
    async fn run_side_by_side(&self) {
        for task in std::mem::take(&mut self.state.lock().postponed) {
            self.queue.wake(task);
        }
        tokio::select! {
            biased;
            () = self.queue.run(|task| self.start(task)) => {}
            never = self.enforce_time_slices() => match never {},
        }
    }

    fn start(&self, task: usize) -> BoxFuture<'_, AfterTurn> {
        let mut state = self.state.lock();
        if self.must_isolate_now(&state) {
            state.postponed.push(task);
            return async { AfterTurn::LeaveQueue }.boxed();
        }
        // A task starts once even if no time is left, because the run needs its report.
        if state.reports[task].is_some() && self.control.is_writing_over() {
            return async { AfterTurn::LeaveQueue }.boxed();
        }
        let control = self.control.child();
        let mut budget = Budget::among(self.queue.active_tasks().min(SLOTS), control.clone());
        if self.is_event_driven {
            budget.wake_ups = Some(WakeUps { scheduler: self.queue.clone(), task });
        }
        let slice_end = Instant::now() + self.time_slice(&state);
        state.running.push(RunningTask { task, control, slice_end, is_yielding: false });
        (self.tasks[task].start)(budget).map(move |report| self.end(task, report)).boxed()
    }

    fn end(&self, task: usize, report: DatasetReport) -> AfterTurn {
        let mut state = self.state.lock();
        let mut after = AfterTurn::LeaveQueue;
        if self.is_event_driven && report.unfinished {
            after =
                AfterTurn::LeaveQueueForAtLeast(REST.min(self.control.deadline.time_to_write()));
        }
        state.add_report(task, report);
        if let Some(position) = state.running.iter().position(|running| running.task == task) {
            let ended = state.running.remove(position);
            if let Some(risk) = self.isolation_request(&state, &ended) {
                state.awaiting_isolation.push((risk, task));
            } else if ended.is_yielding {
                after = AfterTurn::Requeue;
            }
        }
        after
    }

    /// Divides the remaining time equally among the waiting tasks that have not started yet, or if
    /// there are none, among all waiting tasks.
    fn time_slice(&self, state: &SchedulerState) -> Duration {
        let waiting = self.queue.waiting();
        let unstarted = waiting.iter().filter(|task| state.reports[**task].is_none()).count();
        let others = if unstarted > 0 { unstarted } else { waiting.len() };
        (self.control.deadline.time_to_write() / (1 + others / SLOTS) as u32).max(SHORTEST_SLICE)
    }

    async fn enforce_time_slices(&self) -> Infallible {
        loop {
            sleep(CHECK_EVERY).await;
            self.stop_overdue_tasks();
        }
    }

    /// Stops as many tasks whose time slices are over as there are tasks waiting for a slot. If
    /// isolated work needs the rest of the run, it stops every resumable task.
    fn stop_overdue_tasks(&self) {
        let mut state = self.state.lock();
        let stops_all = self.must_isolate_now(&state);
        let yielding = state.running.iter().filter(|running| running.is_yielding).count();
        let mut slots_needed = self.queue.waiting_for_a_slot().saturating_sub(yielding);
        let mut deferrals_left = DEFERRED_YIELDS;
        for running in &mut state.running {
            if running.control.was_stopped() || !self.tasks[running.task].is_resumable {
                continue;
            }
            if !stops_all {
                if slots_needed == 0 || Instant::now() < running.slice_end {
                    continue;
                }
                if running.control.defers_yield() && deferrals_left > 0 {
                    deferrals_left -= 1;
                    continue;
                }
                slots_needed -= 1;
            }
            running.control.stop();
            running.is_yielding = true;
        }
    }

    fn isolation_request(&self, state: &SchedulerState, running: &RunningTask) -> Option<Risk> {
        if self.is_event_driven || state.isolations[running.task] >= MAX_ISOLATIONS {
            return None;
        }
        running.control.isolation_request()
    }

    /// Returns whether isolated work can no longer wait for the other tasks to finish. It gets a
    /// sixth of the run, or up to half if many tasks are waiting for isolation.
    fn must_isolate_now(&self, state: &SchedulerState) -> bool {
        let requests = state.running.iter().filter_map(|task| self.isolation_request(state, task));
        let tasks = (state.awaiting_isolation.len() + requests.count()) as u32;
        let needed =
            (ISOLATED_SLICE * tasks).clamp(self.length / ISOLATED_FRACTION, self.length / 2);
        tasks > 0 && self.control.deadline.time_to_write() <= needed
    }

    /// Takes the tasks with the lowest risk from those that are waiting for isolation.
    fn take_least_risky(&self) -> Option<Vec<usize>> {
        let waiting = &mut self.state.lock().awaiting_isolation;
        let least = waiting.iter().map(|(risk, _)| *risk).min()?;
        Some(waiting.iter().filter(|(risk, _)| *risk == least).map(|(_, task)| *task).collect())
    }

    async fn run_isolated(&self, task: usize) {
        let are_others_waiting = {
            let mut state = self.state.lock();
            state.awaiting_isolation.retain(|(_, other)| *other != task);
            !state.awaiting_isolation.is_empty() || !state.postponed.is_empty()
        };
        if self.control.is_writing_over() {
            return;
        }
        let control = self.control.child();
        let budget = Budget { is_isolated: true, ..Budget::among(1, control.clone()) };
        let mut work = (self.tasks[task].start)(budget);
        let slice_end = async {
            sleep(ISOLATED_SLICE).await;
            while control.defers_yield() {
                sleep(CHECK_EVERY).await;
            }
        };
        let report = tokio::select! {
            biased;
            report = &mut work => report,
            () = slice_end, if are_others_waiting => {
                control.stop();
                work.await
            }
        };
        let mut state = self.state.lock();
        state.isolations[task] += 1;
        state.add_report(task, report);
        state.postponed.push(task);
    }

    fn into_report(self) -> RunReport {
        let reports = self.tasks.into_iter().zip(self.state.into_inner().reports);
        reports.filter_map(|(task, report)| Some((task.dataset, report?))).collect()
    }
}

impl SchedulerState {
    fn add_report(&mut self, task: usize, later: DatasetReport) {
        match &mut self.reports[task] {
            Some(earlier) => earlier.continue_with(later),
            None => self.reports[task] = Some(later),
        }
    }
}
