//! A seeded simulation of a sender who sends a snapshot each minute, while the writes of other rows
//! in its scope fail from time to time. The table must never fall far behind.

use std::time::Duration;

use fastrand::Rng;
use forebay_core::Clock;
use forebay_tests::{App, faults::Fault, mirror::*};
use tokio::time::{Instant, sleep_until};

use crate::{deployment::START, seeds, trace};

const QUICK_SEEDS: u64 = 4;
const SOAK_SEEDS: u64 = 100;
const MINUTES: u32 = 30;
/// A snapshot waits up to five minutes for earlier writers, and the one that takes over from it is
/// as old as that wait and waits as long again.
const MAX_MINUTES_BEHIND: u32 = 12;

async fn simulate(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let settings = catalogue(WRITE_MODES[random.usize(..2)], UNGUARDED_SNAPSHOTS);
    let app = App::start_with(&settings, &[], Clock::simulated(START)).await;
    app.faults.journal.start();
    let _trace = trace::SavedOnDrop { seed, journal: app.faults.journal.clone() };
    let faulty_minutes_percent = random.choice([25, 50, 100]).unwrap();
    let began = Instant::now();

    for minute in 0..MINUTES {
        sleep_until(began + Duration::from_secs(60) * minute).await;
        if random.u8(..100) < faulty_minutes_percent {
            let mut fault = random.choice([Fault::ServerError, Fault::Timeout, Fault::LostReply]);
            app.faults.set(move |call| {
                let is_ordinary = call.rows.iter().any(|row| row.contains("ordinary"));
                fault.take_if(|_| is_ordinary).unwrap_or(Fault::None)
            });
            app.send_rows(minute + 1, "ordinary=1").await;
            app.process().await;
        }
        app.send_snapshot(minute + 1, &format!("minute={minute}")).await;
        app.process().await;

        let items = app.stores.items().await;
        let landed = items.get("north/minute").and_then(|item| item["price"].as_u64()).unwrap_or(0);
        assert!(
            minute - landed as u32 <= MAX_MINUTES_BEHIND,
            "at minute {minute}, the table has {landed}"
        );
    }
}

#[test]
fn snapshots_keep_landing() {
    seeds::run_all(&seeds::chosen(QUICK_SEEDS), simulate);
}

#[test]
#[ignore = "takes a minute; run it in the soak profile"]
fn snapshots_keep_landing_for_many_seeds() {
    seeds::run_all(&seeds::chosen(SOAK_SEEDS), simulate);
}
