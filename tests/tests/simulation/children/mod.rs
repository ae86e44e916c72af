//! A seeded simulation of parents whose lists of children grow, shrink, empty and are deleted.

mod model;
mod world;

use world::{FamilyWorld, PATHS};

use crate::{seeds, trace};

const QUICK_SEEDS: u64 = 12;
const SOAK_SEEDS: u64 = 300;

/// Fewer seeds than this need not reach every path.
const ENOUGH_SEEDS: u64 = 100;

fn check_seeds(default_count: u64) {
    let seeds = seeds::chosen(default_count);
    let reached = seeds::run_all(&seeds, async |seed| {
        let world = FamilyWorld::new(seed).await;
        let _trace = trace::SavedOnDrop { seed, journal: world.app.faults.journal.clone() };
        world.simulate().await
    });
    println!("seeds {seeds:?} ended as the model did. Seeds in which");
    seeds::count_paths(&PATHS, &reached, ENOUGH_SEEDS);
}

#[test]
fn no_child_is_missing_or_left_over() {
    check_seeds(QUICK_SEEDS);
}

#[test]
#[ignore = "takes minutes; run it in the soak profile"]
fn no_child_is_missing_or_left_over_for_many_seeds() {
    check_seeds(SOAK_SEEDS);
}
