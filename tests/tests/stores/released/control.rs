//! Tests of the state items that hold runs back, as earlier releases stored them: leases with their
//! poison objects, the pause flag, and the rate slots of the write cap.

use forebay_tests::{
    App, DATASET,
    faults::{Fault, Store},
    records,
};
use serde_json::json;
use tokio::time::{Duration, Instant, sleep};

use super::fixture::{Fixture, MINUTE, Requests, fixtures};
use crate::support::{dataset, item_keys};

/// Sends one payload and starts `runs` scheduled runs, each of which dies if it reads the payload.
/// The fifth run is the third whose crash is attributed to the payload.
async fn crash_on_a_payload(app: &App, runs: usize) -> Requests {
    let id = app.send(records(0..1)).await;
    app.faults.set(|call| match call.operation.as_str() {
        "GetObject" => Fault::KillAfter,
        _ => Fault::None,
    });
    for _ in 0..runs {
        sleep(MINUTE).await;
        app.killable(app.process()).await;
    }
    vec![("suspect", id)]
}

/// Asserts that a new request is written at once, and that the poison payload is written only after
/// its delay.
async fn assert_only_the_poison_payload_waits(app: &App, fixture: &Fixture) {
    app.send(records(1..2)).await;
    let report = app.process().await;
    assert_eq!(item_keys(app).await, ["row-1/1"]);
    assert!(report.datasets["d"].problems[0].contains("3 runs died"), "{report:?}");

    sleep(MINUTE * 4).await;
    app.process().await;
    assert_eq!(app.summary(fixture.id("suspect")).await, "completed: 1 written");
    assert_eq!(item_keys(app).await, ["row-0/1", "row-1/1"]);
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_crash_is_attributed_to_the_payload_that_the_dead_run_recorded_in_its_lease() {
    let recipe = async |app: &mut App| crash_on_a_payload(app, 5).await;
    for fixture in fixtures("crashed-run", DATASET, recipe).await {
        let app = fixture.open().await;
        sleep(MINUTE).await;

        assert_only_the_poison_payload_waits(&app, &fixture).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_poison_payload_is_not_tried_again_until_its_delay_is_over() {
    let recipe = async |app: &mut App| crash_on_a_payload(app, 6).await;
    for fixture in fixtures("suspect", DATASET, recipe).await {
        assert_only_the_poison_payload_waits(&fixture.open().await, &fixture).await;
    }
}

/// The `programs` suite also passes this fixture's events to the `process` binary.
#[tokio::test(start_paused = true)]
async fn the_backlog_of_a_killed_leader_is_taken_over_once_its_lease_expires() {
    const REQUESTS: usize = 160;
    let recipe = async |app: &mut App| {
        for id in 0..REQUESTS {
            app.send(records(id..=id)).await;
        }
        let mut has_workers = false;
        app.faults.set(move |call| {
            has_workers |= call.store == Store::Lambda;
            let is_in_own_share = has_workers && !call.rows.is_empty();
            if is_in_own_share { Fault::KillBefore } else { call.slow_stores() }
        });
        assert!(app.killable(app.process()).await.is_none());
        Requests::new()
    };
    for fixture in fixtures("workers", DATASET, recipe).await {
        let app = fixture.open().await;
        let written = item_keys(&app).await;

        assert!(app.process().await.datasets["d"].busy);
        assert_eq!(item_keys(&app).await, written);

        sleep(MINUTE).await;
        app.process().await;
        assert_eq!(item_keys(&app).await.len(), REQUESTS);
        app.assert_drained().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_holds_until_it_is_lifted() {
    let name = "d".parse().unwrap();
    let recipe = async |app: &mut App| {
        app.operator.set_paused(&name, true).await.unwrap();
        vec![("held", app.send(records(0..1)).await)]
    };
    for fixture in fixtures("pause", DATASET, recipe).await {
        let app = fixture.open().await;

        assert!(app.process().await.datasets["d"].paused);
        assert_eq!(item_keys(&app).await, [""; 0]);

        app.operator.set_paused(&name, false).await.unwrap();
        app.process().await;
        assert_eq!(item_keys(&app).await, ["row-0/1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn no_row_is_written_during_a_rate_slot_that_is_already_reserved() {
    let recipe = async |app: &mut App| {
        // This item costs five write units, which reserve five seconds.
        let id = app.send(json!({"id": "a", "ts": 1, "text": "x".repeat(4500)}).to_string()).await;
        app.process().await;
        vec![("heavy", id)]
    };
    for fixture in fixtures("rate", &dataset("max_writes_per_second = 1", ""), recipe).await {
        let app = fixture.open().await;
        let began = Instant::now();

        app.ingest(records(0..1)).await;

        assert!(began.elapsed() > Duration::from_secs(4), "{:?}", began.elapsed());
        assert_eq!(item_keys(&app).await, ["a/1", "row-0/1"]);
    }
}
