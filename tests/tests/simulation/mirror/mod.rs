//! A seeded simulation of deletes and snapshots, with a model of its own.

mod model;
mod path_detection;
mod world;

use std::collections::BTreeSet;

use path_detection::PATHS;
use world::MirrorWorld;

use crate::{seeds, trace};

const QUICK_SEEDS: u64 = 12;
const SOAK_SEEDS: u64 = 300;

async fn simulate(seed: u64) -> BTreeSet<&'static str> {
    let world = MirrorWorld::new(seed).await;
    let journal = world.app.faults.journal.clone();
    let _trace = trace::SavedOnDrop { seed, journal: journal.clone() };
    let receipts = world.simulate().await;
    path_detection::paths_in(&journal.entries(), &receipts)
}

fn check_seeds(default_count: u64) {
    let seeds = seeds::chosen(default_count);
    let reached = seeds::run_all(&seeds, simulate);
    println!("seeds {seeds:?} ended as the model did. Seeds that reached each path:");
    for (path, seeds_needed, _) in PATHS {
        let count = reached.iter().filter(|paths| paths.contains(path)).count();
        println!("{count:6} {path}");
        let enough_seeds = if seeds.start == 0 { *seeds_needed } else { 100.max(*seeds_needed) };
        assert!(count > 0 || (reached.len() as u64) < enough_seeds, "no seed reached this path");
    }
}

#[test]
fn the_table_mirrors_its_source() {
    check_seeds(QUICK_SEEDS);
}

#[test]
#[ignore = "takes minutes; run it in the soak profile"]
fn the_table_mirrors_its_source_for_many_seeds() {
    check_seeds(SOAK_SEEDS);
}
