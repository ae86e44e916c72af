//! Runs one seed: two fault phases with an audit after each, sometimes a month between them in
//! which receipts expire, and finally the remaining work without faults.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use forebay_core::{Clock, RunOptions};
use forebay_tests::App;
use tokio::time::sleep;

use crate::{
    audit::Auditor,
    deployment::{
        DatasetOptions, Instance, START, SettingsVersion, SimulatedDeployment, VENDORS_SECRET,
        settings,
    },
    model::Model,
    paths::Path,
    runs::run_for,
    scenario::Scenario,
};

/// A wait that outlasts every lease, the delay of every poison object, and the skew between any two
/// clocks.
pub const QUIET_PERIOD: Duration = Duration::from_secs(2 * 3600);

pub struct World {
    pub scenario: Scenario,
    /// The deployment with an exact clock, which the audits use. Senders and runs use the instances
    /// in `deployment`.
    pub app: App,
    pub deployment: SimulatedDeployment,
    pub random: RefCell<Rng>,
    pub model: RefCell<Model>,
    /// The number of keys that each dataset's rows are spread over.
    pub keys: usize,
    pub requests_begun: Cell<u32>,
    /// The dataset that is known to be paused.
    pub paused: Cell<Option<&'static str>>,
    /// The ids of the requests whose payloads crash the function in the next fault phase.
    pub poison: RefCell<Vec<String>>,
    /// The number of rows that runs have counted as written or superseded, by request id.
    counted: Arc<Mutex<BTreeMap<String, u64>>>,
    paths: RefCell<BTreeSet<Path>>,
}

impl World {
    pub async fn new(seed: u64) -> Self {
        let scenario = Scenario::of(seed);
        let mut random = Rng::with_seed(seed);
        let dataset = |&name| DatasetOptions {
            name,
            is_versioned: random.bool(),
            merges: random.bool(),
            has_cap: scenario.has_cap,
            has_vendor: scenario.has_vendor,
        };
        let datasets: Vec<_> = scenario.datasets.iter().map(dataset).collect();
        let variables = [
            ("FOREBAY_MAX_WORKERS", "3"),
            ("AWS_LAMBDA_FUNCTION_NAME", "process"),
            ("VENDOR", VENDORS_SECRET),
        ];
        let settings = settings(&datasets, SettingsVersion::New);
        let mut app = App::start_with(&settings, &variables, Clock::simulated(START)).await;
        app.faults.journal.start();

        let counted = Arc::new(Mutex::new(BTreeMap::<String, u64>::new()));
        app.change_functions(|function| {
            let counted = counted.clone();
            function.with_observer(move |step| {
                *counted.lock().unwrap().entry(step.request_id.to_string()).or_default() +=
                    step.rows.written + step.rows.superseded;
            })
        });
        let versioned = datasets.iter().filter(|dataset| dataset.is_versioned);
        let versioned_datasets = versioned.map(|dataset| dataset.name).collect();
        Self {
            deployment: SimulatedDeployment::new(&app, &datasets, &scenario, &mut random),
            // A long request over many keys would take most of the time.
            keys: [4, 30, 300][random.usize(..if scenario.has_long_request { 2 } else { 3 })],
            scenario,
            app,
            random: RefCell::new(random),
            model: RefCell::new(Model { versioned_datasets, ..Model::default() }),
            requests_begun: Cell::new(0),
            paused: Cell::new(None),
            poison: RefCell::default(),
            counted,
            paths: RefCell::default(),
        }
    }

