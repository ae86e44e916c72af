//! The promises under kills, overload and short deadlines, on a simulated clock.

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
mod notices;
mod overlaps;
mod pacing;
mod permissions;
mod stalls;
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

/// A kill before and after each call. `live` gets the fault's rule, and says whether it came to a kill.
async fn kill_at_every_call(at_least: usize, live: impl AsyncFn(Kill) -> bool) {
    for fault in [Fault::KillBefore, Fault::KillAfter] {
        let mut target = 1;
        while live(Kill { fault: fault.clone(), target, calls: 0 }).await {
            target += 1;
        }
        println!("{fault:?} each of {} calls", target - 1);
        assert!(target > at_least, "only {target} calls were reached");
    }
}

#[derive(Debug, Clone)]
struct Kill {
    fault: Fault,
    target: usize,
    calls: usize,
}

impl Kill {
    /// Counts a call, and gives the fault if it is the one.
    fn strikes(&mut self) -> Option<Fault> {
        self.calls += 1;
        (self.calls == self.target).then(|| self.fault.clone())
    }
}

/// The usual dataset under this name, with keys of its own.
fn dataset(name: &str) -> String {
    DATASET
        .replace("datasets.d", &format!("datasets.{name}"))
        .replace("{id}", &format!("{name}#{{id}}"))
}
