//! Tests of Forebay's guarantees under kills, overload and short deadlines, on a simulated clock.

mod arrivals;
mod crashes;
mod deadlines;
mod doctor;
mod early_retries;
mod fairness;
mod inbox;
mod kills;
mod large_payloads;
mod long_snapshots;
mod notifications;
mod overlaps;
mod pacing;
mod permissions;
mod previews;
mod revocations;
mod segments;
mod stalls;
mod turns;
mod workers;

use std::time::Duration;

use forebay_core::RunOptions;
use forebay_tests::{DATASET, faults::Fault};

fn within(seconds: u64) -> RunOptions {
    RunOptions::within(Duration::from_secs(seconds))
}

async fn wait(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

async fn wait_millis(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

/// Runs `scenario` with a kill before each of its calls in turn, and then with a kill after each.
/// `scenario` returns whether it reached the kill. It must make at least `at_least` calls.
async fn kill_at_every_call(at_least: usize, scenario: impl AsyncFn(Kill) -> bool) {
    for fault in [Fault::KillBefore, Fault::KillAfter] {
        inject_at_every_call(fault, at_least, &scenario).await;
    }
}

/// Does one half of [`kill_at_every_call`], so that a slow test's halves can run side by side.
async fn inject_at_every_call(fault: Fault, at_least: usize, scenario: impl AsyncFn(Kill) -> bool) {
    let mut target = 1;
    while scenario(Kill { fault: fault.clone(), target, calls: 0 }).await {
        target += 1;
    }
    println!("{fault:?} each of {} calls", target - 1);
    assert!(target > at_least, "only {target} calls were reached");
}

/// A kill at the call whose number is `target`, counted from 1.
#[derive(Debug, Clone)]
struct Kill {
    fault: Fault,
    target: usize,
    calls: usize,
}

impl Kill {
    /// Counts a call, and returns the fault if this is the target call.
    fn on_call(&mut self) -> Option<Fault> {
        self.calls += 1;
        (self.calls == self.target).then(|| self.fault.clone())
    }
}

/// Returns [`DATASET`] under another name. Its keys start with that name, so that several datasets
/// can share the table.
fn dataset(name: &str) -> String {
    DATASET
        .replace("datasets.d", &format!("datasets.{name}"))
        .replace("{id}", &format!("{name}#{{id}}"))
}
