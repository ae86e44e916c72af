//! A seeded simulation of the inbox. Files are overwritten under a few names, while runs with two
//! different settings overlap and are killed.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fastrand::Rng;
use forebay_core::{Clock, RunOptions};
use forebay_tests::{App, DATASET, faults::Fault, journal::Entry};
use futures::future::join_all;
use tokio::time::sleep;

use crate::{deployment::START, random_faults::RandomFaults, seeds, trace, world::QUIET_PERIOD};

const QUICK_SEEDS: u64 = 40;
const SOAK_SEEDS: u64 = 500;
const NAMES: [&str; 3] = ["a.csv", "b c/é.csv", "d.csv"];

/// The paths that the calls of at least one seed must show.
const PATHS: [&str; 6] = [
    "a file was overwritten before its copy",
    "a file was overwritten before its delete",
    "a run was killed between a file's copy and its delete",
    "a file was copied again after its request had finished",
    "a file was copied under both settings",
    "a delete landed late",
];

struct InboxWorld {
    /// The same deployment with each of the two settings.
    apps: [App; 2],
    random: RefCell<Rng>,
    /// The number of the last file that was put under each name.
    last: RefCell<BTreeMap<&'static str, u32>>,
    /// The number of files that have been put.
    files: RefCell<u32>,
}

/// Returns a file with two rows. One is keyed by the file's name, and the last file under that name
/// must win it. The other has a key that no other file has. Every fifth file is unreadable.
fn body(name: &str, file: u32) -> String {
    let end = if file % 5 == 4 { "\"" } else { "" };
    format!("id,ts,file\n{name},1,{file}\nfile{file},1,{file}\n{end}")
}

