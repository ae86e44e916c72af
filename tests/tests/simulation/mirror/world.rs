//! Runs one seed: phases of requests, runs and faults. After each phase, all work is finished
//! without faults and the table is compared with the model.

use std::{cell::RefCell, time::Duration};

use fastrand::Rng;
use forebay_core::{Clock, RunOptions};
use forebay_tests::{
    App,
    faults::Fault,
    mirror::{DELETES, WRITE_MODES, catalogue, products},
};
use futures::{FutureExt, future::join_all};
use jiff::SignedDuration;
use serde_json::Value;
use tokio::time::sleep;

use super::model::{self, MirrorRequest, MirrorRow, SHOPS, SKUS, Table};
use crate::{
    deployment::START,
    random_faults::RandomFaults,
    runs::{ample_run, run_for},
    world::QUIET_PERIOD,
};

const FAULT_PHASES: usize = 2;
/// Twice this skew, the longest stall and the 30 seconds of the send deadline add up to less than
/// the five minutes that the protocol allows.
const MAX_SKEW_MILLIS: i64 = 90_000;
const MAX_STALL_MILLIS: u64 = 80_000;

pub struct MirrorWorld {
    /// The deployment with an exact clock. The clocks of `instances` may be skewed.
    pub app: App,
    instances: [App; 2],
    has_deletes: bool,
    scope: Option<&'static str>,
    is_versioned: bool,
    random: RefCell<Rng>,
    requests: RefCell<Vec<MirrorRequest>>,
}

impl MirrorWorld {
    pub async fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (has_deletes, scope) = [
            (true, None),
            (false, Some("partition")),
            (true, Some("partition")),
            (true, Some("dataset")),
        ][seed as usize % 4];
        let mut lines = String::from("max_retry_runs = 2\n");
        if has_deletes {
            lines += DELETES;
        }
        if let Some(scope) = scope {
            lines += &format!("snapshot = {{ scope = '{scope}', senders = ['default'] }}\n");
        }
        if seed % 7 == 3 {
            lines += "max_writes_per_second = 2";
        }
        let settings = catalogue(WRITE_MODES[random.usize(..2)], &lines);
        let is_versioned = !seed.is_multiple_of(3);
        let settings =
            if is_versioned { settings } else { settings.replace("version = 'rev'", "") };
        let app = App::start_with(&settings, &[], Clock::simulated(START)).await;
        app.faults.journal.start();
        app.put_foreign("north", "theirs").await;

