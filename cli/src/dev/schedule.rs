//! The two schedules, the runs on arrival, and the line for each request that they settle.

use std::{cell::RefCell, time::Duration};

use forebay_core::{RequestId, RunReport, StoreError};
use futures::{StreamExt, stream};
use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{MissedTickBehavior, interval, sleep},
};

use super::live::Live;
use crate::output::{Output, receipt_line, warn};

/// The template's time-outs and default hour, in UTC.
const PROCESS_TIME: Duration = Duration::from_secs(180);
const RETRY_TIME: Duration = Duration::from_secs(900);
const RETRY_HOUR: i64 = 16;
/// Ticks overlap as they do on AWS, so that one busy dataset holds up no other.
const OVERLAPPING_RUNS: usize = 3;

pub async fn process(live: &Live, every: Duration) {
    let mut ticks = interval(every);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let last_problems = RefCell::default();
    let tick = async |_| {
        let current = live.current();
        complain(current.forebay.process(&current.run_within(PROCESS_TIME)).await, &last_problems)
    };
    stream::poll_fn(|context| ticks.poll_tick(context).map(Some))
        .for_each_concurrent(OVERLAPPING_RUNS, &tick)
        .await;
}

/// As the template's queue does: two invocations at most, each with the keys that have gathered.
pub async fn on_arrival(live: &Live, mut landed: UnboundedReceiver<String>) {
    let last_problems = RefCell::default();
    let tell = async |keys: Vec<String>| {
        let current = live.current();
        let run = current.run_within(PROCESS_TIME);
        match current.forebay.process_arrivals(&keys, &run).await {
            Ok(report) if report.datasets.is_empty() => {}
            ran => complain(ran, &last_problems),
        }
    };
    let keys = stream::poll_fn(|context| landed.poll_recv(context));
    keys.ready_chunks(100).for_each_concurrent(2, &tell).await;
}

pub async fn retry(live: &Live) {
    loop {
        let wait =
            86_400 - (jiff::Timestamp::now().as_second() - RETRY_HOUR * 3600).rem_euclid(86_400);
        sleep(Duration::from_secs(wait.unsigned_abs())).await;
        let current = live.current();
        complain(current.forebay.retry(&current.run_within(RETRY_TIME)).await, &RefCell::default());
    }
}

/// Prints a run's problems, unless the run before had the same.
fn complain(result: Result<RunReport, StoreError>, last: &RefCell<Vec<String>>) {
    let problems: Vec<_> = match result {
        Ok(report) => report
            .datasets
            .iter()
            .flat_map(|(name, dataset)| {
                dataset.problems.iter().map(move |problem| format!("{name}: {problem}"))
            })
            .collect(),
        Err(error) => vec![error.to_string()],
    };
    if last.replace(problems.clone()) != problems {
        problems.iter().for_each(|problem| warn(problem));
    }
}

pub async fn announce(live: &Live, mut settled: UnboundedReceiver<RequestId>, output: Output) {
    while let Some(id) = settled.recv().await {
        if let Ok(Some(receipt)) = live.current().forebay.queries().find(id).await {
            output.show(&receipt, receipt_line(&receipt));
        }
    }
}
