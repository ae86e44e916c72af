//! A fault phase, in which senders, schedules and operators act at once while calls fail at random.

use std::{cell::RefCell, collections::BTreeSet, time::Duration};

use fastrand::Rng;
use forebay_core::{Clock, Repair, RepairEffect, RepairKind, RunOptions, Selection, Status};
use forebay_tests::{
    App,
    faults::{Actor, Fault},
    mirror::*,
};
use futures::{FutureExt, future::join_all};
use tokio::time::sleep;

use super::model::{HIGH_PRICE, KEYS, Sent};
use crate::{deployment::START, random_faults::RandomFaults};

/// The paths that at least one seed must reach.
pub const PATHS: [&str; 9] = [
    "an undo restored an item",
    "an undo deleted an item",
    "an undo replayed an overtaken snapshot",
    "an undo left an uncertain item",
    "a repair failed or was killed",
    "rows were discarded",
    "a cancellation was lifted",
    "a held snapshot was let through",
    "a held snapshot was discarded",
];

pub struct SequenceWorld {
    pub app: App,
    /// The later settings, which accept high prices.
    pub settings: String,
    pub accepts_high_prices: bool,
    has_snapshots: bool,
    is_versioned: bool,
    random: RefCell<Rng>,
    pub sent: RefCell<Vec<Sent>>,
    pub reached: RefCell<BTreeSet<&'static str>>,
}

