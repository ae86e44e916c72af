//! Tests that runs end in time, later runs resume, and leases keep overlapping runs apart.

use std::time::Duration;

use forebay_tests::{
    App, DATASET,
    faults::{Fault, Store},
    records,
};
use tokio::time::Instant;

use crate::{wait, within};

#[tokio::test(start_paused = true)]
async fn a_run_commits_before_its_deadline_and_the_next_resumes_in_mid_chunk() {
    let app = App::start(&format!("{DATASET}max_writes_per_second = 100")).await;
    let id = app.send(records(0..1200)).await;
    app.faults.take_calls();
    let mut runs = 0;
    while app.receipt(&id).await["status"] != "completed" {
        let began = Instant::now();
        assert!(app.processor.process(&within(5)).await.unwrap().rows().written > 0);
        assert!(began.elapsed() < Duration::from_secs(5));
        assert_eq!(app.receipt(&id).await["rows"]["written"], app.stores.count("forebay").await);
        runs += 1;
    }
    assert!(runs >= 3);
    assert!(
        app.faults.take_calls().iter().map(|call| call.rows.len()).sum::<usize>() < 1230,
        "few rows are written twice"
    );
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_run_returns_in_time_whichever_call_hangs() {
    for hang_from in 1..45 {
        let app = App::start(DATASET).await;
        app.send(records(0..5).replace(r#""row-1""#, "null")).await;
        let mut calls = 0;
        app.faults.set(move |call| {
            calls += 1;
            if calls >= hang_from {
                Fault::Timeout
            } else {
                call.failing_rows(|row| row.contains("row-2\"").then_some("InternalServerError"))
            }
        });
        let began = Instant::now();
        drop(app.processor.process(&within(2)).await);
        assert!(began.elapsed() < Duration::from_secs(2), "process, from call {hang_from}");
        let began = Instant::now();
        drop(app.retrier.retry(&within(2)).await);
        assert!(began.elapsed() < Duration::from_secs(2), "retry, from call {hang_from}");
    }
}

#[tokio::test(start_paused = true)]
async fn scheduled_runs_finish_a_retry_pass_and_count_one_attempt_for_each_row() {
    let app = App::start(DATASET).await;
    app.faults.fail_rows_with(&["row-"]);
    let id = app.send(records(0..120)).await;
    app.process().await;
    app.faults.set(|call| {
        match call.failing_rows(|row| row.contains("row-0\"").then_some("InternalServerError")) {
            Fault::None if !call.rows.is_empty() => Fault::Slow(Duration::from_millis(500)),
            fault => fault,
        }
    });

    assert!(app.retrier.retry(&within(4)).await.unwrap().datasets["d"].unfinished);
    for _ in 0..6 {
        wait(60).await;
        app.processor.process(&within(4)).await.unwrap();
    }
    assert_eq!(app.summary(&id).await, "retrying: 119 written, 1 retrying");
    assert_eq!(
        app.stores.lines("failed/").await.iter().map(|line| &line["attempts"]).collect::<Vec<_>>(),
        [1]
    );
    assert_eq!(app.stores.keys("pending/").await, [""; 0], "the retry pass is over");
}

#[tokio::test(start_paused = true)]
async fn overlapping_scheduled_runs_do_not_repeat_work_even_if_one_is_long() {
    let app = App::start(&format!("{DATASET}max_writes_per_second = 1")).await;
    app.send(records(0..100)).await;
    let tick = async |delay| {
        wait(delay).await;
        app.process().await.datasets["d"].busy
    };
    assert_eq!(tokio::join!(tick(0), tick(1), tick(60)), (false, true, true));
    assert_eq!(app.faults.take_calls().iter().map(|call| call.rows.len()).sum::<usize>(), 100);
}

#[tokio::test(start_paused = true)]
async fn a_killed_runs_lease_ends_within_a_minute_or_just_after_its_deadline() {
    for (time, free_after) in [(900, 46), (5, 7)] {
        let app = App::start(DATASET).await;
        let id = app.send(records(0..2)).await;
        app.faults.set(|call| if call.rows.is_empty() { Fault::None } else { Fault::KillBefore });
        assert!(app.killable(app.processor.process(&within(time))).await.is_none());
        app.faults.clear();

        assert!(app.process().await.datasets["d"].busy);
        wait(free_after).await;
        app.process().await;
        assert_eq!(app.summary(&id).await, "completed: 2 written");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_stops_a_run_that_is_under_way_and_holds_retries() {
    let app = App::start(&format!("{DATASET}max_writes_per_second = 2")).await;
    let id = app.send(records(0..60)).await;
    let dataset = "d".parse().unwrap();
    app.faults.fail_rows_with(&["row-0\""]);
    let pause = async {
        wait(1).await;
        app.operator.set_paused(&dataset, true).await.unwrap();
    };
    assert!(tokio::join!(app.process(), pause).0.datasets["d"].paused);
    assert!(app.stores.count("forebay").await < 25);

    app.faults.clear();
    app.faults.take_calls();
    tokio::join!(app.process(), app.retry());
    assert!(
        app.faults
            .take_calls()
            .iter()
            .all(|call| call.store != Store::DataTable || call.rows.is_empty())
    );
    app.operator.set_paused(&dataset, false).await.unwrap();
    app.process().await;
    assert_eq!(app.summary(&id).await, "completed: 60 written");
}
