//! A seeded simulation, which compares the results of random requests, faults, kills and
//! overlapping runs with a model.
//!
//! A seed runs through fault phases, in which senders, schedules and operators act concurrently
//! while calls fail at random. The stores are audited after each phase.
//!
//! `FOREBAY_SIM_SEEDS=N` runs N seeds, `FOREBAY_SIM_FIRST=N` starts at seed N, and
//! `FOREBAY_SIM_TRACE=DIR` writes each seed's store calls to `DIR/SEED.txt`.

mod arrivals;
mod audit;
mod crashes;
mod deployment;
mod fault_phase;
mod folders;
mod inbox;
mod mirror;
mod model;
mod ordering;
mod path_detection;
mod paths;
mod pauses;
mod random_faults;
mod repair_sequences;
mod repairs;
mod runs;
mod scenario;
mod scripted_sequences;
mod seeds;
mod senders;
mod snapshot_progress;
mod trace;
mod turns;
mod world;

use std::collections::BTreeSet;

use forebay_tests::journal::Journal;

use crate::{
    paths::{Path, PathCounts},
    world::World,
};

const QUICK_SEEDS: u64 = 18;
const SOAK_SEEDS: u64 = 200;

/// Runs one seed, and returns its calls and the paths that it reached.
async fn simulate(seed: u64) -> (Journal, BTreeSet<Path>) {
    let world = World::new(seed).await;
    let journal = world.app.faults.journal.clone();
    let _trace = trace::SavedOnDrop { seed, journal: journal.clone() };
    let mut paths = world.simulate().await;
    paths.extend(path_detection::paths_in(&journal.entries()));
    (journal, paths)
}

fn check_seeds(default_count: u64) {
    let seeds = seeds::chosen(default_count);
    let mut path_counts = PathCounts::default();
    for paths in seeds::run_all(&seeds, async |seed| Box::pin(simulate(seed)).await.1) {
        path_counts.add(&paths);
    }
    println!("seeds {seeds:?} broke no guarantee. Seeds that reached each path:\n{path_counts}");
    // A few seeds that were picked by hand need not reach every path.
    if seeds.end - seeds.start >= if seeds.start == 0 { QUICK_SEEDS } else { 100 } {
        assert_eq!(path_counts.missed(), [], "no seed reached these paths");
    }
}

#[test]
fn the_guarantees_hold_on_every_path() {
    check_seeds(QUICK_SEEDS);
}

#[test]
#[ignore = "takes minutes; run it in the soak profile"]
fn the_guarantees_hold_for_many_seeds() {
    check_seeds(SOAK_SEEDS);
}

#[test]
fn a_seed_repeats_exactly() {
    let [first, second] = [1, 1].map(|seed| trace::text(&seeds::run(seed, &simulate).unwrap().0));
    for (first, second) in first.lines().zip(second.lines()) {
        assert_eq!(first, second);
    }
    assert_eq!(first.len(), second.len());
}
