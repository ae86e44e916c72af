//! A seeded simulation of runs on arrival, early retries and notifications.
//!
//! In a calm seed, events are only duplicated and delayed, and no work may be left for the
//! scheduled run. In the other seeds events are also dropped, calls fail, runs are killed, and
//! scheduled runs overlap the runs on arrival.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fastrand::Rng;
use forebay_core::{Clock, RunOptions, Status};
use forebay_tests::{
    App, DATASET,
    faults::{Actor, Fault, Store},
    journal::Entry,
    notifications::{ReceivedNotification, VARIABLES, notified_sender},
};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{deployment::START, random_faults::RandomFaults, seeds, trace, world::QUIET_PERIOD};

const QUICK_SEEDS: u64 = 24;
const SOAK_SEEDS: u64 = 500;
const SENDERS: [&str; 2] = ["a", "b"];
const CAP: usize = 20;

/// The paths that the calls of at least one seed must show.
const PATHS: [&str; 6] = [
    "a signal kept a run from releasing the wake-up item",
    "two runs raced for the wake-up item",
    "a run waited for a dataset",
    "a notification was postponed",
    "an early retry was postponed",
    "a run was killed at the outbox",
];

struct ArrivalsWorld {
    app: App,
    random: RefCell<Rng>,
    is_calm: bool,
    is_capped: bool,
    /// Each request's records, by its number.
    sent: RefCell<Vec<Vec<Value>>>,
}

impl ArrivalsWorld {
    async fn new(seed: u64) -> Self {
        let (is_calm, is_capped) = (seed.is_multiple_of(2), seed % 4 < 2);
        let cap = if is_capped { format!("max_writes_per_second = {CAP}") } else { String::new() };
        let settings = format!(
            "{DATASET}shared_keys = true\ninbox = true\nversion = 'v'\nretry_after = ['1m', '1h']\nmax_retry_runs = 50\n{cap}\n\
             fields.v = {{ type = 'integer' }}{}",
            SENDERS.map(notified_sender).concat()
        );
        let app = App::start_with(&settings, &VARIABLES, Clock::simulated(START)).await;
        app.faults.journal.start();
        Self {
            app,
            random: Rng::with_seed(seed).into(),
            is_calm,
            is_capped,
            sent: RefCell::default(),
        }
    }

    fn random_below(&self, below: u64) -> u64 {
        self.random.borrow_mut().u64(..below)
    }

    fn random_duration(&self, scales: [u64; 3]) -> Duration {
        Duration::from_millis(self.random_below(scales[self.random_below(3) as usize]))
    }

    /// Returns a body with some rows that have unique keys, one row whose key all requests share,
    /// and sometimes an invalid row. The newest request must win the shared key.
    fn next_body(&self) -> String {
        let number = self.sent.borrow().len();
        let own = (0..=self.random_below(4)).map(|row| json!(format!("r{number}-row{row}")));
        let ids =
            own.chain([json!("shared")]).chain((self.random_below(5) == 0).then_some(Value::Null));
        let records = Vec::from_iter(ids.map(|id| json!({"id": id, "ts": 1, "v": number})));
        self.sent.borrow_mut().push(records.clone());
        json!(records).to_string()
    }

    async fn sender(&self, name: &str) {
        for file in 0..3 + self.random_below(5) {
            sleep(self.random_duration([20, 500, 3000])).await;
            match self.random_below(5) {
                0 => self.app.drop_file(&format!("d/{name}/{file}.json"), self.next_body()).await,
                _ => drop(self.app.send_as(name, self.next_body()).await),
            }
        }
    }

    async fn scheduled_runs(&self) {
        // The last two runs start when early retries are due.
        for least in [0, 0, 0, 60, 60].into_iter().filter(|_| !self.is_calm) {
            sleep(Duration::from_secs(least) + self.random_duration([500, 4000, 20_000])).await;
            let run =
                RunOptions::within(Duration::from_secs([2, 20, 60][self.random_below(3) as usize]));
            Box::pin(self.app.killable(self.app.processor.process(&run))).await;
        }
    }

    fn deliveries(&self) -> Vec<Duration> {
        let copies = [u64::from(self.is_calm), 1, 1, 2][self.random_below(4) as usize];
        (0..copies).map(|_| self.random_duration([1, 400, 8000])).collect()
    }

    async fn simulate(&self) {
        let (app, is_calm) = (&self.app, self.is_calm);
        let mut random_faults =
            RandomFaults::new(Rng::with_seed(self.random_below(u64::MAX)), false, Vec::new());
        let mut random = Rng::with_seed(self.random_below(u64::MAX));
        app.faults.set(move |call| match call.actor {
            _ if !is_calm
                && matches!(call.store, Store::Receiver | Store::Bus)
                && random.bool() =>
            {
                Fault::ServerError
            }
            Actor::Process if !is_calm => random_faults.fault_for(call),
            // Releasing the wake-up item is slow, so that signals arrive during the release.
            _ if call.json["Item"]["pk"]["S"] == "doorbell" => {
                Fault::Slow(Duration::from_millis(random.u64(..1000)))
            }
            // Writes are not delayed, because the cap is checked against the times of the calls.
            _ if call.store == Store::DataTable => Fault::None,
            _ => Fault::Slow(Duration::from_millis(random.u64(..6).pow(3))),
        });
        let senders = join_all(SENDERS.map(|name| self.sender(name)));
        let work = async { futures::join!(senders, self.scheduled_runs()) };
        app.with_arrivals(|| self.deliveries(), work).await;
        app.faults.clear();
        for _ in 0..if is_calm { 0 } else { 3 } {
            sleep(QUIET_PERIOD).await;
            app.process().await;
            app.retry().await;
            app.process().await;
        }
    }

