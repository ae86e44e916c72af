//! Runs one seed: phases of requests, runs and faults, each followed by a comparison with the model.
//!
//! Rechecks would hide a mistake in the other steps, so in half of the seeds no call lands late, no two
//! runs share a request, and the table is also compared before any recheck has run.

use std::{cell::RefCell, marker::PhantomData, time::Duration};

use fastrand::Rng;
use forebay_core::{Clock, RepairKind, RunOptions, Selection, Status};
use forebay_tests::{
    App,
    faults::{Call, Fault, Store},
    journal::Entry,
    mirror::{as_undo, repair_of},
};
use futures::future::join_all;
use tokio::time::sleep;

use crate::{
    deployment::START,
    random_faults::RandomFaults,
    runs::{ample_run, run_for},
};

/// What is sent in a simulation, and the model of the table that it should give.
pub trait Feed {
    /// These say that a write which depends on a read took effect, that one failed its condition, and that an
    /// inner write landed late.
    const PATHS: [&str; 3];

    fn settings(random: &mut Rng, more: &str) -> String;
    /// Stores what belongs to the table's owner.
    async fn prepare(app: &App);
    /// Returns a request's rows, each as `KEY:CONTENT`, or as `-KEY` for a delete.
    fn random_rows(random: &mut Rng) -> String;
    async fn send(app: &App, version: u32, words: &str) -> String;
    /// Returns whether a kill after this call would leave a row's steps unfinished.
    fn is_an_inner_write(call: &Call) -> bool;
    fn depends_on_a_read(call: &Call) -> bool;
    /// Returns the table as words, and asserts that the owner's data is still there.
    async fn stored(app: &App) -> String;
    fn compare(stored: &str, sent: &[Sent], has_rechecked: bool);
    /// Removes what an undone request has written to a key that the undo lists as uncertain.
    async fn repair_by_hand(app: &App, key: &serde_json::Value, sent: &[Sent]);
}

#[derive(Debug, Clone)]
pub struct Sent {
    id: String,
    /// No two requests have one version, so a value shows which request has written it.
    pub version: u32,
    words: String,
    pub is_undone: bool,
}

/// Returns the version and the content of each row of a key that counts, from the lowest to the highest.
pub fn rows_in_order<'a>(sent: &'a [Sent], key: &str) -> Vec<(u32, Option<&'a str>)> {
    let mut rows = Vec::new();
    for request in sent.iter().filter(|request| !request.is_undone) {
        for word in request.words.split_whitespace() {
            let (own, content) = word
                .split_once(':')
                .map_or((&word[1..], None), |(own, content)| (own, Some(content)));
            rows.extend((own == key).then_some((request.version, content)));
        }
    }
    rows.sort_by_key(|(version, _)| *version);
    rows
}

/// This outlasts every lease, every late call and every recheck.
const QUIET_TIME: Duration = Duration::from_secs(600);
const MAX_STALL_MILLIS: u64 = 80_000;

pub struct OrderingWorld<F> {
    feed: PhantomData<F>,
    pub app: App,
    needs_no_rechecks: bool,
    has_repairs: bool,
    random: RefCell<Rng>,
    sent: RefCell<Vec<Sent>>,
}

fn is_a_recheck(call: &Call) -> bool {
    call.operation == "GetObject" && call.keys[0].contains(".looks-")
}

