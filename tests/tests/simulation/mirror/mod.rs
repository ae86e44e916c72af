//! The same kind of simulation for deletes and snapshots, with a model of its own.

mod evidence;
mod model;
mod world;

use std::collections::BTreeSet;

use evidence::PATHS;
use world::World;

use crate::{seeds, trace};

const QUICK_SEEDS: u64 = 12;
const SOAK_SEEDS: u64 = 300;

async fn live(seed: u64) -> BTreeSet<&'static str> {
    let world = World::new(seed).await;
    let journal = world.app.faults.journal.clone();
    let _trace = trace::SavedOnDrop { seed, journal: journal.clone() };
    let receipts = world.live().await;
    evidence::paths_in(&journal.entries(), &receipts)
}

fn check_seeds(default_count: u64) {
    let seeds = seeds::chosen(default_count);
    let reached = seeds::run_all(&seeds, live);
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