impl SequenceWorld {
    pub async fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let has_snapshots = seed % 2 == 1;
        let is_versioned = !seed.is_multiple_of(3);
        let snapshots = if has_snapshots { UNGUARDED_SNAPSHOTS } else { "" };
        let mut settings =
            catalogue(WRITE_MODES[random.usize(..2)], &format!("{DELETES}{snapshots}"));
        if !is_versioned {
            settings = settings.replace("version = 'rev'", "");
        }
        let strict = settings
            .replace("required = true", &format!("required = true, max = {}", HIGH_PRICE - 1));
        let app = App::start_with(&strict, &[], Clock::simulated(START)).await;
        app.faults.journal.start();
        Self {
            app,
            settings,
            accepts_high_prices: false,
            has_snapshots,
            is_versioned,
            random: random.into(),
            sent: RefCell::default(),
            reached: RefCell::default(),
        }
    }

    pub fn random_below(&self, below: usize) -> usize {
        self.random.borrow_mut().usize(..below)
    }

    pub fn reach(&self, path: &'static str) {
        assert!(PATHS.contains(&path));
        self.reached.borrow_mut().insert(path);
    }

    async fn sleep_randomly(&self) {
        let scale = [50, 3000, 40_000][self.random_below(3)];
        sleep(Duration::from_millis(self.random_below(scale) as u64)).await;
    }

    pub fn start_faults(&self) {
        let mut random_faults =
            RandomFaults::new(self.random.borrow_mut().fork(), false, Vec::new());
        // An undo makes a hundred calls, and would hardly ever get far if as many of them failed as
        // of a run's. Senders meet no faults, so that the model knows what was accepted.
        let mut random = self.random.borrow_mut().fork();
        self.app.faults.set(move |call| match call.actor {
            Actor::Receive => Fault::None,
            Actor::Operator if random.u8(..8) > 0 => Fault::None,
            _ => random_faults.fault_for(call),
        });
    }

    pub async fn run_fault_phase(&self) {
        self.start_faults();
        let sender = || async {
            for _ in 0..2 {
                self.sleep_randomly().await;
                self.send().await;
            }
        };
        let operator = || async {
            for _ in 0..3 {
                self.sleep_randomly().await;
                self.operate().await;
            }
        };
        let actors = [
            sender().boxed_local(),
            sender().boxed_local(),
            self.schedule().boxed_local(),
            self.schedule().boxed_local(),
            operator().boxed_local(),
            operator().boxed_local(),
        ];
        join_all(actors).await;
        self.app.faults.clear();
    }

    pub async fn schedule(&self) {
        for _ in 0..4 {
            self.sleep_randomly().await;
            let run = RunOptions::within(Duration::from_secs([2, 20, 60][self.random_below(3)]));
            match self.random_below(4) {
                0 => Box::pin(self.app.killable(self.app.retrier.retry(&run))).await,
                _ => Box::pin(self.app.killable(self.app.processor.process(&run))).await,
            };
        }
    }

    /// Sends a random request. There are few prices and versions, so that rows are often equal, and
    /// versions often tie or decrease.
    pub async fn send(&self) {
        let is_snapshot = self.has_snapshots && self.random_below(5) < 2;
        let mut rows = Vec::new();
        for key in KEYS {
            let price = self.random_below(3) as u32;
            match self.random_below(8) {
                0 | 1 => {}
                2 => rows.push((key, None)),
                3 if !is_snapshot => rows.push((key, Some(HIGH_PRICE + price))),
                _ => rows.push((key, Some(price))),
            }
        }
        // Only an empty snapshot is ever held.
        if is_snapshot && self.random_below(6) == 0 {
            rows.clear();
        }
        let newest = self.sent.borrow().len() as u32 / 2;
        let version = match self.random_below(6) {
            _ if !self.is_versioned => 0,
            0 => 9000,
            _ => newest + self.random_below(3) as u32,
        };
        let mut request = Sent {
            id: String::new(),
            version,
            is_snapshot,
            rows,
            is_cancelled: false,
            is_undone: false,
            has_discarded_rows: false,
            is_discarded: false,
        };
        let route = format!("d/requests?param.rev={version}&snapshot={is_snapshot}");
        request.id = self.app.post(&route, &[], products(&request.words())).await.accepted();
        self.sent.borrow_mut().push(request);
    }

    /// Changes what the model knows of a random request, and returns its id.
    pub fn choose(&self, decide: impl FnOnce(&mut Sent)) -> String {
        let mut sent = self.sent.borrow_mut();
        let index = self.random_below(sent.len());
        decide(&mut sent[index]);
        sent[index].id.clone()
    }

    /// Tries one repair once. The model records the operator's intention, and `settle` repeats the
    /// repair if this attempt has not carried that out.
    async fn operate(&self) {
        let everything = |kind| Repair::new(kind, Selection::default());
        let repair = match self.random_below(10) {
            0..3 => repair_of(RepairKind::Undo, &self.choose(|request| request.is_undone = true)),
            3 => repair_of(RepairKind::Cancel, &self.choose(|request| request.is_cancelled = true)),
            4 => everything(RepairKind::Redrive),
            5 => everything(RepairKind::Replay),
            6 => repair_of(
                [RepairKind::Redrive, RepairKind::Replay][self.random_below(2)].clone(),
                &self.choose(|_| {}),
            ),
            7 => everything([RepairKind::Pause, RepairKind::Resume][self.random_below(2)].clone()),
            _ => match self.discard().await {
                Some(repair) => repair,
                None => return,
            },
        };
        self.attempt(repair).await;
    }

    /// Returns a discard of a random request's rejected rows, if the request has been read.
    async fn discard(&self) -> Option<Repair> {
        let id = self.choose(|_| {});
        let receipt = self
            .app
            .killable(self.app.operator.queries().find(id.parse().unwrap()))
            .await?
            .ok()??;
        let mut sent = self.sent.borrow_mut();
        let request = sent.iter_mut().find(|request| request.id == id)?;
        if self.accepts_high_prices
            || !request.has_high_prices()
            || receipt.status == Status::Pending
        {
            return None;
        }
        request.has_discarded_rows = true;
        Some(discard_of_high_prices(&id))
    }

    /// Runs a repair, half of the time after a preview. Returns `None` if it fails or is killed.
    pub async fn attempt(&self, mut repair: Repair) -> Option<RepairEffect> {
        let operator = &self.app.operator;
        repair.options.time = Duration::from_secs(120);
        let running = async {
            if self.random_below(2) == 0 {
                repair = repair.preview(operator).await.ok()?.repair;
                self.sleep_randomly().await;
            }
            repair.run(operator).await.ok()
        };
        let effect = Box::pin(self.app.killable(running)).await.flatten();
        match &effect {
            None => self.reach("a repair failed or was killed"),
            Some(RepairEffect::Undone(undo)) => self.note_undo(undo),
            Some(_) => {}
        }
        effect
    }

    pub fn note_undo(&self, undo: &forebay_core::Undo) {
        for (has_happened, path) in [
            (undo.restored > 0, "an undo restored an item"),
            (undo.deleted > 0, "an undo deleted an item"),
            (!undo.replayed_snapshots.is_empty(), "an undo replayed an overtaken snapshot"),
        ] {
            if has_happened {
                self.reach(path);
            }
        }
    }
}

pub fn discard_of_high_prices(id: &str) -> Repair {
    let mut repair = repair_of(RepairKind::Discard, id);
    repair.options.selection.code = Some("rule_broken".into());
    repair
}
