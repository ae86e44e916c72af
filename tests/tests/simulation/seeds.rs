//! Runs seeds, each on its own thread and with its own paused clock.

use std::{
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

pub fn chosen(default_count: u64) -> Range<u64> {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = number("FOREBAY_SIM_FIRST", 0);
    first..first + number("FOREBAY_SIM_SEEDS", default_count)
}

pub fn run<T: Send>(seed: u64, simulate: &(impl AsyncFn(u64) -> T + Sync)) -> thread::Result<T> {
    let on_a_paused_clock = || {
        // The SDK's jitter and Forebay's own randomness both come from this generator.
        fastrand::seed(seed);
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().start_paused(true).build().unwrap().block_on(Box::pin(simulate(seed)))
    };
    // Without optimisation, the nested futures of a fault phase overflow the default stack.
    let thread = thread::Builder::new().name(format!("seed {seed}")).stack_size(32 << 20);
    thread::scope(|scope| thread.spawn_scoped(scope, on_a_paused_clock).unwrap().join())
}

/// Runs the seeds on all cores, and stops at the first seed that fails.
pub fn run_all<T: Send>(seeds: &Range<u64>, simulate: impl AsyncFn(u64) -> T + Sync) -> Vec<T> {
    let next = AtomicU64::new(seeds.start);
    let results = Mutex::new(Vec::new());
    let work = || {
        while let Some(seed) =
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed))
        {
            let Ok(result) = run(seed, &simulate) else {
                next.store(seeds.end, Ordering::Relaxed);
                panic!(
                    "seed {seed} failed; repeat it with FOREBAY_SIM_FIRST={seed} FOREBAY_SIM_SEEDS=1"
                );
            };
            results.lock().unwrap().push(result);
        }
    };
    thread::scope(|threads| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            threads.spawn(work);
        }
    });
    results.into_inner().unwrap()
}

/// Prints how many seeds `reached` each path. If at least `enough` seeds ran, asserts that every
/// path was reached.
pub fn count_paths<const N: usize>(paths: &[&str; N], reached: &[[bool; N]], enough: u64) {
    for (index, path) in paths.iter().enumerate() {
        let count = reached.iter().filter(|paths| paths[index]).count();
        println!("{count:6} {path}");
        assert!(count > 0 || (reached.len() as u64) < enough, "no seed reached this path");
    }
}