    /// Runs the seed, and returns the paths that the audits and the runs' reports have shown.
    pub async fn simulate(self) -> BTreeSet<Path> {
        let mut auditor = Auditor::default();
        for _ in 0..if self.scenario.has_backlog { 160 } else { 0 } {
            self.post("d", 1).await;
        }
        for number in 0..2 {
            self.run_fault_phase(number).await;
            self.audit(&mut auditor).await;
            self.check_and_end_pauses().await;
            if number == 0 && self.scenario.has_idle_month {
                self.let_a_month_pass(&mut auditor).await;
            }
            if number == 0 && self.scenario.has_crashes {
                self.send_crashing_payloads().await;
            }
        }
        self.finish_all_work().await;
        let model = self.model.take();
        auditor.check_the_end(&self.app, &model).await;
        self.assert_no_row_was_counted_twice(&auditor, &model);
        &auditor.paths | &self.paths.into_inner()
    }

    pub fn random_below(&self, below: u64) -> u64 {
        self.random.borrow_mut().u64(..below)
    }

    pub async fn sleep_randomly(&self) {
        let scale = [10, 300, 5000][self.random_below(3) as usize];
        sleep(Duration::from_millis(self.random_below(scale))).await;
    }

    pub fn any_dataset(&self) -> &'static str {
        self.random.borrow_mut().choice(self.scenario.datasets).unwrap()
    }

    pub fn instance(&self) -> &Instance {
        self.deployment.pick(&mut self.random.borrow_mut())
    }

    pub fn reached(&self, path: Path) {
        self.paths.borrow_mut().insert(path);
    }

    async fn audit(&self, auditor: &mut Auditor) {
        // The model is moved out, because a `RefCell` must not stay borrowed across an await.
        let model = self.model.take();
        auditor.account_for_every_row(&self.app, &model).await;
        self.model.replace(model);
    }

    /// However runs overlap, only one run may count a given row as settled.
    fn assert_no_row_was_counted_twice(&self, auditor: &Auditor, model: &Model) {
        let counted = self.counted.lock().unwrap();
        for request in model.requests.iter().filter(|request| !auditor.has_expired(&request.id)) {
            let rows = counted.get(&request.id).copied().unwrap_or_default();
            assert!(rows <= request.rows.len() as u64, "rows of {} counted twice", request.id);
        }
    }

    /// Finishes all work without faults. The redrive writes the rows whose retries ran out or that
    /// the old settings rejected, and sends unreadable payloads back to `pending/`.
    pub async fn finish_all_work(&self) {
        let after_a_quiet_period = async || {
            sleep(QUIET_PERIOD).await;
            &self.instance().app
        };
        // The first run may find that the previous run died, and delay a payload.
        after_a_quiet_period().await.process().await;
        after_a_quiet_period().await.process().await;
        after_a_quiet_period().await.retry().await;
        after_a_quiet_period()
            .await
            .operator
            .redrive(&RunOptions::within(Duration::from_secs(900)))
            .await;
        after_a_quiet_period().await.process().await;
        after_a_quiet_period().await.retry().await;
    }

    /// Lets a month pass, and then deletes some of the expired items, as DynamoDB's TTL does.
    async fn let_a_month_pass(&self, auditor: &mut Auditor) {
        let app = &self.app;
        // Most requests have a rejected row, which keeps their receipts from expiring. A request of
        // one row is likely to have none.
        sleep(QUIET_PERIOD).await;
        self.process(run_for(&self.post(self.any_dataset(), 1).await)).await;
        // In a real deployment, a daily retry runs long before any receipt expires.
        self.instance().app.retry().await;
        self.audit(auditor).await;
        sleep(Duration::from_secs(31 * 86_400)).await;
        auditor.let_receipts_expire();
        let mut items = app.stores.scan("forebay-state").await;
        items.sort_by_key(|item| format!("{:?}{:?}", item["pk"], item["sk"]));
        for item in items {
            let expiry =
                item.get("expiresAt").map(|time| time.as_n().unwrap().parse::<i64>().unwrap());
            if expiry.is_some_and(|time| time < app.clock.now().as_second())
                && self.random_below(4) > 0
            {
                let call = app.stores.dynamodb.delete_item().table_name("forebay-state");
                call.key("pk", item["pk"].clone())
                    .key("sk", item["sk"].clone())
                    .send()
                    .await
                    .unwrap();
            }
        }
    }
}
