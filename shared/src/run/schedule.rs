//! Shares a run among its datasets.
//!
//! Several work side by side. If others wait for a place, a dataset is stopped when its part of the
//! time is over, and joins the queue again, so time that one does not use goes to the rest.
//!
//! Work that may crash the function comes after all of that, one dataset at a time, when the others
//! have committed and let go of their leases. So a crash costs them nothing, and has one suspect.

use std::{collections::VecDeque, time::Duration};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, sleep};

use super::{Budget, Company, DatasetReport, Deadline, Risk, RunControl, RunReport, Task};
use crate::model::clock::Clock;

/// With the limits of [`Budget`], a run holds at most about 700 sockets, and Lambda allows 1,024
/// file descriptors.
pub const PLACES: usize = 12;
/// Of those, the ones that datasets may keep past their time.
const OVERTIME_PLACES: usize = 4;
/// Starting and stopping take a few calls, which a shorter time would be spent on.
const SHORTEST_TIME: Duration = Duration::from_secs(1);
/// How long a dataset is alone while others wait.
const TIME_ALONE: Duration = Duration::from_secs(10);
/// If the others are busy to the end, risky work gets the last part of the run in this many, or
/// up to half of it if many datasets wait to be alone.
const PARTS_OF_A_RUN: u32 = 6;
/// One for each stage of the crash guard, and a spare.
const MOST_TIMES_ALONE: u8 = 4;
const TICK: Duration = Duration::from_millis(100);

struct Schedule<'a> {
    entries: Vec<Entry<'a>>,
    /// Indexes into `entries`, as are all numbers below.
    queue: VecDeque<usize>,
    risky: Vec<(Risk, usize)>,
    /// What each task's budget is made from. Its control is the whole run's.
    budget: Budget,
    /// The time that the run had for writing when it began.
    length: Duration,
}

struct Entry<'a> {
    task: Task<'a>,
    /// Of its starts so far.
    report: Option<DatasetReport>,
    times_alone: u8,
}

/// A task that has been started.
struct Running {
    index: usize,
    control: RunControl,
    time_is_over: Instant,
    /// It was stopped to make way, and not for a reason of its own.
    makes_way: bool,
}

pub async fn run_tasks(clock: Clock, whole: RunControl, tasks: Vec<Task<'_>>) -> RunReport {
    let mut queue = VecDeque::from_iter(0..tasks.len());
    if tasks.len() > PLACES {
        // If time runs out before the last has started, it is another one each time.
        queue.rotate_left(clock.random() as usize % tasks.len());
    }
    let mut schedule = Schedule {
        queue,
        risky: Vec::new(),
        length: whole.deadline.time_to_write(),
        budget: Budget::among(tasks.len().clamp(1, PLACES), whole),
        entries: tasks
            .into_iter()
            .map(|task| Entry { task, report: None, times_alone: 0 })
            .collect(),
    };
    schedule.side_by_side().await;
    while let Some(least) = schedule.risky.iter().map(|(risk, _)| *risk).min() {
        while let Some(at) = schedule.risky.iter().position(|(risk, _)| *risk == least) {
            let (_, index) = schedule.risky.remove(at);
            schedule.alone(index).await;
        }
        // What has come through goes back to its ordinary work before a greater risk is taken.
        schedule.side_by_side().await;
    }
    let entries = schedule.entries.into_iter();
    entries.filter_map(|entry| Some((entry.task.dataset, entry.report?))).collect()
}

