//! A seeded simulation: random requests, faults, kills and overlapping runs, held against a model.
//!
//! `FOREBAY_SIM_SEEDS=N` runs N seeds, `FOREBAY_SIM_FIRST=N` starts at seed N, and
//! `FOREBAY_SIM_TRACE=DIR` writes each seed's store calls to `DIR/SEED.txt`.

mod arrivals;
mod audit;
mod crashes;
mod deployment;
mod evidence;
mod inbox;
mod mirror;
mod model;
mod paths;
mod pauses;
mod repairs;
mod runs;
mod scenario;
mod seeds;
mod senders;
mod stories;
mod storm;
mod trace;
mod weather;
mod world;

use std::collections::BTreeSet;

use forebay_tests::journal::Journal;

use crate::{
    paths::{Path, Tally},
    world::World,
};

const QUICK_SEEDS: u64 = 13;
const SOAK_SEEDS: u64 = 200;

/// A seed's calls, and the paths that it reached.
async fn live(seed: u64) -> (Journal, BTreeSet<Path>) {
    let world = World::new(seed).await;
    let journal = world.app.faults.journal.clone();
    let _trace = trace::SavedOnDrop { seed, journal: journal.clone() };
    let mut paths = world.live().await;
    paths.extend(evidence::paths_in(&journal.entries()));
    (journal, paths)
}

fn check_seeds(default_count: u64) {
    let (seeds, mut tally) = (seeds::chosen(default_count), Tally::default());
    seeds::run_all(&seeds, async |seed| Box::pin(live(seed)).await.1)
        .iter()
        .for_each(|paths| tally.add(paths));
    println!("seeds {seeds:?} broke no promise. Seeds that reached each path:\n{tally}");
    // A few seeds that were picked by hand need not reach everything.
    if seeds.end - seeds.start >= if seeds.start == 0 { QUICK_SEEDS } else { 100 } {
        assert_eq!(tally.missed(), [], "no seed reached these paths");
    }
}

#[test]
fn the_promises_hold_on_every_path() {
    check_seeds(QUICK_SEEDS);
}

#[test]
#[ignore = "takes minutes; run it in the soak profile"]
fn the_promises_hold_for_many_seeds() {
    check_seeds(SOAK_SEEDS);
}

#[test]
fn a_seed_repeats_exactly() {
    let [first, second] = [1, 1].map(|seed| trace::text(&seeds::run(seed, &live).unwrap().0));
    for (first, second) in first.lines().zip(second.lines()) {
        assert_eq!(first, second);
    }
    assert_eq!(first.len(), second.len());
}