impl<F: Feed> OrderingWorld<F> {
    pub const PATHS: [&str; 7] = [
        F::PATHS[0],
        F::PATHS[1],
        F::PATHS[2],
        "a run was killed",
        "a reply was lost",
        "a recheck has changed the table",
        "a request was undone",
    ];
    pub async fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let cap = if seed % 7 == 3 { "max_writes_per_second = 2" } else { "" };
        let settings = F::settings(&mut random, &format!("max_retry_runs = 2\n{cap}"));
        let app = App::start_with(&settings, &[], Clock::simulated(START)).await;
        app.faults.journal.start();
        F::prepare(&app).await;
        Self {
            feed: PhantomData,
            app,
            needs_no_rechecks: seed.is_multiple_of(2),
            has_repairs: seed % 4 == 1,
            random: random.into(),
            sent: RefCell::default(),
        }
    }

    /// Runs the seed, and returns whether it has reached each of [`Self::PATHS`].
    pub async fn simulate(&self) -> [bool; 7] {
        let mut has_rechecked = false;
        for phase in 0..3 {
            Box::pin(self.run_fault_phase(phase)).await;
            self.app
                .faults
                .set(|call| if is_a_recheck(call) { Fault::Denied } else { Fault::None });
            Box::pin(self.finish_all_rows()).await;
            self.app.faults.clear();
            if self.needs_no_rechecks {
                self.compare(false).await;
            }

            let before = F::stored(&self.app).await;
            sleep(QUIET_TIME).await;
            self.app.process().await;
            has_rechecked |= F::stored(&self.app).await != before;
            Box::pin(self.finish_undos()).await;
            self.compare(true).await;
        }

        sleep(QUIET_TIME).await;
        self.app.process().await;
        self.app.retry().await;
        self.compare(true).await;
        self.app.assert_drained().await;

        let entries = self.app.faults.journal.entries();
        let has = |test: &dyn Fn(&Entry) -> bool| entries.iter().any(test);
        let status = |entry: &Entry| entry.answer.as_ref().map(|answer| answer.status);
        [
            has(&|entry| F::depends_on_a_read(&entry.call) && status(entry) == Some(200)),
            has(&|entry| F::depends_on_a_read(&entry.call) && status(entry) == Some(400)),
            has(&|entry| {
                matches!(entry.fault, Fault::LandsLate(_))
                    && F::is_an_inner_write(&entry.call)
                    && status(entry) == Some(200)
            }),
            has(&|entry| matches!(entry.fault, Fault::KillBefore | Fault::KillAfter)),
            has(&|entry| entry.fault == Fault::LostReply),
            has_rechecked,
            self.sent.borrow().iter().any(|request| request.is_undone),
        ]
    }

    fn random_below(&self, below: u64) -> u64 {
        self.random.borrow_mut().u64(..below)
    }

    async fn sleep_randomly(&self) {
        let scale = [10, 2000, 6000, 40_000][self.random_below(4) as usize];
        sleep(Duration::from_millis(self.random_below(scale))).await;
    }

    fn start_faults(&self) {
        let mut random = self.random.borrow_mut().fork();
        let mut faults = RandomFaults::new(random.fork(), false, Vec::new());
        let may_land_late = !self.needs_no_rechecks;
        let stalls = if may_land_late { random.choice([0, 15, 40]).unwrap() } else { 0 };
        let kills = random.choice([0, 10, 30]).unwrap();
        let is_calm = random.bool();
        self.app.faults.set(move |call| {
            let key = call.json["Key"]["pk"]["S"].as_str().unwrap_or_default();
            let is_of_a_step = call.store == Store::DataTable
                || call.keys.iter().any(|key| key.contains(".looks-"));
            match random.u8(..100) {
                _ if call.actor == forebay_tests::faults::Actor::Receive => Fault::None,
                // Leases only save work, so without them the runs overlap freely.
                _ if key.starts_with("lease#process") => Fault::Reply(200, "{}".into()),
                _ if is_a_recheck(call) && !may_land_late => Fault::Denied,
                roll if roll < stalls && !call.rows.is_empty() => {
                    Fault::LandsLate(Duration::from_millis(random.u64(..MAX_STALL_MILLIS)))
                }
                roll if roll >= 100 - kills && F::is_an_inner_write(call) => Fault::KillAfter,
                _ if is_of_a_step && random.u8(..3) == 0 => {
                    Fault::Slow(Duration::from_millis(random.u64(..3000)))
                }
                _ if is_calm => Fault::None,
                _ => match faults.fault_for(call) {
                    Fault::LandsLate(_) if !may_land_late => Fault::LostReply,
                    fault => fault,
                },
            }
        });
    }

    async fn run_fault_phase(&self, phase: u32) {
        self.start_faults();
        let app = &self.app;
        let sender = async |_| {
            for _ in 0..2 {
                self.sleep_randomly().await;
                let run = run_for(&self.send(phase).await);
                // Each run selects one request by its id, so that requests overtake each other.
                let copies = if self.needs_no_rechecks { 1 } else { 1 + self.random_below(2) };
                join_all((0..copies).map(|_| Box::pin(app.killable(app.processor.process(&run)))))
                    .await;
            }
        };
        let others = async {
            for _ in 0..if self.needs_no_rechecks { 0 } else { 3 } {
                self.sleep_randomly().await;
                Box::pin(self.operate()).await;
            }
        };
        futures::join!(join_all((0..3).map(sender)), others);
    }

    async fn send(&self, phase: u32) -> String {
        let words = F::random_rows(&mut self.random.borrow_mut());
        let version =
            (phase * 4 + self.random_below(6) as u32) * 100 + self.sent.borrow().len() as u32;
        let request = Sent { id: String::new(), version, words: words.clone(), is_undone: false };
        let position = self.sent.borrow().len();
        self.sent.borrow_mut().push(request);
        let id = F::send(&self.app, version, &words).await;
        self.sent.borrow_mut()[position].id.clone_from(&id);
        id
    }

    async fn operate(&self) {
        let app = &self.app;
        let chosen = {
            let sent = self.sent.borrow();
            let position = self.random_below(sent.len() as u64 + 1) as usize;
            sent.get(position)
                .filter(|request| !request.id.is_empty())
                .map(|request| (position, request.id.clone()))
        };
        match (self.random_below(4), chosen) {
            (0, _) => drop(Box::pin(app.killable(app.retrier.retry(&ample_run()))).await),
            (1, Some((_, id))) => {
                drop(Box::pin(app.killable(app.operator.replay(&run_for(&id)))).await)
            }
            (2, Some((position, id))) if self.has_repairs => {
                self.sent.borrow_mut()[position].is_undone = true;
                let mut undo = repair_of(RepairKind::Undo, &id);
                undo.options.time = Duration::from_secs(120);
                Box::pin(app.killable(undo.run(&app.operator))).await;
            }
            _ => {
                let run = RunOptions::within(Duration::from_millis(
                    [400, 20_000][self.random_below(2) as usize],
                ));
                Box::pin(app.killable(app.processor.process(&run))).await;
            }
        }
    }

    async fn finish_all_rows(&self) {
        let app = &self.app;
        for _ in 0..12 {
            sleep(QUIET_TIME).await;
            app.process().await;
            app.retry().await;
            let mut exhausted = ample_run();
            exhausted.selection.code = Some("retries_exhausted".into());
            app.operator.redrive(&exhausted).await;
            let receipts = app.requests(&Selection::default(), None, 1000).await;
            if receipts
                .iter()
                .all(|receipt| ![Status::Pending, Status::Retrying].contains(&receipt.status))
            {
                return;
            }
        }
        panic!("{:?} stay pending", app.stores.keys("pending/").await);
    }

    /// Repeats each undo, as an operator does if it has failed or a write could have landed after it.
    async fn finish_undos(&self) {
        let undone = Vec::from_iter(
            self.sent
                .borrow()
                .iter()
                .filter(|request| request.is_undone)
                .map(|request| request.id.clone()),
        );
        let mut uncertain = Vec::new();
        for (round, id) in (0..2).flat_map(|round| undone.iter().map(move |id| (round, id))) {
            let undo =
                as_undo(repair_of(RepairKind::Undo, id).run(&self.app.operator).await.unwrap());
            assert_eq!((undo.left, undo.problems.as_slice()), (0, &[][..]), "{undo:?}");
            uncertain.extend(undo.uncertain.into_iter().filter(|_| round == 1));
        }
        // An undo cannot know what an item had before, unless a reply has shown that a request created it.
        let sent = self.sent.borrow().clone();
        for key in uncertain {
            F::repair_by_hand(&self.app, &serde_json::from_str(key.key.get()).unwrap(), &sent)
                .await;
        }
    }

    async fn compare(&self, has_rechecked: bool) {
        let stored = F::stored(&self.app).await;
        F::compare(&stored, &self.sent.borrow(), has_rechecked);
    }
}
