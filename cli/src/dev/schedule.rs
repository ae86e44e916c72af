//! Starts the scheduled runs and the runs on arrival, and prints each request that they finish.

use std::{cell::RefCell, time::Duration};

use forebay_core::{RequestId, RunReport, StoreError};
use futures::{StreamExt, stream};
use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{MissedTickBehavior, interval, sleep},
};

use super::reload::ReloadingDeployment;
use crate::output::{Output, receipt_line, warn};

/// The timeout of the `process` function in the template.
const PROCESS_TIMEOUT: Duration = Duration::from_secs(180);
/// The timeout of the `retry` function in the template.
const RETRY_TIMEOUT: Duration = Duration::from_secs(900);
/// The hour, in UTC, at which the template runs `retry` by default.
const RETRY_HOUR: i64 = 16;
/// Scheduled runs overlap as they do on AWS, so that a busy dataset does not delay the others.
const OVERLAPPING_RUNS: usize = 3;

pub async fn process(deployment: &ReloadingDeployment, every: Duration) {
    let mut ticks = interval(every);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let last_problems = RefCell::default();
    let tick = async |_| {
        let current = deployment.current();
        print_new_problems(
            current.forebay.process(&current.run_within(PROCESS_TIMEOUT)).await,
            &last_problems,
        )
    };
    stream::poll_fn(|context| ticks.poll_tick(context).map(Some))
        .for_each_concurrent(OVERLAPPING_RUNS, &tick)
        .await;
}

/// Processes objects as they are stored. Like the template's queue, it allows at most two
/// invocations at once, and gives each the keys that have accumulated.
pub async fn on_arrival(deployment: &ReloadingDeployment, mut arrivals: UnboundedReceiver<String>) {
    let last_problems = RefCell::default();
    let invoke = async |keys: Vec<String>| {
        let current = deployment.current();
        let run = current.run_within(PROCESS_TIMEOUT);
        match current.forebay.process_arrivals(&keys, &run).await {
            Ok(report) if report.datasets.is_empty() => {}
            ran => print_new_problems(ran, &last_problems),
        }
    };
    let keys = stream::poll_fn(|context| arrivals.poll_recv(context));
    keys.ready_chunks(100).for_each_concurrent(2, &invoke).await;
}

pub async fn retry(deployment: &ReloadingDeployment) {
    loop {
        let wait =
            86_400 - (jiff::Timestamp::now().as_second() - RETRY_HOUR * 3600).rem_euclid(86_400);
        sleep(Duration::from_secs(wait.unsigned_abs())).await;
        let current = deployment.current();
        print_new_problems(
            current.forebay.retry(&current.run_within(RETRY_TIMEOUT)).await,
            &RefCell::default(),
        );
    }
}

/// Prints a run's problems, unless the previous run had the same problems.
fn print_new_problems(result: Result<RunReport, StoreError>, last: &RefCell<Vec<String>>) {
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
        for problem in &problems {
            warn(problem);
        }
    }
}

/// Prints the receipt of each request whose id arrives on `settled`.
pub async fn print_settled(
    deployment: &ReloadingDeployment,
    mut settled: UnboundedReceiver<RequestId>,
    output: Output,
) {
    while let Some(id) = settled.recv().await {
        if let Ok(Some(receipt)) = deployment.current().forebay.queries().find(id).await {
            output.show(&receipt, receipt_line(&receipt));
        }
    }
}
