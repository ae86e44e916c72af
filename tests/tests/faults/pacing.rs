//! Tests that the table is neither flooded nor left idle. Rates are in simulated time.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use forebay_tests::{
    App, DATASET,
    faults::{Fault, THROTTLED},
    records,
};
use tokio::time::Instant;

/// Makes the table accept `rate` writes a second, with a burst capacity of `burst` writes.
pub fn limit_table(app: &App, rate: f64, burst: f64) {
    let (mut tokens, mut filled_at) = (burst, Instant::now());
    app.faults.set(move |call| {
        tokens = burst.min(
            tokens
                + rate * std::mem::replace(&mut filled_at, Instant::now()).elapsed().as_secs_f64(),
        );
        call.failing_rows(|_| {
            if tokens < 1.0 {
                return Some(THROTTLED);
            }
            tokens -= 1.0;
            None
        })
    });
}

async fn drain_limited_table(rows: usize, rows_per_request: usize, burst: f64) {
    let app = App::start(DATASET).await;
    for first in (0..rows).step_by(rows_per_request) {
        app.send(records(first..first + rows_per_request)).await;
    }
    limit_table(&app, 300.0, burst);
    let began = Instant::now();
    let report = &app.process().await.datasets["d"];

    let rate = report.rows.written as f64 / began.elapsed().as_secs_f64();
    let throttled = report.writes_throttled as f64 / report.writes_sent as f64;
    println!(
        "{rows_per_request} rows a request, burst {burst}: {rate:.0} rows/s, {:.1}% throttled, \
         {} set aside",
        throttled * 100.0,
        report.rows.retrying
    );
    assert!(rate >= 240.0 && throttled < 0.2 && report.rows.retrying * 100 < rows as u64);
    app.retry().await;
    assert_eq!(app.stores.count("forebay").await, rows);
}

#[tokio::test(start_paused = true)]
async fn a_table_of_300_writes_a_second_is_kept_busy_and_rarely_throttled() {
    drain_limited_table(6000, 60, 300.0).await;
}

#[tokio::test(start_paused = true)]
#[ignore = "slow without optimisation"]
async fn a_table_is_kept_busy_and_rarely_throttled_with_one_large_request_or_little_burst() {
    for (rows_per_request, burst) in [(6000, 300.0), (60, 30.0), (6000, 30.0)] {
        drain_limited_table(6000, rows_per_request, burst).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_pace_recovers_when_throttling_ends() {
    let app = App::start(DATASET).await;
    app.send(records(0..3000)).await;
    limit_table(&app, 20.0, 20.0);
    let began = Instant::now();
    let lift = async {
        crate::wait(5).await;
        app.faults.clear();
    };
    let (report, ()) = tokio::join!(app.process(), lift);

    assert_eq!(report.rows().written, 3000);
    assert!(
        began.elapsed() < Duration::from_secs(20),
        "at the throttled rate it would take 150 s, and took {:?}",
        began.elapsed()
    );
}

#[tokio::test(start_paused = true)]
async fn process_and_retry_share_one_cap() {
    let mut app = App::start(DATASET).await;
    app.faults.fail_rows_with(&["row-"]);
    app.ingest(records(0..300)).await;
    app.change_settings(&format!("{DATASET}max_writes_per_second = 200"));
    for request in 5..35 {
        app.send(records(request * 60..request * 60 + 60)).await;
    }
    let sent = Arc::new(Mutex::new(Vec::new()));
    let log = sent.clone();
    app.faults.set(move |call| {
        log.lock().unwrap().extend(call.rows.iter().map(|_| Instant::now()));
        Fault::None
    });
    let (processed, retried) = tokio::join!(app.process(), app.retry());

    assert_eq!((processed.rows().written, retried.rows().written), (1800, 300));
    let sent = sent.lock().unwrap();
    let rate = sent.len() as f64 / (sent[sent.len() - 1] - sent[0]).as_secs_f64();
    let busiest = sent
        .iter()
        .map(|from| {
            sent.iter().filter(|at| (*from..*from + Duration::from_secs(1)).contains(at)).count()
        })
        .max()
        .unwrap();
    println!("cap 200: {rate:.0} rows/s, and {busiest} in the busiest second");
    assert!((180.0..=220.0).contains(&rate) && busiest <= 220);
}

#[tokio::test(start_paused = true)]
async fn the_cap_counts_write_units_even_when_one_row_outlasts_a_run() {
    let app = App::start(&format!("{DATASET}max_writes_per_second = 1")).await;
    let id = app
        .send(records(0..3).replace("\"n\"", &format!(r#""big":"{}","n""#, "x".repeat(100_000))))
        .await;
    let mut written = Vec::new();
    for _ in 0..4 {
        tokio::join!(crate::wait(60), async {
            written.push(app.processor.process(&crate::within(50)).await.unwrap().rows().written)
        });
    }
    assert_eq!(written, [1, 1, 0, 1], "98 units a row");
    assert_eq!(app.summary(&id).await, "completed: 3 written");
}

#[tokio::test(start_paused = true)]
async fn rows_whose_stored_items_are_large_are_written_a_few_at_a_time() {
    let merge = "write = 'merge'\nunknown_fields = 'drop'\nversion = 'n'\nfields.note = { type = 'string' }";
    let app = App::start(&format!("{DATASET}{merge}")).await;
    let rows = |n: u8, note: &str| {
        let row = |id| serde_json::json!({"id": id, "ts": 1, "n": n, "note": note});
        (0..30).map(row).collect::<serde_json::Value>().to_string()
    };
    app.ingest(rows(2, &"x".repeat(140_000))).await;
    let id = app.send(rows(1, "")).await;

    // A write whose condition fails returns the whole stored item.
    let sent = Arc::new(Mutex::new(std::collections::BTreeMap::<Instant, usize>::new()));
    let log = sent.clone();
    app.faults.set(move |call| {
        *log.lock().unwrap().entry(Instant::now()).or_default() += call.rows.len();
        Fault::None
    });
    app.process().await;

    assert_eq!(app.summary(&id).await, "completed: 30 superseded");
    assert!(sent.lock().unwrap().values().all(|rows| *rows <= 3), "{sent:?}");
}
