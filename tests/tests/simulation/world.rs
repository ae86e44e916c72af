//! One seed's life: storms of faults with audits between them, a month of expiry, and then calm.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use forebay_core::{Clock, Run};
use forebay_tests::{
    App, DATASET,
    faults::{Call, Fault, INTERNAL, Store, THROTTLED},
};
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    audit::Auditor,
    model::{Model, Request, Row},
};

struct World {
    app: App,
    random: RefCell<Rng>,
    model: RefCell<Model>,
    keys: usize,
}

pub async fn live(seed: u64) -> Vec<String> {
    let mut random = Rng::with_seed(seed);
    let model = Model { is_versioned: random.bool(), ..Model::default() };
    let has_backlog = seed % 50 == 3;
    let settings = [
        DATASET,
        "unknown_fields = 'drop'\nmax_retry_runs = 2\n",
        if model.is_versioned { "version = 'rev'\n" } else { "" },
        if random.bool() { "write = 'merge'\n" } else { "" },
        if random.u8(..5) == 0 && !has_backlog { "max_writes_per_second = 40\n" } else { "" },
        "fields = { rev = { type = 'number' }, mark = { type = 'string' }, note = { type = 'number' } }",
    ];
    let variables = [("FOREBAY_MAX_WORKERS", "3"), ("AWS_LAMBDA_FUNCTION_NAME", "process")];
    let mut app = App::start_with(
        &settings.concat(),
        &variables,
        Clock::simulated("2026-03-01T00:00:00Z".parse().unwrap()),
    )
    .await;

    // However runs overlap, only one of them may count a row as settled.
    let settled = Arc::new(Mutex::new(BTreeMap::<String, u64>::new()));
    for function in [&mut app.processor, &mut app.retrier, &mut app.operator] {
        let settled = settled.clone();
        *function = function.clone().with_observer(move |step| {
            *settled.lock().unwrap().entry(step.request_id.to_string()).or_default() +=
                step.rows.written + step.rows.superseded;
        });
    }
    let mut auditor = Auditor::default();
    auditor.discards = random.u8(..4) == 0;
    let world = World {
        app,
        keys: *random.choice(&[4, 30, 300]).unwrap(),
        random: RefCell::new(random),
        model: RefCell::new(model),
    };
    let app = &world.app;

    for _ in 0..if has_backlog { 160 } else { 0 } {
        world.send(1).await;
    }
    let mut has_expired = false;
    for storm in 0..2 {
        world.storm(has_backlog && storm == 0, auditor.discards).await;
        let a_month_passes = storm == 0 && world.draw(3) == 0;
        if a_month_passes {
            // A daily retry comes long before any receipt expires.
            app.retry().await;
        }
        let model = world.model.take();
        auditor.account_for_every_row(app, &model).await;
        for request in model.requests.iter().filter(|_| !has_expired) {
            assert!(
                settled
                    .lock()
                    .unwrap()
                    .get(&request.id)
                    .is_none_or(|rows| *rows <= request.rows.len() as u64),
                "rows of {} were counted twice",
                request.id
            );
        }
        world.model.replace(model);
        if a_month_passes {
            world.let_a_month_pass().await;
            has_expired = true;
        }
    }

    // Suspects wait for up to an hour, and a redrive lands the rows whose retries ran out.
    sleep(Duration::from_secs(3600)).await;
    app.process().await;
    app.retry().await;
    app.operator.redrive(&Run::within(Duration::from_secs(900))).await;
    app.retry().await;
    auditor.check_the_end(app, &world.model.take()).await;
    app.faults
        .take_calls()
        .iter()
        .map(|call| format!("{} {:?} {}", call.operation, call.keys, call.rows.len()))
        .collect()
}

impl World {
    fn draw(&self, below: u64) -> u64 {
        self.random.borrow_mut().u64(..below)
    }

    async fn dawdle(&self) {
        let scale = [10, 300, 5000][self.draw(3) as usize];
        sleep(Duration::from_millis(self.draw(scale))).await;
    }

    /// Sometimes too short to finish anything.
    fn run(&self) -> Run {
        Run::within(Duration::from_millis([150, 2000, 20_000, 60_000][self.draw(4) as usize]))
    }

