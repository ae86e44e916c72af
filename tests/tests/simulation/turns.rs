//! A seeded simulation of added senders that take turns. They send floods and single rows to the same
//! keys, and previews of their own partitions, while runs are short, overlap and are killed.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use fastrand::Rng;
use forebay_core::{Clock, RunOptions};
use forebay_tests::{App, faults::Fault, records, sellers::*};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{deployment::START, random_faults::RandomFaults, seeds, world::QUIET_PERIOD};

const QUICK_SEEDS: u64 = 4;
const SOAK_SEEDS: u64 = 200;
const KEYS: u32 = 700;
const SETTINGS: &str = "[datasets.d]
    partition_key = { name = 'pk', value = 'shared' }
    sort_key = { name = 'sk', value = '{id}' }
    shared_keys = true
    max_writes_per_second = 40
    max_retry_runs = 100

    [datasets.own]
    partition_key = { name = 'pk', value = 'own-{seller}' }
    sort_key = { name = 'sk', value = '{id}' }
    fields.seller = { type = 'string', meta = 'sender' }
    snapshot = { scope = 'partition' }
    max_retry_runs = 100
";

const PATHS: [&str; 4] = [
    "a run was too short for every sender",
    "a row was written before an older row of its key from another sender",
    "a preview was confirmed",
    "a preview was left unconfirmed",
];

struct TurnWorld {
    app: App,
    random: RefCell<Rng>,
    tokens: Vec<String>,
    /// Each key's value from the request that arrived last.
    newest: BTreeMap<String, Value>,
}

impl TurnWorld {
    async fn new(seed: u64) -> Self {
        let app = App::start_with(SETTINGS, &[], Clock::simulated(START)).await;
        let mut random = Rng::with_seed(seed);
        let mut tokens = Vec::new();
        for number in 0..random.usize(7..12) {
            let cap = random.choice([None, None, Some(20), Some(100)]).unwrap();
            let settings = json!({"datasets": ["d", "own"], "max_writes_per_second": cap});
            tokens.push(app.add_seller(&format!("s{number}"), settings).await);
        }
        Self { app, random: random.into(), tokens, newest: BTreeMap::new() }
    }

    fn below(&self, end: usize) -> usize {
        self.random.borrow_mut().usize(..end)
    }

    /// The first sender floods, the second sends one large request, and the others send less.
    async fn send_all(&mut self) {
        for sender in 0..self.tokens.len() {
            let (requests, rows) = match sender {
                0 => (8, 100),
                1 => (1, 520),
                _ => [(1, 5), (2, 60), (2, 60)][self.below(3)],
            };
            for request in 0..requests {
                let first = self.below((KEYS - rows) as usize) as u32;
                let value = json!(format!("{}:{sender}:{request}", self.app.clock.millis()));
                let rows = Vec::from_iter(
                    (first..first + rows).map(|id| json!({"id": id.to_string(), "value": value})),
                );
                self.app.send_as(&self.tokens[sender], json!(rows).to_string()).await;
                self.newest.extend(
                    rows.iter().map(|row| {
                        (format!("shared/{}", row["id"].as_str().unwrap()), value.clone())
                    }),
                );
                sleep(Duration::from_millis(1)).await;
            }
        }
    }

    /// Returns, for each sender, its settled rows and whether any of its rows is waiting.
    async fn progress(&self) -> Vec<(u64, bool)> {
        let mut progress = vec![(0, false); self.tokens.len()];
        for receipt in self.app.receipts().await {
            let (settled, waits) =
                &mut progress[receipt.sender.as_str()[1..].parse::<usize>().unwrap()];
            *settled += receipt.rows.map_or(0, |rows| rows.total - rows.waiting);
            *waits |= receipt.rows.is_none_or(|rows| rows.waiting > 0);
        }
        progress
    }

    /// Runs that are far too short for the backlog must still reach every sender soon. Returns whether a
    /// run has missed one.
    async fn check_that_none_starves(&self) -> bool {
        let mut before = self.progress().await;
        let mut missed_runs = vec![0; self.tokens.len()];
        let mut has_missed = false;
        for _ in 0..6 {
            self.app.processor.process(&RunOptions::within(Duration::from_secs(5))).await.unwrap();
            sleep(Duration::from_secs(60)).await;
            let after = self.progress().await;
            for (sender, missed) in missed_runs.iter_mut().enumerate() {
                *missed = if after[sender] == before[sender] && after[sender].1 {
                    *missed + 1
                } else {
                    0
                };
                has_missed |= *missed > 0;
                assert!(*missed <= self.tokens.len() / 2, "s{sender} has starved: {after:?}");
            }
            before = after;
        }
        has_missed
    }