fn file_of(body: Vec<u8>) -> u32 {
    String::from_utf8(body)
        .unwrap()
        .lines()
        .nth(1)
        .unwrap()
        .rsplit(',')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

impl InboxWorld {
    async fn new(seed: u64) -> Self {
        let settings = format!("{DATASET}inbox = true\n");
        let app = App::start_with(&settings, &[], Clock::simulated(START)).await;
        let mut changed = app.clone();
        changed.change_settings(&format!("{settings}csv = {{ header_line = 1 }}"));
        app.faults.journal.start();
        Self {
            apps: [app, changed],
            random: Rng::with_seed(seed).into(),
            last: RefCell::default(),
            files: 0.into(),
        }
    }

    fn random_below(&self, below: u64) -> u64 {
        self.random.borrow_mut().u64(..below)
    }

    async fn sleep_randomly(&self) {
        let scale = [50, 1500, 6000][self.random_below(3) as usize];
        sleep(Duration::from_millis(self.random_below(scale))).await;
    }

    async fn partner(&self, name: &'static str) {
        for _ in 0..2 + self.random_below(5) {
            let file = self.files.replace_with(|files| *files + 1);
            self.last.borrow_mut().insert(name, file);
            self.apps[0].drop_file(&format!("d/default/{name}"), body(name, file)).await;
            self.sleep_randomly().await;
        }
    }

    async fn schedule(&self) {
        for _ in 0..6 {
            self.sleep_randomly().await;
            let app = &self.apps[self.random_below(2) as usize];
            let run =
                RunOptions::within(Duration::from_secs([2, 20, 60][self.random_below(3) as usize]));
            Box::pin(app.killable(app.processor.process(&run))).await;
        }
    }

    async fn simulate(&self) {
        let app = &self.apps[0];
        let mut random_faults =
            RandomFaults::new(Rng::with_seed(self.random_below(u64::MAX)), false, Vec::new());
        let mut random = Rng::with_seed(self.random_below(u64::MAX));
        app.faults.set(move |call| {
            match (call.keys.first().is_some_and(|key| key.starts_with("inbox/")), random.u8(..20))
            {
                (true, 0..8) => Fault::Slow(Duration::from_millis(random.u64(..6000))),
                (true, 8) => Fault::KillAfter,
                (true, 9..12) => Fault::LandsLate(Duration::from_millis(random.u64(..20_000))),
                _ => random_faults.fault_for(call),
            }
        });
        futures::join!(
            join_all(NAMES.map(|name| self.partner(name))),
            join_all((0..3).map(|_| self.schedule()))
        );
        app.faults.clear();
        for _ in 0..2 {
            sleep(QUIET_PERIOD).await;
            app.process().await;
            app.retry().await;
        }
    }

    async fn audit(&self) {
        let app = &self.apps[0];
        assert_eq!(app.stores.keys("inbox/").await, [""; 0]);
        app.assert_drained().await;
        let mut requests = BTreeMap::new();
        let items = app.stores.items().await;
        let archived = app.stores.archived().await;
        let rejected = app.stores.keys("rejected/").await;
        for receipt in app.receipts().await {
            let id = receipt.request_id.to_string();
            let name = receipt.source.unwrap();
            let stored = match rejected.iter().find(|key| key.contains(&id)) {
                Some(key) => app.stores.object(key).await,
                None => archived.get(&id).expect("its file is kept").clone(),
            };
            let file = file_of(stored.clone());
            assert_eq!(stored, body(&name, file).into_bytes());
            assert_eq!(
                receipt.status.to_string(),
                if file % 5 == 4 { "failed" } else { "completed" }
            );
            assert_eq!(requests.insert(file, name), None, "file {file} became two requests");
        }
        let readable = || requests.iter().filter(|(file, _)| *file % 5 != 4);
        let written = items
            .keys()
            .filter_map(|key| key.strip_prefix("file")?.strip_suffix("/1")?.parse().ok());
        assert_eq!(
            BTreeSet::<u32>::from_iter(written),
            readable().map(|(file, _)| *file).collect()
        );
        for (name, last) in self.last.take() {
            assert!(requests.contains_key(&last), "the last file under {name} is lost");
            let newest = readable()
                .filter(|(_, of)| *of == name)
                .map(|(file, _)| file.to_string())
                .next_back();
            assert_eq!(
                items.get(&format!("{name}/1")).map(|item| item["file"].as_str().unwrap().into()),
                newest,
                "{name}"
            );
        }
    }
}

fn paths_in(entries: &[Entry]) -> [bool; PATHS.len()] {
    let answered = |operation: &'static str, status| {
        let on_inbox = entries
            .iter()
            .filter(|it| it.call.keys.first().is_some_and(|key| key.starts_with("inbox/")));
        on_inbox.filter(move |it| {
            it.call.operation == operation
                && it.answer.as_ref().is_some_and(|answer| answer.status == status)
        })
    };
    let copies = || answered("CopyObject", 200);
    let request = |copy: &Entry| copy.call.keys[1].split('.').next().unwrap().to_owned();
    let was_finished = |copy: &Entry| {
        let earlier = entries
            .iter()
            .filter(|it| it.answer.as_ref().is_some_and(|answer| answer.at < copy.at));
        earlier
            .filter(|it| it.call.operation == "DeleteObjects")
            .any(|it| it.call.keys.contains(&copy.call.keys[1]))
    };
    [
        answered("CopyObject", 412).count() > 0,
        answered("DeleteObject", 412).count() > 0,
        copies().any(|copy| copy.fault == Fault::KillAfter),
        copies().any(was_finished),
        copies().any(|a| {
            copies().any(|b| request(a) == request(b) && a.call.keys[1] != b.call.keys[1])
        }),
        answered("DeleteObject", 204)
            .chain(answered("DeleteObject", 412))
            .any(|delete| matches!(delete.fault, Fault::LandsLate(_))),
    ]
}

fn check_seeds(default_count: u64) {
    let seeds = seeds::chosen(default_count);
    let reached = seeds::run_all(&seeds, async |seed| {
        let world = InboxWorld::new(seed).await;
        let journal = world.apps[0].faults.journal.clone();
        let _trace = trace::SavedOnDrop { seed, journal: journal.clone() };
        world.simulate().await;
        world.audit().await;
        paths_in(&journal.entries())
    });
    println!("seeds {seeds:?} made one request of each file that was taken. Seeds in which");
    seeds::count_paths(&PATHS, &reached, QUICK_SEEDS);
}

#[test]
fn each_file_is_one_request_and_the_last_is_never_lost() {
    check_seeds(QUICK_SEEDS);
}

#[test]
#[ignore = "takes a minute; run it in the soak profile"]
fn each_file_is_one_request_for_many_seeds() {
    check_seeds(SOAK_SEEDS);
}
