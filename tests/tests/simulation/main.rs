//! A seeded simulation: random requests, faults, kills and overlapping runs, held against a model.
//!
//! `FOREBAY_SIM_SEEDS=2000` runs more seeds, and `FOREBAY_SIM_FIRST=N` starts at seed N.

mod audit;
mod model;
mod world;

use std::{
    panic::catch_unwind,
    sync::atomic::{AtomicU64, Ordering},
};

/// Runs one seed on its own paused clock, and gives a digest of the calls that it made.
fn simulate(seed: u64) -> Vec<String> {
    // The SDK's jitter and Forebay's own randomness both come from this.
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .start_paused(true)
        .build()
        .unwrap();
    runtime.block_on(Box::pin(world::live(seed)))
}

#[test]
fn the_promises_hold_for_every_seed() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = number("FOREBAY_SIM_FIRST", 0);
    let (next, end, calls) =
        (AtomicU64::new(first), first + number("FOREBAY_SIM_SEEDS", 10), AtomicU64::new(0));
    let workers = AtomicU64::new(0);
    let work = || {
        while let Some(seed) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| *seed < end)
        {
            let Ok(trace) = catch_unwind(|| simulate(seed)) else {
                next.store(end, Ordering::Relaxed);
                panic!(
                    "seed {seed} failed; repeat it with FOREBAY_SIM_FIRST={seed} FOREBAY_SIM_SEEDS=1"
                );
            };
            calls.fetch_add(trace.len() as u64, Ordering::Relaxed);
            workers.fetch_add(
                trace.iter().filter(|call| call.starts_with("Invoke")).count() as u64,
                Ordering::Relaxed,
            );
        }
    };
    std::thread::scope(|threads| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            threads.spawn(work);
        }
    });
    println!(
        "seeds {first} to {}: {calls:?} store calls, {workers:?} workers, no violation",
        end - 1
    );
}

#[test]
fn a_seed_repeats_exactly() {
    assert_eq!(simulate(1), simulate(1));
}