    /// Asserts that the notification accounts for every row, and that the table already has an item
    /// for each row that it counts as written or superseded.
    async fn check(&self, heard: &ReceivedNotification) {
        let (stores, id) = (&self.app.stores, heard.request_id());
        let body = match stores.keys("pending/d/").await.iter().find(|key| key.contains(id)) {
            Some(key) => stores.object(key).await,
            None => stores.archived().await.remove(id).unwrap(),
        };
        let records: Vec<Value> = serde_json::from_slice(&body).unwrap();
        let rows = &heard.json["data"]["rows"];
        let items = stores.items().await;
        let is_there = |record: &&Value| {
            record["id"].as_str().is_some_and(|id| items.contains_key(&format!("{id}/1")))
        };
        let settled = ["written", "superseded"].map(|state| rows[state].as_u64().unwrap());
        assert_eq!((&rows["total"], &rows["waiting"]), (&json!(records.len()), &json!(0)));
        assert!(
            records.iter().filter(is_there).count() as u64 >= settled.iter().sum(),
            "{heard:?}"
        );
    }

    async fn audit(&self, entries: &[Entry]) {
        let (app, sent) = (&self.app, self.sent.take());
        assert_eq!(app.stores.keys("inbox/").await, [""; 0]);
        app.assert_drained().await;
        let items = app.stores.items().await;
        let receipts = app.receipts().await;
        let ids = sent.iter().flatten().filter_map(|record| record["id"].as_str());
        let keys = BTreeSet::from_iter(ids.map(|id| format!("{id}/1")));
        assert_eq!(BTreeSet::from_iter(items.keys().cloned()), keys);
        assert_eq!((&items["shared/1"]["v"], receipts.len()), (&json!(sent.len() - 1), sent.len()));
        let bad = sent.iter().flatten().filter(|record| record["id"].is_null()).count();
        let with_errors = receipts.iter().filter(|it| it.status == Status::CompletedWithErrors);
        assert_eq!((with_errors.count(), app.stores.lines("rejected/").await.len()), (bad, bad));

        for receipt in &receipts {
            for listener in [receipt.sender.as_str(), "bus"] {
                let mut heard = app.notifications_to(listener);
                heard.retain(|heard| heard.request_id() == receipt.request_id.to_string());
                assert!(heard.iter().any(|it| it.json["data"] == json!(receipt)), "{receipt:?}");
                assert!(heard.len() == 1 || !self.is_calm, "{heard:?}");
                let ids = BTreeMap::from_iter(heard.iter().map(|it| (&it.id, it.status())));
                assert_eq!(BTreeSet::from_iter(ids.values()).len(), ids.len(), "{ids:?}");
            }
        }
        assert_eq!(app.outbox().await.len(), 0);

        let times =
            Vec::from_iter(entries.iter().flat_map(|it| it.call.rows.iter().map(|_| it.at)));
        for span in times.windows(CAP + 4).filter(|_| self.is_capped) {
            assert!(span[CAP + 3] - span[0] >= Duration::from_secs(1), "past the cap at {span:?}");
        }
    }
}

fn paths_in(entries: &[Entry]) -> [bool; PATHS.len()] {
    let partition = |it: &Entry| {
        ["Key", "Item"]
            .iter()
            .find_map(|name| it.call.json[name]["pk"]["S"].as_str().map(String::from))
    };
    let on = |start: &'static str| {
        entries.iter().filter(move |it| partition(it).is_some_and(|key| key.starts_with(start)))
    };
    let was_refused = |it: &&Entry| it.answer.as_ref().is_some_and(|answer| answer.status == 400);
    let is_marker =
        |it: &&Entry| it.call.operation == "PutObject" && it.call.keys[0].contains(".early-");
    let is_second = |it: &Entry| {
        let times = it.call.keys[0].rsplit('/').next().unwrap().split('.').take(2);
        times.map(|time| time.parse::<i64>().unwrap()).reduce(|due, failed| due - failed)
            > Some(60_000)
    };
    [
        on("doorbell").filter(was_refused).any(|it| it.call.operation == "PutItem"),
        on("doorbell").filter(was_refused).any(|it| it.call.operation == "UpdateItem"),
        on("lease#process").any(|it| was_refused(&it)),
        on("outbox#").any(|it| it.call.json["Item"]["owed"].to_string().contains("problem")),
        entries.iter().filter(is_marker).any(is_second),
        on("outbox#").any(|it| matches!(it.fault, Fault::KillBefore | Fault::KillAfter)),
    ]
}

fn check_seeds(default_count: u64) {
    let seeds = seeds::chosen(default_count);
    let reached = seeds::run_all(&seeds, async |seed| {
        let world = ArrivalsWorld::new(seed).await;
        let journal = world.app.faults.journal.clone();
        let _trace = trace::SavedOnDrop { seed, journal: journal.clone() };
        world
            .app
            .checking_notifications(async |heard| world.check(heard).await, world.simulate())
            .await;
        let entries = journal.entries();
        world.audit(&entries).await;
        paths_in(&entries)
    });
    println!("seeds {seeds:?} wrote and notified every request. Seeds in which");
    seeds::count_paths(&PATHS, &reached, QUICK_SEEDS);
}

#[test]
fn every_request_is_written_and_notified_even_if_events_are_late_duplicated_or_lost() {
    check_seeds(QUICK_SEEDS);
}

#[test]
#[ignore = "takes a minute; run it in the soak profile"]
fn every_request_is_written_and_notified_for_many_seeds() {
    check_seeds(SOAK_SEEDS);
}
