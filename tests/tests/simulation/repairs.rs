//! The same kind of simulation for repairs. In a storm, either some requests have a mistyped version
//! and are cancelled, or the settings read the wrong one. The documented repair must then give what
//! the right requests alone give, however its own calls fare.

use std::{cell::RefCell, time::Duration};

use fastrand::Rng;
use forebay_core::{Clock, RunOptions, RunReport};
use forebay_tests::{App, mirror::*};
use futures::future::join_all;
use tokio::time::sleep;

use crate::{deployment::START, seeds, trace, weather::Weather, world::LULL};

const QUICK_SEEDS: u64 = 16;
const SOAK_SEEDS: u64 = 200;
const KEYS: [&str; 5] = ["a", "b", "c", "d", "e"];
const MISTYPED: u32 = 9000;

/// What some seed must show.
const PATHS: [&str; 5] = [
    "a request was cancelled before its rows were written",
    "a request was cancelled after",
    "a step of the repair failed or was killed",
    "a scope was reset",
    "the repair changed the table",
];

struct Sent {
    id: String,
    rev: u32,
    is_snapshot: bool,
    /// In the words of [`products`], each key once.
    words: Vec<String>,
}

struct World {
    app: App,
    settings: String,
    has_wrong_settings: bool,
    has_snapshots: bool,
    random: RefCell<Rng>,
    sent: RefCell<Vec<Sent>>,
    failed_steps: RefCell<u32>,
}

fn unhurried() -> RunOptions {
    RunOptions::within(Duration::from_secs(900))
}

fn is_done(report: &RunReport) -> bool {
    report.datasets.values().all(|dataset| !dataset.unfinished && dataset.problems.is_empty())
}

impl World {
    async fn new(seed: u64) -> Self {
        let (has_wrong_settings, has_snapshots) = (seed % 4 == 3, seed / 4 % 2 == 1);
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

    fn draw(&self, below: u32) -> u32 {
        self.random.borrow_mut().u32(..below)
    }

    async fn dawdle(&self) {
        let scale = [50, 3000, 20_000][self.draw(3) as usize];
        sleep(Duration::from_millis(self.draw(scale).into())).await;
    }

    fn storm(&self) {
        let mut weather = Weather::new(self.random.borrow_mut().fork(), false, Vec::new());
        // Senders are spared, so that the model knows what was accepted.
        self.app.faults.set(move |call| match call.actor {
            forebay_tests::faults::Actor::Receive => forebay_tests::faults::Fault::None,
            _ => weather.fault_for(call),
        });
    }

    async fn calm(&self) {
        self.app.faults.clear();
        for _ in 0..3 {
            sleep(LULL * 3).await;
            self.app.process().await;
            self.app.retry().await;
        }
    }

    async fn send(&self, rev: u32, is_snapshot: bool, words: Vec<String>) -> String {
        let route = format!(
            "d/requests?param.rev={rev}&param.other={}&snapshot={is_snapshot}",
            self.draw(20)
        );
        let id = self.app.post(&route, &[], products(&words.join(" "))).await.accepted();
        self.sent.borrow_mut().push(Sent { id: id.clone(), rev, is_snapshot, words });
        id
    }

    /// Sends a request, and if it is a mistake, soon cancels it.
    async fn request(&self, price: u32) {
        self.dawdle().await;
        let is_mistake = !self.has_wrong_settings && self.draw(3) == 0;
        let word = |key: &str| match self.draw(4) {
            0 if key != "a" => None,
            1 if key != "a" => Some(format!("-{key}")),
            _ => Some(format!("{key}={price}")),
        };
        let rev = 1 + self.draw(6) + if is_mistake { MISTYPED } else { 0 };
        let id = self
            .send(
                rev,
                self.has_snapshots && self.draw(3) == 0,
                KEYS.into_iter().filter_map(word).collect(),
            )
            .await;
        if is_mistake {
            self.dawdle().await;
            self.insist(async || {
                self.app.operator.cancel(id.parse().unwrap(), &unhurried()).await.is_ok()
            })
            .await;
        }
    }

    /// Repeats a command until it says that it is done. No storm lasts.
    async fn insist(&self, step: impl AsyncFn() -> bool) {
        for tries in 1.. {
            if Box::pin(self.app.killable(step())).await == Some(true) {
                return;
            }
            assert!(tries < 20, "a step does not get done");
            *self.failed_steps.borrow_mut() += 1;
            if tries == 4 {
                self.app.faults.clear();
            }
            // As the docs ask, so that none of its calls is still under way.
            sleep(Duration::from_secs(60)).await;
        }
    }

    async fn schedule(&self) {
        for _ in 0..5 {
            self.dawdle().await;
            let run = RunOptions::within(Duration::from_secs([2, 20, 60][self.draw(3) as usize]));
            match self.draw(4) {
                0 => Box::pin(self.app.killable(self.app.retrier.retry(&run))).await,
                _ => Box::pin(self.app.killable(self.app.processor.process(&run))).await,
            };
        }
    }

    async fn reset(&self) {
        let (operator, dataset) = (&self.app.operator, &"d".parse().unwrap());
        if self.has_snapshots {
            return self
                .insist(async || operator.reset_scope(dataset, &[], &unhurried()).await.is_ok())
                .await;
        }
        for key in KEYS {
            self.insist(async || operator.reset(dataset, &sku(key), &unhurried()).await.is_ok())
                .await;
        }
    }

    async fn replay(&self) {
        self.storm();
        // A wrong delete or snapshot has removed items, which a replay takes for the owner's doing.
        let mut run = unhurried();
        run.recreate = true;
        self.insist(async || is_done(&self.app.operator.replay(&run).await)).await;
        join_all([self.schedule(), self.schedule()]).await;
        self.calm().await;
    }

    /// What the right requests give.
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

    async fn live(mut self) -> [bool; PATHS.len()] {
        // A key that only a mistake has written would have no right row to replace it.
        self.send(1, false, KEYS.map(|key| format!("{key}=0")).into()).await;
        self.storm();
        futures::join!(
            join_all((1..=7).map(|price| self.request(price))),
            join_all([self.schedule(), self.schedule()])
        );
        self.calm().await;
        let (before, receipts) = (self.app.prices().await, self.app.receipts().await);
        let cancelled =
            Vec::from_iter(receipts.iter().filter(|it| it.cancelled).map(|it| it.rows.unwrap()));
        assert_eq!(
            cancelled.len(),
            self.sent.borrow().iter().filter(|it| it.rev > MISTYPED).count()
        );
        assert!(cancelled.iter().all(|rows| rows.waiting + rows.retrying == 0));

        self.app.change_settings(&self.settings);
        if !self.has_wrong_settings {
            self.storm();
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
        let world = World::new(seed).await;
        let _trace = trace::SavedOnDrop { seed, journal: world.app.faults.journal.clone() };
        world.live().await
    });
    println!("seeds {seeds:?} were mended by one replay. Seeds in which");
    for (index, path) in PATHS.iter().enumerate() {
        let count = reached.iter().filter(|paths| paths[index]).count();
        println!("{count:6} {path}");
        assert!(count > 0 || (reached.len() as u64) < QUICK_SEEDS, "no seed reached this path");
    }
}

#[test]
fn one_replay_mends_what_a_wrong_version_did() {
    check_seeds(QUICK_SEEDS);
}

#[test]
#[ignore = "takes a minute; run it in the soak profile"]
fn one_replay_mends_for_many_seeds() {
    check_seeds(SOAK_SEEDS);
}
