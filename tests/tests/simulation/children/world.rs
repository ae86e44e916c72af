//! Runs one seed: phases of requests, runs and faults, each followed by a comparison with the model.
//!
//! Rechecks would hide a mistake in the other steps, so in half of the seeds no call lands late, no two
//! runs share a request, and the table is also compared before any recheck has run.

use std::{cell::RefCell, time::Duration};

use fastrand::Rng;
use forebay_core::{Clock, RepairKind, RunOptions, Selection, Status};
use forebay_tests::{
    App,
    faults::{Call, Fault, Store},
    journal::Entry,
    mirror::{WRITE_MODES, as_undo, repair_of},
    orders::orders,
};
use futures::future::join_all;
use tokio::time::sleep;

use super::model::{self, ORDERS, Sent};
use crate::{
    deployment::START,
    random_faults::RandomFaults,
    runs::{ample_run, run_for},
};

pub const PATHS: [&str; 7] = [
    "a child was removed",
    "a child's write landed after its writer gave up",
    "a run was killed",
    "a reply was lost",
    "a recheck has changed the table",
    "a child had changed since it was listed",
    "a request was undone",
];

/// This outlasts every lease, every late call and every recheck.
const QUIET_TIME: Duration = Duration::from_secs(600);
const MAX_STALL_MILLIS: u64 = 80_000;

pub struct FamilyWorld {
    pub app: App,
    needs_no_rechecks: bool,
    has_repairs: bool,
    random: RefCell<Rng>,
    sent: RefCell<Vec<Sent>>,
}

fn is_a_recheck(call: &Call) -> bool {
    call.operation == "GetObject" && call.keys[0].contains(".looks-")
}

/// A line's sort key has two separators, and an order's has one.
fn writes_a_child(call: &Call) -> bool {
    call.rows.iter().any(|row| ORDERS.iter().any(|order| row.contains(&format!("ORDER#{order}#"))))
}

impl FamilyWorld {
    pub async fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let cap = if seed % 7 == 3 { "max_writes_per_second = 2" } else { "" };
        let settings =
            orders(WRITE_MODES[random.usize(..2)], &format!("max_retry_runs = 2\n{cap}"));
        let app = App::start_with(&settings, &[], Clock::simulated(START)).await;
        app.faults.journal.start();
        app.put_foreign("north", "ORDER#a#theirs").await;
        Self {
            app,
            needs_no_rechecks: seed.is_multiple_of(2),
            has_repairs: seed % 4 == 1,
            random: random.into(),
            sent: RefCell::default(),
        }
    }

    /// Runs the seed, and returns whether it has reached each of [`PATHS`].
    pub async fn simulate(&self) -> [bool; PATHS.len()] {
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

            let before = self.app.orders().await;
            sleep(QUIET_TIME).await;
            self.app.process().await;
            has_rechecked |= self.app.orders().await != before;
            Box::pin(self.finish_undos()).await;
            self.compare(true).await;
        }
        assert_eq!(self.app.stores.items().await["north/ORDER#a#theirs"]["other"], "theirs");
        sleep(QUIET_TIME).await;
        self.app.process().await;
        self.app.retry().await;
        self.compare(true).await;
        self.app.assert_drained().await;

        let entries = self.app.faults.journal.entries();
        let has = |test: &dyn Fn(&Entry) -> bool| entries.iter().any(test);
        let status = |entry: &Entry| entry.answer.as_ref().map(|answer| answer.status);
        let deletes_a_child =
            |entry: &Entry| entry.call.operation == "DeleteItem" && writes_a_child(&entry.call);
        [
            has(&|entry| deletes_a_child(entry) && status(entry) == Some(200)),
            has(&|entry| {
                matches!(entry.fault, Fault::LandsLate(_))
                    && writes_a_child(&entry.call)
                    && status(entry) == Some(200)
            }),
            has(&|entry| matches!(entry.fault, Fault::KillBefore | Fault::KillAfter)),
            has(&|entry| entry.fault == Fault::LostReply),
            has_rechecked,
            has(&|entry| deletes_a_child(entry) && status(entry) == Some(400)),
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
                roll if roll >= 100 - kills && writes_a_child(call) => Fault::KillAfter,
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
        let mut rows = Vec::new();
        for order in ORDERS.into_iter().chain([ORDERS[0]]).take(1 + self.random_below(3) as usize) {
            let lines = "wxyz".chars().filter(|_| self.random_below(2) == 0).collect();
            rows.push((order, (self.random_below(5) > 0).then_some(lines)));
        }
        let version =
            (phase * 4 + self.random_below(6) as u32) * 100 + self.sent.borrow().len() as u32;
        let request = Sent { id: String::new(), version, rows, is_undone: false };
        let (words, position) = (request.words(), self.sent.borrow().len());
        self.sent.borrow_mut().push(request);
        let id = self.app.send_orders(version, &words).await;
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
        // If no reply has shown that the request created an order, the operator removes it by hand.
        for key in uncertain {
            let key: serde_json::Value = serde_json::from_str(key.key.get()).unwrap();
            let order = key["sk"].as_str().unwrap();
            assert_eq!(model::items_of(&self.sent.borrow(), &order["ORDER#".len()..]), [""; 0]);
            for end in ["", "#w", "#x", "#y", "#z"] {
                self.app.delete_item("north", &format!("{order}{end}")).await;
            }
        }
    }

    /// Before the rechecks, a slow writer may have created a deleted order again, which is left out.
    async fn compare(&self, has_rechecked: bool) {
        let stored = self.app.orders().await;
        let sent = self.sent.borrow();
        for order in ORDERS {
            let is_own = |word: &&str| word.split(['#', '@']).next() == Some(order);
            let items = Vec::from_iter(stored.split_whitespace().filter(is_own));
            let expected = model::items_of(&sent, order);
            let is_revived =
                expected.is_empty() && items.first().is_some_and(|first| !first.contains('#'));
            if has_rechecked || !is_revived {
                assert_eq!(items, expected, "rechecked: {has_rechecked}, from {sent:#?}");
            }
        }
    }
}