    /// Sends until it gets a 202, as a sender with an idempotency key does.
    async fn send(&self, rows: u64) {
        let number = self.model.borrow().requests.len();
        let rows: Vec<_> = (0..rows)
            .map(|row| {
                Row::random(&mut self.random.borrow_mut(), self.keys, format!("m{number}-{row}"))
            })
            .collect();
        let (body, key) =
            (rows.iter().map(Row::record).collect::<Value>().to_string(), number.to_string());
        let id = loop {
            match self
                .app
                .killable(self.app.post("d/requests", &[("idempotency-key", &key)], body.clone()))
                .await
            {
                Some(reply) if reply.status != 503 => break reply.accepted(),
                _ => self.dawdle().await,
            }
        };
        self.model.borrow_mut().requests.push(Request { id, rows });
    }

    async fn storm(&self, is_slow: bool, discards: bool) {
        let app = &self.app;
        app.faults.set(weather(Rng::with_seed(self.draw(u64::MAX)), is_slow));
        let request = async || {
            self.send(if self.draw(40) == 0 && self.keys < 300 {
                501 + self.draw(20)
            } else {
                self.draw(14)
            })
            .await
        };
        request().await;
        let sender = async {
            for _ in 0..self.draw(3) {
                self.dawdle().await;
                request().await;
            }
        };
        let process = async || {
            let run = if is_slow { Run::within(Duration::from_secs(180)) } else { self.run() };
            app.with_workers(app.killable(app.processor.process(&run))).await;
        };
        let retry = async || drop(app.killable(app.retrier.retry(&self.run())).await);
        // Schedules deliver at least once, so some ticks come twice at the same moment.
        let schedule = async |ticks| {
            for _ in 0..ticks {
                self.dawdle().await;
                futures::future::join_all((0..=self.draw(2)).map(|_| process())).await;
                self.dawdle().await;
                futures::future::join_all((0..=self.draw(2)).map(|_| retry())).await;
            }
        };
        let operator = async {
            for _ in 0..self.draw(3) {
                self.dawdle().await;
                let mut run = self.run();
                match self.draw(4) {
                    0 => drop(app.killable(app.operator.replay(&run)).await),
                    1 if discards => {
                        run.selection.code = Some("wrong_type".into());
                        app.killable(app.operator.discard(&run)).await;
                    }
                    _ => drop(app.killable(app.operator.redrive(&run)).await),
                }
            }
        };
        futures::join!(sender, schedule(2), schedule(1), operator);
        app.faults.clear();
        // Calls that were given up on may still land.
        sleep(Duration::from_secs(60)).await;
    }

    /// DynamoDB deletes some of the expired items, as its TTL does.
    async fn let_a_month_pass(&self) {
        let app = &self.app;
        sleep(Duration::from_secs(31 * 86_400)).await;
        let mut items = app.stores.scan("forebay-state").await;
        items.sort_by_key(|item| format!("{:?}{:?}", item["pk"], item["sk"]));
        for item in items {
            let expiry =
                item.get("expiresAt").map(|time| time.as_n().unwrap().parse::<i64>().unwrap());
            if expiry.is_some_and(|time| time < app.clock.now().as_second()) && self.draw(4) > 0 {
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

/// One storm's faults.
fn weather(mut random: Rng, is_slow: bool) -> impl FnMut(&Call) -> Fault {
    let chance = if is_slow { 1 } else { *random.choice(&[2, 8, 20]).unwrap() };
    let row_chance = if is_slow { 5 } else { *random.choice(&[0, 40, 75]).unwrap() };
    // Leases only save work, so in half of the storms every run gets one.
    let leases_are_void = random.bool();
    move |call| {
        if call.store == Store::Lambda {
            return call.latency_bound();
        }
        if leases_are_void
            && call.json["Key"]["pk"]["S"].as_str().is_some_and(|key| key.starts_with("lease#"))
        {
            return Fault::Reply(200, "{}".into());
        }
        if random.u8(..100) >= chance {
            let code = if random.u8(..6) == 0 && !is_slow { THROTTLED } else { INTERNAL };
            return match call.failing_rows(|_| (random.u8(..100) < row_chance).then_some(code)) {
                Fault::None if is_slow => call.latency_bound(),
                Fault::None => Fault::Slow(Duration::from_millis(random.u64(..8).pow(3))),
                fault => fault,
            };
        }
        match random.u8(..9) {
            0 => Fault::Throttle,
            1 => Fault::ServerError,
            2 => Fault::Timeout,
            3 => Fault::LostReply,
            4 => Fault::LandsLate(Duration::from_millis(random.u64(..20_000))),
            5 => Fault::Inside200(vec![Some(INTERNAL); call.rows.len()]),
            6 => Fault::Denied,
            7 => Fault::KillBefore,
            _ => Fault::KillAfter,
        }
    }
}
