//! A seeded simulation that mixes every repair, in random order and repeated, with ordinary traffic,
//! kills and overlapping runs.

mod model;
mod settle;
mod world;

use world::{PATHS, SequenceWorld};

use crate::{seeds, trace};

const QUICK_SEEDS: u64 = 12;
const SOAK_SEEDS: u64 = 300;
/// Fewer seeds than this need not reach every path.
const ENOUGH_SEEDS: u64 = 100;

fn check_seeds(default_count: u64) {
    let seeds = seeds::chosen(default_count);
    let reached = seeds::run_all(&seeds, async |seed| {
        let mut world = SequenceWorld::new(seed).await;
        let _trace = trace::SavedOnDrop { seed, journal: world.app.faults.journal.clone() };
        settle::simulate(&mut world).await;
        let reached = world.reached.take();
        PATHS.map(|path| reached.contains(path))
    });
    println!("seeds {seeds:?} ended as the model did. Seeds in which");
    seeds::count_paths(&PATHS, &reached, ENOUGH_SEEDS);
}

#[test]
fn repairs_in_any_order_leave_the_table_of_the_model() {
    check_seeds(QUICK_SEEDS);
}

#[test]
#[ignore = "takes minutes; run it in the soak profile"]
fn repairs_in_any_order_leave_the_table_of_the_model_for_many_seeds() {
    check_seeds(SOAK_SEEDS);
}
