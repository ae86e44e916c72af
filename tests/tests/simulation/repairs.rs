//! A seeded simulation of repairs.
//!
//! While calls fail at random, either some requests have a mistyped version and are cancelled, or
//! the settings read the version from the wrong parameter. The documented repair must then produce
//! the table that the correct requests alone would produce, even if the repair's own calls fail.

use std::{cell::RefCell, time::Duration};

use fastrand::Rng;
use forebay_core::{Clock, RunOptions, RunReport};
use forebay_tests::{App, mirror::*};
use futures::future::join_all;
use tokio::time::sleep;

use crate::{deployment::START, random_faults::RandomFaults, seeds, trace, world::QUIET_PERIOD};

const QUICK_SEEDS: u64 = 16;
const SOAK_SEEDS: u64 = 200;
const KEYS: [&str; 5] = ["a", "b", "c", "d", "e"];
const MISTYPED: u32 = 9000;

/// The paths that at least one seed must reach.
const PATHS: [&str; 5] = [
    "a request was cancelled before its rows were written",
    "a request was cancelled after its rows were written",
    "a step of the repair failed or was killed",
    "a scope was reset",
    "the repair changed the table",
];

struct Sent {
    id: String,
    rev: u32,
    is_snapshot: bool,
    /// The rows in the notation of [`products`], with each key at most once.
    words: Vec<String>,
}

struct RepairsWorld {
    app: App,
    settings: String,
    has_wrong_settings: bool,
    has_snapshots: bool,
    random: RefCell<Rng>,
    sent: RefCell<Vec<Sent>>,
    failed_steps: RefCell<u32>,
}

fn long_run() -> RunOptions {
    RunOptions::within(Duration::from_secs(900))
}

fn is_done(report: &RunReport) -> bool {
    report.datasets.values().all(|dataset| !dataset.unfinished && dataset.problems.is_empty())
}

impl RepairsWorld {
    async fn new(seed: u64) -> Self {
        let has_wrong_settings = seed % 4 == 3;
        let has_snapshots = seed / 4 % 2 == 1;
        let snapshots = if has_snapshots {
            SNAPSHOTS.replace(" }", ", max_deleted = '100%' }")
        } else {
            String::new()
        };
        let settings =
            catalogue(WRITE_MODES[seed as usize / 8 % 2], &format!("{DELETES}{snapshots}"));
        let first = if has_wrong_settings {
            settings.replace("param = 'rev'", "param = 'other'")
        } else {
            settings.clone()
        };
        let app = App::start_with(&first, &[], Clock::simulated(START)).await;
        app.faults.journal.start();
        let random = Rng::with_seed(seed).into();
        Self {
            app,
            settings,
            has_wrong_settings,
            has_snapshots,
            random,
            sent: RefCell::default(),
            failed_steps: 0.into(),
        }
    }

    fn random_below(&self, below: u32) -> u32 {
        self.random.borrow_mut().u32(..below)
    }

    async fn sleep_randomly(&self) {
        let scale = [50, 3000, 20_000][self.random_below(3) as usize];
        sleep(Duration::from_millis(self.random_below(scale).into())).await;
    }

    fn start_faults(&self) {
        let mut random_faults =
            RandomFaults::new(self.random.borrow_mut().fork(), false, Vec::new());
        // Senders meet no faults, so that the model knows what was accepted.
        self.app.faults.set(move |call| match call.actor {
            forebay_tests::faults::Actor::Receive => forebay_tests::faults::Fault::None,
            _ => random_faults.fault_for(call),
        });
    }

    async fn finish_all_work(&self) {
        self.app.faults.clear();
        for _ in 0..3 {
            sleep(QUIET_PERIOD * 3).await;
            self.app.process().await;
            self.app.retry().await;
        }
    }

    async fn send(&self, rev: u32, is_snapshot: bool, words: Vec<String>) -> String {
        let route = format!(
            "d/requests?param.rev={rev}&param.other={}&snapshot={is_snapshot}",
            self.random_below(20)
        );
        let id = self.app.post(&route, &[], products(&words.join(" "))).await.accepted();
        self.sent.borrow_mut().push(Sent { id: id.clone(), rev, is_snapshot, words });
        id
    }

    /// Sends a request. If its version is mistyped, the request is cancelled soon afterwards.
    async fn request(&self, price: u32) {
        self.sleep_randomly().await;
        let is_mistake = !self.has_wrong_settings && self.random_below(3) == 0;
        let word = |key: &str| match self.random_below(4) {
            0 if key != "a" => None,
            1 if key != "a" => Some(format!("-{key}")),
            _ => Some(format!("{key}={price}")),
        };
        let rev = 1 + self.random_below(6) + if is_mistake { MISTYPED } else { 0 };
        let id = self
            .send(
                rev,
                self.has_snapshots && self.random_below(3) == 0,
                KEYS.into_iter().filter_map(word).collect(),
            )
            .await;
        if is_mistake {
            self.sleep_randomly().await;
            self.repeat_until_done(async || {
                self.app.operator.cancel(id.parse().unwrap(), &long_run()).await.is_ok()
            })
            .await;
        }
    }

