//! Tests of undo at scale, which also print its time and its calls.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use forebay_core::{RepairKind, RunOptions};
use forebay_tests::{App, faults::Fault, mirror::*};

/// Returns the number of calls of each kind since the calls were last taken.
fn take_call_counts(app: &App) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for call in app.faults.take_calls() {
        *counts.entry(format!("{:?} {}", call.store, call.operation)).or_default() += 1;
    }
    counts
}

async fn process_everything(app: &App) {
    let run = RunOptions::within(Duration::from_secs(86_400));
    assert!(
        app.processor
            .process(&run)
            .await
            .unwrap()
            .datasets
            .values()
            .all(|report| !report.unfinished)
    );
    app.faults.take_calls();
}

#[tokio::test(start_paused = true)]
#[ignore = "writes 300,000 rows"]
async fn a_snapshot_of_100_000_rows_is_undone_although_the_first_attempt_is_killed_halfway() {
    let app = App::start(&catalogue("replace", UNGUARDED_SNAPSHOTS)).await;
    app.send_snapshot(1, &many(0..100_000, 1)).await;
    process_everything(&app).await;
    // It removes 10,000 items, equals 10,000, changes 80,000 and creates 10,000.
    let bad = app.send_snapshot(2, &(many(10_000..20_000, 1) + &many(20_000..110_000, 2))).await;
    process_everything(&app).await;
    app.send_rows(3, &many(50_000..51_000, 3)).await;
    process_everything(&app).await;

    let began = Instant::now();
    let mut rows = 0;
    app.faults.set(move |call| {
        rows += call.rows.len();
        if rows > 50_000 { Fault::KillAfter } else { Fault::None }
    });
    let repair = repair_of(RepairKind::Undo, &bad);
    assert!(app.killable(repair.run(&app.operator)).await.is_none());
    println!("the killed attempt: {:?}, {:#?}", began.elapsed(), take_call_counts(&app));
    app.faults.clear();
    let began = Instant::now();
    let undo = as_undo(repair.run(&app.operator).await.unwrap());
    println!("the second attempt: {:?}, {:#?}", began.elapsed(), take_call_counts(&app));

    assert!(undo.is_complete());
    assert!((48_000..49_000).contains(&(undo.restored + undo.deleted)), "{undo:?}");
    let expected = many(0..50_000, 1) + &many(50_000..51_000, 3) + &many(51_000..100_000, 1);
    let prices = app.prices().await;
    assert!(prices == expected.trim_end(), "the table has {} items", prices.split(' ').count());
}

#[tokio::test(start_paused = true)]
#[ignore = "sends 100,000 requests"]
async fn an_undo_among_100_000_requests_shows_its_progress_and_reads_each_object_once() {
    let app = App::start(&catalogue("replace", "")).await;
    for number in 0..100_000 {
        app.send_rows(1, &many(number..number + 1, 1)).await;
        if number % 5000 == 4999 {
            process_everything(&app).await;
        }
    }
    let bad = app.send_rows(2, &many(0..60, 2)).await;
    process_everything(&app).await;
    let objects = app.stores.keys("archive/").await.len();
    let requests_read = Arc::new(AtomicU64::new(0));
    let counter = requests_read.clone();
    let operator = app.operator.clone().with_observer(move |step| {
        counter.fetch_add(step.done.into(), Relaxed);
    });

    let began = Instant::now();
    let undo = as_undo(repair_of(RepairKind::Undo, &bad).run(&operator).await.unwrap());
    let calls = take_call_counts(&app);
    println!("with {objects} objects in the archive: {:?}, {calls:#?}", began.elapsed());

    assert_eq!((undo.restored, requests_read.load(Relaxed)), (60, 100_000));
    assert!(calls["Bucket GetObject"] < objects + 100);
}
