//! Seeded simulations of the writes that take several steps: parents with children, and patches.

mod children;
mod patches;
mod world;

use children::Children;
use patches::Patches;
use world::{Feed, OrderingWorld};

use crate::{seeds, trace};

const QUICK_SEEDS: u64 = 12;
const SOAK_SEEDS: u64 = 300;

/// Fewer seeds than this need not reach every path.
const ENOUGH_SEEDS: u64 = 100;

fn check_seeds<F: Feed>(default_count: u64) {
    let seeds = seeds::chosen(default_count);
    let reached = seeds::run_all(&seeds, async |seed| {
        let world = OrderingWorld::<F>::new(seed).await;
        let _trace = trace::SavedOnDrop { seed, journal: world.app.faults.journal.clone() };
        world.simulate().await
    });
    println!("seeds {seeds:?} ended as the model did. Seeds in which");
    seeds::count_paths(&OrderingWorld::<F>::PATHS, &reached, ENOUGH_SEEDS);
}

#[test]
fn no_child_is_missing_or_left_over() {
    check_seeds::<Children>(QUICK_SEEDS);
}

#[test]
#[ignore = "takes minutes; run it in the soak profile"]
fn no_child_is_missing_or_left_over_for_many_seeds() {
    check_seeds::<Children>(SOAK_SEEDS);
}

#[test]
fn each_attribute_has_the_value_of_its_highest_patch() {
    check_seeds::<Patches>(QUICK_SEEDS);
}

#[test]
#[ignore = "takes minutes; run it in the soak profile"]
fn each_attribute_has_the_value_of_its_highest_patch_for_many_seeds() {
    check_seeds::<Patches>(SOAK_SEEDS);
}