    /// Repeats a command until it reports that it is done. The faults end after four failures.
    async fn repeat_until_done(&self, step: impl AsyncFn() -> bool) {
        for tries in 1.. {
            if Box::pin(self.app.killable(step())).await == Some(true) {
                return;
            }
            assert!(tries < 20, "a step does not get done");
            *self.failed_steps.borrow_mut() += 1;
            if tries == 4 {
                self.app.faults.clear();
            }
            // The manual asks for this wait, so that no call of the failed command is still under
            // way.
            sleep(Duration::from_secs(60)).await;
        }
    }

    async fn schedule(&self) {
        for _ in 0..5 {
            self.sleep_randomly().await;
            let run =
                RunOptions::within(Duration::from_secs([2, 20, 60][self.random_below(3) as usize]));
            match self.random_below(4) {
                0 => Box::pin(self.app.killable(self.app.retrier.retry(&run))).await,
                _ => Box::pin(self.app.killable(self.app.processor.process(&run))).await,
            };
        }
    }

    async fn reset(&self) {
        let (operator, dataset) = (&self.app.operator, &"d".parse().unwrap());
        if self.has_snapshots {
            return self
                .repeat_until_done(async || {
                    operator.reset_scope(dataset, &[], &long_run()).await.is_ok()
                })
                .await;
        }
        for key in KEYS {
            self.repeat_until_done(async || {
                operator.reset(dataset, &sku(key), &long_run()).await.is_ok()
            })
            .await;
        }
    }

    async fn replay(&self) {
        self.start_faults();
        // A wrong delete or snapshot has removed items. Without `recreate`, a replay would assume
        // that the table's owner removed them, and leave them out.
        let mut run = long_run();
        run.recreate = true;
        self.repeat_until_done(async || is_done(&self.app.operator.replay(&run).await)).await;
        join_all([self.schedule(), self.schedule()]).await;
        self.finish_all_work().await;
    }

    /// Returns the prices that the correct requests alone produce.
    fn model(&self) -> String {
        let sent = self.sent.borrow();
        let last_word = |key: &&str| {
            let says = sent.iter().filter(|it| it.rev < MISTYPED).filter_map(|request| {
                let word =
                    request.words.iter().find(|word| word.trim_start_matches('-').starts_with(key));
                (word.is_some() || request.is_snapshot)
                    .then_some(((request.rev, &request.id), word))
            });
            says.max()?.1.filter(|word| !word.starts_with('-')).cloned()
        };
        Vec::from_iter(KEYS.iter().filter_map(last_word)).join(" ")
    }

    async fn simulate(mut self) -> [bool; PATHS.len()] {
        // Every key gets a correct row first. If only a mistyped request had written a key, the
        // replay would have no row to replace its item with.
        self.send(1, false, KEYS.map(|key| format!("{key}=0")).into()).await;
        self.start_faults();
        futures::join!(
            join_all((1..=7).map(|price| self.request(price))),
            join_all([self.schedule(), self.schedule()])
        );
        self.finish_all_work().await;
        let before = self.app.prices().await;
        let receipts = self.app.receipts().await;
        let cancelled =
            Vec::from_iter(receipts.iter().filter(|it| it.cancelled).map(|it| it.rows.unwrap()));
        assert_eq!(
            cancelled.len(),
            self.sent.borrow().iter().filter(|it| it.rev > MISTYPED).count()
        );
        assert!(cancelled.iter().all(|rows| rows.waiting + rows.retrying == 0));

        self.app.change_settings(&self.settings);
        if !self.has_wrong_settings {
            self.start_faults();
            self.reset().await;
        }
        for replay in ["the first", "the second"] {
            self.replay().await;
            assert_eq!(self.app.prices().await, self.model(), "after {replay} replay");
        }
        [
            cancelled.iter().any(|rows| rows.rejected > 0),
            cancelled.iter().any(|rows| rows.written > 0),
            self.failed_steps.take() > 0,
            self.has_snapshots && !self.has_wrong_settings,
            before != self.model(),
        ]
    }
}

fn check_seeds(default_count: u64) {
    let seeds = seeds::chosen(default_count);
    let reached = seeds::run_all(&seeds, async |seed| {
        let world = RepairsWorld::new(seed).await;
        let _trace = trace::SavedOnDrop { seed, journal: world.app.faults.journal.clone() };
        world.simulate().await
    });
    println!("seeds {seeds:?} were repaired by one replay. Seeds in which");
    for (index, path) in PATHS.iter().enumerate() {
        let count = reached.iter().filter(|paths| paths[index]).count();
        println!("{count:6} {path}");
        assert!(count > 0 || (reached.len() as u64) < QUICK_SEEDS, "no seed reached this path");
    }
}

#[test]
fn one_replay_repairs_what_a_wrong_version_did() {
    check_seeds(QUICK_SEEDS);
}

#[test]
#[ignore = "takes a minute; run it in the soak profile"]
fn one_replay_repairs_a_wrong_version_for_many_seeds() {
    check_seeds(SOAK_SEEDS);
}