impl Schedule<'_> {
    /// Works through the queue, until it is empty or risky work must have its time.
    async fn side_by_side(&mut self) {
        let (mut running, mut futures) = (Vec::<Running>::new(), FuturesUnordered::new());
        loop {
            let is_closing = self.is_closing(&running);
            while !is_closing && running.len() < PLACES {
                let Some(index) = self.queue.pop_front() else { break };
                // With no time left, a first start is still needed for the dataset's report.
                if self.entries[index].report.is_none() || self.has_time() {
                    let budget =
                        Budget { control: self.budget.control.part(), ..self.budget.clone() };
                    running.push(Running::new(index, &budget, self.fair_time()));
                    futures.push(
                        (self.entries[index].task.start)(budget).map(move |report| (index, report)),
                    );
                }
            }
            self.make_way(&mut running, is_closing);
            let (index, report) = tokio::select! {
                biased;
                ended = futures.next() => match ended {
                    Some(ended) => ended,
                    None => return,
                },
                () = sleep(TICK) => continue,
            };
            for ended in running.extract_if(.., |task| task.index == index) {
                match ended.control.wants_to_be_alone() {
                    Some(risk) if self.entries[index].times_alone < MOST_TIMES_ALONE => {
                        self.risky.push((risk, index))
                    }
                    _ if ended.makes_way => self.queue.push_back(index),
                    _ => {}
                }
            }
            self.entries[index].add(report);
        }
    }

    /// Stops as many tasks whose time is over as there are tasks that wait for a place.
    fn make_way(&self, running: &mut [Running], is_closing: bool) {
        let mut waiting =
            self.queue.len().saturating_sub(running.iter().filter(|task| task.makes_way).count());
        let mut overtime_places = OVERTIME_PLACES;
        for task in running {
            if task.control.was_stopped() || !self.entries[task.index].task.resumes {
                continue;
            }
            if !is_closing {
                if waiting == 0 || Instant::now() < task.time_is_over {
                    continue;
                }
                if task.control.wants_overtime() && overtime_places > 0 {
                    overtime_places -= 1;
                    continue;
                }
                waiting -= 1;
            }
            task.control.stop();
            task.makes_way = true;
        }
    }

    async fn alone(&mut self, index: usize) {
        if !self.has_time() {
            return;
        }
        let budget =
            Budget { company: Company::Alone, ..Budget::among(1, self.budget.control.part()) };
        let (control, others_wait) =
            (budget.control.clone(), self.risky.len() + self.queue.len() > 0);
        let mut work = (self.entries[index].task.start)(budget);
        let time_is_over = async {
            sleep(TIME_ALONE).await;
            while control.wants_overtime() {
                sleep(TICK).await;
            }
        };
        let report = tokio::select! {
            biased;
            report = &mut work => report,
            () = time_is_over, if others_wait => {
                control.stop();
                work.await
            }
        };
        self.entries[index].times_alone += 1;
        self.entries[index].add(report);
        self.queue.push_back(index);
    }

    /// An equal part of the time, among the tasks that have not had any or else among all that wait.
    fn fair_time(&self) -> Duration {
        let fresh = self.queue.iter().filter(|index| self.entries[**index].report.is_none());
        let others = Some(fresh.count()).filter(|count| *count > 0).unwrap_or(self.queue.len());
        (self.deadline().time_to_write() / (1 + others / PLACES) as u32).max(SHORTEST_TIME)
    }

    /// Whether risky work can no longer wait for the others to finish.
    fn is_closing(&self, running: &[Running]) -> bool {
        let asks = |task: &Running| {
            task.control.wants_to_be_alone().is_some()
                && self.entries[task.index].times_alone < MOST_TIMES_ALONE
        };
        let waiting = self.risky.len() + running.iter().filter(|task| asks(task)).count();
        let needed =
            (TIME_ALONE * waiting as u32).clamp(self.length / PARTS_OF_A_RUN, self.length / 2);
        waiting > 0 && self.deadline().time_to_write() <= needed
    }

    fn deadline(&self) -> Deadline {
        self.budget.control.deadline
    }

    fn has_time(&self) -> bool {
        !self.budget.control.is_over()
    }
}

impl Entry<'_> {
    fn add(&mut self, later: DatasetReport) {
        match &mut self.report {
            Some(report) => report.continue_with(later),
            None => self.report = Some(later),
        }
    }
}

impl Running {
    fn new(index: usize, budget: &Budget, time: Duration) -> Self {
        Self {
            index,
            control: budget.control.clone(),
            time_is_over: Instant::now() + time,
            makes_way: false,
        }
    }
}