        let max_skew = if seed % 5 < 2 { MAX_SKEW_MILLIS } else { 0 };
        let instances = [app.clone(), app.clone()].map(|mut instance| {
            instance.change_functions(|function| {
                let skew = SignedDuration::from_millis(random.i64(-max_skew..=max_skew));
                function.with_clock(Clock::simulated(START + skew))
            });
            instance
        });
        Self {
            app,
            instances,
            has_deletes,
            scope,
            is_versioned,
            random: RefCell::new(random),
            requests: RefCell::default(),
        }
    }

    /// Runs the seed, and returns the receipts that it saw.
    pub async fn simulate(self) -> Vec<Value> {
        let (mut before, mut receipts) = (Table::new(), Vec::new());
        for phase in 0..=FAULT_PHASES {
            // The first phase has no faults, and fills the table.
            if phase == 0 {
                for _ in 0..3 {
                    self.send(0).await;
                }
            } else {
                self.run_fault_phase(phase).await;
            }
            receipts.extend(self.finish_all_work().await);
            before = self.compare(phase, &before).await;
        }
        self.app.assert_drained().await;
        receipts
    }

    fn random_below(&self, below: u64) -> u64 {
        self.random.borrow_mut().u64(..below)
    }

    fn instance(&self) -> &App {
        &self.instances[self.random_below(2) as usize]
    }

    async fn sleep_randomly(&self) {
        let scale = [10, 500, 8000, 70_000][self.random_below(4) as usize];
        sleep(Duration::from_millis(self.random_below(scale))).await;
    }

    async fn run_fault_phase(&self, number: usize) {
        let mut random = Rng::with_seed(self.random_below(u64::MAX));
        let mut random_faults = RandomFaults::new(random.fork(), false, Vec::new());
        let stalls = random.choice([0, 15, 40]).unwrap();
        self.app.faults.set(move |call| {
            if !call.rows.is_empty() && random.u8(..100) < stalls {
                Fault::LandsLate(Duration::from_millis(random.u64(..MAX_STALL_MILLIS)))
            } else {
                random_faults.fault_for(call)
            }
        });
        let sender = || async {
            for _ in 0..1 + self.random_below(3) {
                let id = self.send(number).await;
                self.sleep_randomly().await;
                // Each run selects one request by its id, so that requests overtake each other.
                join_all((0..self.random_below(3)).map(|_| self.process(run_for(&id)))).await;
            }
        };
        let schedule = || async {
            for _ in 0..2 {
                self.sleep_randomly().await;
                self.process(RunOptions::within(Duration::from_millis(
                    [400, 20_000][self.random_below(2) as usize],
                )))
                .await;
            }
        };
        let operator = async {
            for _ in 0..3 {
                self.sleep_randomly().await;
                self.operate().await;
            }
        };
        join_all([
            sender().boxed_local(),
            sender().boxed_local(),
            schedule().boxed_local(),
            operator.boxed_local(),
        ])
        .await;
        self.app.faults.clear();
        // Sometimes a run starts at once, while stalled writes are still on their way.
        if self.random_below(2) == 0 {
            self.process(ample_run()).await;
        }
    }

    async fn process(&self, run: RunOptions) {
        let app = self.instance();
        Box::pin(app.killable(app.processor.process(&run))).await;
    }

    async fn operate(&self) {
        let (app, run) = (self.instance(), ample_run());
        let count = self.requests.borrow().len() as u64;
        let chosen = run_for(&self.requests.borrow()[self.random_below(count) as usize].id);
        match self.random_below(4) {
            0 => drop(Box::pin(app.killable(app.retrier.retry(&run))).await),
            1 => drop(Box::pin(app.killable(app.operator.redrive(&run))).await),
            _ => drop(Box::pin(app.killable(app.operator.replay(&chosen))).await),
        }
    }

    /// Returns a random request. There are few prices and versions, so that rows are often equal,
    /// and versions often tie or decrease.
    fn random_request(&self, phase: usize) -> MirrorRequest {
        let random = &mut *self.random.borrow_mut();
        let shop = SHOPS[usize::from(random.u8(..4) == 0)];
        let scope = self.scope.filter(|_| random.u8(..5) < 3);
        let mut skus: Vec<_> = SKUS
            .into_iter()
            .filter(|_| random.u8(..10) < if scope.is_some() { 8 } else { 5 })
            .collect();
        skus.extend(random.choice(SKUS).filter(|_| random.u8(..5) == 0));
        let row = |sku| match random.u8(..40) {
            0 => MirrorRow::WithoutKey,
            1..6 => MirrorRow::Rejected(sku),
            roll if self.has_deletes && roll < if scope.is_some() { 9 } else { 22 } => {
                MirrorRow::Delete(sku)
            }
            roll => MirrorRow::Price(sku, u8::from(roll % 3 == 0)),
        };
        let mut rows: Vec<_> = skus.into_iter().map(row).collect();
        if random.u8(..10) == 0 {
            rows.clear();
        }
        let covers = match scope {
            None => Vec::new(),
            Some("partition") => vec![shop],
            Some(_) => SHOPS.into(),
        };
        let version = if self.is_versioned { phase as u32 * 2 + random.u32(..4) } else { 0 };
        MirrorRequest { id: String::new(), phase, shop, version, rows, covers }
    }

    async fn send(&self, phase: usize) -> String {
        let app = self.instance();
        let mut request = self.random_request(phase);
        let MirrorRequest { shop, version, rows, covers, .. } = &request;
        let route = format!(
            "d/requests?param.shop={shop}&param.rev={version}&snapshot={}",
            !covers.is_empty()
        );
        let body = products(&rows.iter().map(|row| row.word()).collect::<String>());
        let key = self.random_below(u64::MAX).to_string();
        request.id = loop {
            match app.killable(app.post(&route, &[("idempotency-key", &key)], body.clone())).await {
                Some(reply) if reply.status != 503 => break reply.accepted(),
                _ => self.sleep_randomly().await,
            }
        };
        let id = request.id.clone();
        self.requests.borrow_mut().push(request);
        id
    }

    /// Finishes all work without faults, and returns the receipts that it saw. An operator decides
    /// on each snapshot that needs a decision.
    async fn finish_all_work(&self) -> Vec<Value> {
        let app = &self.app;
        let mut seen = Vec::new();
        let mut decided = Vec::new();
        for _ in 0..12 {
            sleep(QUIET_PERIOD).await;
            app.process().await;
            if !app.stores.keys("failed/").await.is_empty() {
                app.retry().await;
            }
            let receipts = app.requests(&Default::default(), None, 1000).await;
            let receipts: Vec<Value> =
                receipts.iter().map(|receipt| serde_json::json!(receipt)).collect();
            for receipt in &receipts {
                self.decide_on(receipt, &mut decided).await;
            }
            seen.extend(receipts);
            let mut exhausted = ample_run();
            exhausted.selection.code = Some("retries_exhausted".into());
            app.operator.redrive(&exhausted).await;
            if app.stores.keys("pending/").await.is_empty() {
                return seen;
            }
        }
        panic!("{:?} stay pending", app.stores.keys("pending/").await);
    }

    async fn decide_on(&self, receipt: &Value, decided: &mut Vec<String>) {
        let operator = &self.app.operator;
        let id = receipt["requestId"].as_str().unwrap();
        let is_held = receipt["status"] == "failed";
        let grew = receipt["warnings"].to_string().contains("scope grew");
        if !(is_held || grew) || decided.iter().any(|other| other == id) {
            return;
        }
        decided.push(id.into());
        let mut run = run_for(id);
        let original = self.requests.borrow().iter().position(|request| request.id == id);
        match original {
            _ if grew => drop(operator.replay(&run).await),
            // A discarded snapshot must have no more effect than one that was never sent.
            Some(index) if self.random_below(2) == 0 => {
                operator.discard(&run).await;
                self.requests.borrow_mut().remove(index);
            }
            _ => {
                run.allow_deletes = true;
                operator.redrive(&run).await;
            }
        }
    }

    /// Asserts that the model allows the price of every key, and returns the table.
    async fn compare(&self, phase: usize, before: &Table) -> Table {
        let items = self.app.stores.items().await;
        let mut table = Table::new();
        assert_eq!(items["north/theirs"]["other"], "theirs");
        for key in SHOPS.into_iter().flat_map(|shop| SKUS.map(|sku| (shop, sku))) {
            let item = items.get(&format!("{}/{}", key.0, key.1));
            let price = item.and_then(|item| Some(item["price"].as_u64()? as u8));
            let requests = self.requests.borrow();
            let allowed = model::allowed(&requests, phase, key, before.get(&key).copied());
            assert!(
                allowed.contains(&price),
                "after phase {phase}, {key:?} has {price:?}, not {allowed:?}, from {requests:?}"
            );
            table.extend(price.map(|price| (key, price)));
        }
        table
    }
}
