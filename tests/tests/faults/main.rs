//! The promises under kills, overload and short deadlines, on a simulated clock.

mod crashes;
mod deadlines;
mod doctor;
mod fairness;
mod inbox;
mod kills;
mod large_payloads;
mod long_snapshots;
mod overlaps;
mod pacing;
mod permissions;
mod stalls;
mod workers;

use std::time::Duration;

use forebay_core::Run;
use forebay_tests::DATASET;

fn within(seconds: u64) -> Run {
    Run::within(Duration::from_secs(seconds))
}

async fn wait(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

/// The usual dataset under this name, with keys of its own.
fn dataset(name: &str) -> String {
    DATASET
        .replace("datasets.d", &format!("datasets.{name}"))
        .replace("{id}", &format!("{name}#{{id}}"))
}
