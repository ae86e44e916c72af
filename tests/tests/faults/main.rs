//! The promises under kills, overload and short deadlines, on a simulated clock.

mod deadlines;
mod fairness;
mod kills;
mod pacing;
mod permissions;
mod workers;

use std::time::Duration;

use forebay_core::Run;

fn within(seconds: u64) -> Run {
    Run::within(Duration::from_secs(seconds))
}

async fn wait(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}