    /// Sends a preview that lacks two of the sender's ten items, and confirms it or not.
    async fn preview(&self, token: &str, confirms: bool) {
        let call = async |method, route: &str, body: String| loop {
            let headers =
                [("authorization", &*format!("Bearer {token}")), ("idempotency-key", "k")];
            let path = format!("/v1/datasets/own/{route}");
            match self.app.killable(self.app.call(method, &path, &headers, body.clone())).await {
                Some(reply) if reply.status != 503 => return reply,
                _ => sleep(Duration::from_secs(1)).await,
            }
        };
        let id =
            call("POST", "requests?snapshot=true&preview=true", records(2..11)).await.accepted();
        while confirms
            && call("GET", &format!("requests/{id}"), String::new()).await.json["status"]
                == "pending"
        {
            sleep(Duration::from_secs(20)).await;
        }
        if confirms {
            call("POST", &format!("requests/{id}/confirm?removed=2"), String::new())
                .await
                .accepted();
        }
    }

    async fn schedule(&self) {
        for _ in 0..6 {
            sleep(Duration::from_millis(self.below(30_000) as u64)).await;
            let (seller, paused) =
                (name(&format!("s{}", self.below(self.tokens.len()))), self.below(2) == 0);
            self.app.killable(self.app.operator.senders().set_paused(&seller, paused)).await;
            let run = RunOptions::within(Duration::from_secs([4, 20, 60][self.below(3)]));
            self.app.killable(self.app.processor.process(&run)).await;
        }
    }

    async fn settle(&self) {
        self.app.faults.clear();
        sleep(QUIET_PERIOD).await;
        for number in 0..self.tokens.len() {
            self.app
                .operator
                .senders()
                .set_paused(&name(&format!("s{number}")), false)
                .await
                .unwrap();
        }
        for _ in 0..6 {
            sleep(QUIET_PERIOD).await;
            self.app.process().await;
            self.app.retry().await;
        }
    }

    async fn simulate(mut self) -> [bool; PATHS.len()] {
        self.send_all().await;
        let has_missed = self.check_that_none_starves().await;
        for token in &self.tokens {
            self.app.call_as(token, "POST", "own/requests", records(0..10)).await.accepted();
        }
        self.settle().await;

        self.send_all().await;
        let mut random = Rng::with_seed(self.below(usize::MAX) as u64);
        let mut faults = RandomFaults::new(random.fork(), false, Vec::new());
        self.app.faults.set(
            move |call| if random.u8(..5) == 0 { faults.fault_for(call) } else { Fault::None },
        );
        let confirms = Vec::from_iter(self.tokens.iter().map(|_| self.below(2) == 0));
        let previews = self
            .tokens
            .iter()
            .zip(&confirms)
            .map(|(token, confirms)| self.preview(token, *confirms));
        let runs = async {
            join_all((0..2).map(|_| self.schedule())).await;
            self.settle().await;
        };
        futures::join!(join_all(previews), runs);
        self.settle().await;

        let mut items = self.app.stores.items().await;
        for (number, confirms) in confirms.iter().enumerate() {
            assert_eq!(
                self.app.items_of(&format!("own-s{number}")).await,
                if *confirms { 9 } else { 10 }
            );
        }
        items.retain(|key, _| key.starts_with("shared/"));
        let values = items.into_iter().map(|(key, item)| (key, item["value"].clone()));
        assert_eq!(BTreeMap::from_iter(values), self.newest, "taking turns has changed the ranks");
        let receipts = self.app.receipts().await;
        let was_overtaken = receipts
            .iter()
            .any(|it| it.sender == name("s0") && it.rows.is_some_and(|rows| rows.superseded > 0));
        [has_missed, was_overtaken, confirms.contains(&true), confirms.contains(&false)]
    }
}

fn check_seeds(default_count: u64) {
    let seeds = seeds::chosen(default_count);
    let reached =
        seeds::run_all(&seeds, async |seed| Box::pin(TurnWorld::new(seed).await.simulate()).await);
    println!("seeds {seeds:?} starved no sender and changed no rank. Seeds in which");
    seeds::count_paths(&PATHS, &reached, QUICK_SEEDS);
}

#[test]
fn no_sender_starves_and_turns_change_no_rank() {
    check_seeds(QUICK_SEEDS);
}

#[test]
#[ignore = "takes minutes; run it in the soak profile"]
fn no_sender_starves_for_many_seeds() {
    check_seeds(SOAK_SEEDS);
}
