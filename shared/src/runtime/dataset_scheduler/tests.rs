//! Tests of time slices and isolation, on tokio's paused clock.

use std::future::pending;

use super::*;
use crate::runtime::RunOptions;

/// Each start of a task, as the task's name, the second of the run and whether it was isolated.
type Starts = Mutex<Vec<(&'static str, u64, bool)>>;

/// Returns a resumable task that logs its starts and then does `work`.
fn task<'a, F>(
    name: &'static str,
    starts: &'a Starts,
    work: impl Fn(Budget) -> F + Send + Sync + 'a,
) -> TaskSpec<'a>
where
    F: Future<Output = ()> + Send + 'a,
{
    let began = Instant::now();
    TaskSpec::resumable(name.into(), move |budget| {
        starts.lock().push((name, began.elapsed().as_secs(), budget.is_isolated));
        work(budget).map(|()| DatasetReport { requests: 1, ..DatasetReport::default() })
    })
}

async fn work_until_stopped(budget: Budget) {
    budget.control.until_writing_ends(pending::<()>()).await;
}

/// Returns a task that asks for isolation on its first start, and otherwise returns at once.
fn risky_task<'a>(name: &'static str, starts: &'a Starts, risk: u32) -> TaskSpec<'a> {
    task(name, starts, move |budget| {
        if starts_of(name, starts).len() == 1 {
            budget.control.request_isolation(Risk(risk));
        }
        async {}
    })
}

fn starts_of(name: &str, starts: &Starts) -> Vec<(u64, bool)> {
    let starts = starts.lock();
    let own = starts.iter().filter(|(other, ..)| *other == name);
    own.map(|&(_, second, is_isolated)| (second, is_isolated)).collect()
}

/// Runs the tasks with two minutes for writing.
async fn run(tasks: Vec<TaskSpec<'_>>) -> RunReport {
    run_tasks(Clock::default(), RunOptions::within(Duration::from_secs(130)).begin(), tasks).await
}

/// Runs two busy tasks for each slot, and returns the seconds of the first start of each round.
async fn starts_of_two_rounds(adapt: fn(TaskSpec<'_>) -> TaskSpec<'_>) -> (u64, u64) {
    let starts = Starts::default();
    run((0..2 * SLOTS).map(|_| adapt(task("busy", &starts, work_until_stopped))).collect()).await;
    let starts = starts_of("busy", &starts);
    (starts[0].0, starts[SLOTS].0)
}

#[tokio::test(start_paused = true)]
async fn a_task_is_not_stopped_while_no_other_needs_its_slot() {
    let starts = Starts::default();
    run((0..SLOTS).map(|_| task("busy", &starts, work_until_stopped)).collect()).await;
    assert_eq!(starts_of("busy", &starts), [(0, false); SLOTS]);
}

#[tokio::test(start_paused = true)]
async fn with_twice_as_many_tasks_as_slots_the_first_yield_after_half_of_the_run() {
    assert_eq!(starts_of_two_rounds(|task| task).await, (0, 60));
}

#[tokio::test(start_paused = true)]
async fn a_task_that_cannot_resume_keeps_its_slot_and_the_others_still_start_once() {
    assert_eq!(starts_of_two_rounds(|task| task.not_resumable_if(true)).await, (0, 120));
}

#[tokio::test(start_paused = true)]
async fn isolated_work_waits_for_the_other_tasks_and_is_followed_by_ordinary_work() {
    let starts = Starts::default();
    let other = task("other", &starts, |_| sleep(Duration::from_secs(5)));
    let report = run(vec![risky_task("risky", &starts, 0), other]).await;
    assert_eq!(starts_of("risky", &starts), [(0, false), (5, true), (5, false)]);
    assert_eq!(report.datasets["risky"].requests, 3);
}

#[tokio::test(start_paused = true)]
async fn a_busy_task_gives_up_the_last_sixth_of_the_run_for_isolated_work() {
    let starts = Starts::default();
    run(vec![risky_task("risky", &starts, 0), task("busy", &starts, work_until_stopped)]).await;
    assert_eq!(starts_of("risky", &starts), [(0, false), (100, true), (100, false)]);
    assert_eq!(starts_of("busy", &starts), [(0, false), (100, false)]);
}

#[tokio::test(start_paused = true)]
async fn the_lower_risk_is_isolated_and_does_its_ordinary_work_before_the_higher_risk() {
    let starts = Starts::default();
    run(vec![risky_task("high", &starts, 5), risky_task("low", &starts, 1)]).await;
    let expected = [("low", 0, true), ("low", 0, false), ("high", 0, true), ("high", 0, false)];
    assert_eq!(starts.lock()[2..], expected);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_always_asks_for_isolation_gets_it_a_limited_number_of_times() {
    let starts = Starts::default();
    let ask = |budget: Budget| async move { budget.control.request_isolation(Risk(0)) };
    run(vec![task("risky", &starts, ask)]).await;
    let isolations = starts.lock().iter().filter(|(.., is_isolated)| *is_isolated).count();
    assert_eq!(isolations, usize::from(MAX_ISOLATIONS));
}
