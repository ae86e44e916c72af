//! A seeded simulation of folders and segments. An exporter writes one snapshot after another, each
//! as a folder of parts, while runs with workers and with two different settings overlap and are killed.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use fastrand::Rng;
use forebay_core::{Clock, RunOptions};
use forebay_tests::{
    App,
    faults::{Fault, Store},
    gzip,
    journal::Entry,
};
use futures::future::join_all;
use tokio::time::sleep;

use crate::{deployment::START, random_faults::RandomFaults, seeds, trace, world::QUIET_PERIOD};

const QUICK_SEEDS: u64 = 12;
const SOAK_SEEDS: u64 = 500;
const EXPORTS: usize = 3;
const KEYS: u32 = 40;
const SETTINGS: &str = "[datasets.d]
    partition_key = { name = 'pk', value = '{id}' }
    sort_key = { name = 'sk', value = 'x' }
    inbox = { complete = '_SUCCESS' }
    snapshot = { scope = 'dataset', senders = ['default'], always = true, max_deleted = '100%' }
    max_retry_runs = 100
";

/// The paths that the calls of at least one seed must show.
const PATHS: [&str; 5] = [
    "a run was killed while it copied parts",
    "a run was killed while it deleted parts",
    "a run went on with a stored list of parts",
    "a run used another run's first pass",
    "a leader invoked workers for a request's segments",
];

/// The value of each key of one export.
type Export = BTreeMap<u32, u8>;

struct FolderWorld {
    /// The same deployment with each of the two settings.
    apps: [App; 2],
    random: RefCell<Rng>,
    exports: Vec<Export>,
}

impl FolderWorld {
    async fn new(seed: u64) -> Self {
        let variables = [("FOREBAY_MAX_WORKERS", "3"), ("AWS_LAMBDA_FUNCTION_NAME", "process")];
        let mut app = App::start_with(SETTINGS, &variables, Clock::simulated(START)).await;
        let mut random = Rng::with_seed(seed);
        let segment_rows = random.choice([2, 3, 7]).unwrap();
        app.change_functions(|function| function.with_segment_rows(segment_rows));
        let mut changed = app.clone();
        changed.change_settings(&format!("{SETTINGS}csv = {{ header_line = 1 }}"));
        app.faults.journal.start();
        let mut export =
            || (0..KEYS).map(|key| (key, random.u8(..4))).filter(|(_, value)| *value > 0).collect();
        let exports = Vec::from_iter((0..EXPORTS).map(|_| export()));
        Self { apps: [app, changed], random: random.into(), exports }
    }

    fn random_below(&self, below: u64) -> u64 {
        self.random.borrow_mut().u64(..below)
    }

    async fn sleep_randomly(&self) {
        let scale = [50, 1500, 20_000][self.random_below(3) as usize];
        sleep(Duration::from_millis(self.random_below(scale))).await;
    }

    async fn exporter(&self) {
        let app = &self.apps[0];
        for (number, export) in self.exports.iter().enumerate() {
            let rows =
                Vec::from_iter(export.iter().map(|(key, value)| format!("P{key},v{value}\n")));
            for (part, rows) in rows.chunks(5 + self.random_below(10) as usize).enumerate() {
                let text = format!("id,value\n{}", rows.concat()).into_bytes();
                let bytes = if self.random_below(2) == 0 { gzip(&text) } else { text };
                app.drop_file(&format!("d/default/{number}/part-{part}"), bytes).await;
                self.sleep_randomly().await;
            }
            app.drop_file(&format!("d/default/{number}/_SUCCESS"), "").await;
        }
    }

    async fn schedule(&self) {
        for _ in 0..8 {
            self.sleep_randomly().await;
            let app = &self.apps[self.random_below(2) as usize];
            let seconds = [4, 20, 60][self.random_below(3) as usize];
            let run = RunOptions::within(Duration::from_secs(seconds));
            Box::pin(app.with_workers(app.killable(app.processor.process(&run)))).await;
        }
    }

    async fn simulate(&self) {
        let app = &self.apps[0];
        let mut random = Rng::with_seed(self.random_below(u64::MAX));
        let mut random_faults = RandomFaults::new(random.fork(), false, Vec::new());
        // Most runs must live through some hundred calls to reach a later stage.
        let faulty_percent = random.choice([5, 20, 100]).unwrap();
        app.faults.set(move |call| {
            let is_in_inbox = call.keys.first().is_some_and(|key| key.starts_with("inbox/"));
            match random.u8(..100) {
                0..3 if is_in_inbox => Fault::KillAfter,
                3..6 if is_in_inbox => {
                    Fault::LandsLate(Duration::from_millis(random.u64(..20_000)))
                }
                6..16 if is_in_inbox => Fault::Slow(Duration::from_millis(random.u64(..6000))),
                _ if call.store == Store::Lambda || random.u8(..100) < faulty_percent => {
                    random_faults.fault_for(call)
                }
                _ => Fault::None,
            }
        });
        futures::join!(self.exporter(), join_all((0..3).map(|_| self.schedule())));
        app.faults.clear();
        for _ in 0..6 {
            sleep(QUIET_PERIOD).await;
            app.process().await;
            app.retry().await;
        }
    }

    async fn audit(&self) {
        let app = &self.apps[0];
        let expected = Vec::from_iter((0..EXPORTS).map(|number| format!("{number}/ completed")));
        assert_eq!(app.outcomes().await, expected);
        let totals =
            app.receipts().await.into_iter().map(|receipt| receipt.rows.unwrap().total as usize);
        assert!(totals.eq(self.exports.iter().map(Export::len)));
        let last = self.exports[EXPORTS - 1].iter();
        let last = last.map(|(key, value)| (format!("P{key}/x"), format!("v{value}")));
        let items = app.stores.items().await.into_iter();
        let items = items.map(|(key, item)| (key, item["value"].as_str().unwrap().to_owned()));
        assert_eq!(BTreeMap::from_iter(items), BTreeMap::from_iter(last));
        assert_eq!(app.stores.keys("inbox/").await, [""; 0]);
        app.assert_drained().await;
    }
}

fn paths_in(entries: &[Entry]) -> [bool; PATHS.len()] {
    let calls = |operation: &'static str, in_key: &'static str| {
        entries.iter().filter(move |it| {
            it.call.operation == operation && it.call.keys.iter().any(|key| key.contains(in_key))
        })
    };
    let is_killed = |it: &Entry| it.fault == Fault::KillAfter;
    let is_found = |it: &Entry| it.answer.as_ref().is_some_and(|answer| answer.status == 200);
    [
        calls("CopyObject", "parts/").any(is_killed),
        calls("DeleteObject", "/part-").any(is_killed),
        calls("GetObject", ".parts").any(is_found),
        calls("GetObject", ".inspection").any(is_found),
        entries.iter().any(|it| it.call.store == Store::Lambda),
    ]
}

fn check_seeds(default_count: u64) {
    let seeds = seeds::chosen(default_count);
    let reached = seeds::run_all(&seeds, async |seed| {
        let world = FolderWorld::new(seed).await;
        let journal = world.apps[0].faults.journal.clone();
        let _trace = trace::SavedOnDrop { seed, journal: journal.clone() };
        world.simulate().await;
        world.audit().await;
        paths_in(&journal.entries())
    });
    println!("seeds {seeds:?} ended with the last export's items. Seeds in which");
    seeds::count_paths(&PATHS, &reached, QUICK_SEEDS);
}

#[test]
fn each_folder_is_one_request_and_the_table_ends_as_the_last() {
    check_seeds(QUICK_SEEDS);
}

#[test]
#[ignore = "takes minutes; run it in the soak profile"]
fn each_folder_is_one_request_for_many_seeds() {
    check_seeds(SOAK_SEEDS);
}
