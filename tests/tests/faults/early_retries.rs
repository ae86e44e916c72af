//! Tests of `retry_after`, which retries failed rows before the daily run does.

use forebay_tests::{App, DATASET, faults::INTERNAL, records};

use crate::{kill_at_every_call, wait};

const AGES: &str = r#"retry_after = ["1m", "10m", "1h"]"#;

/// Runs `process` once a minute for `minutes`, and returns the minutes in which it tried a row.
async fn minutes_with_an_attempt(app: &App, minutes: u64) -> Vec<u64> {
    let mut tried = Vec::new();
    for minute in 1..=minutes {
        wait(60).await;
        app.faults.take_calls();
        app.process().await;
        let calls = app.faults.take_calls();
        if calls.iter().any(|call| !call.rows.is_empty()) {
            tried.push(minute);
        }
    }
    tried
}

#[tokio::test(start_paused = true)]
async fn failed_rows_are_tried_at_each_age_and_use_up_no_retry_run() {
    let app = App::start(&format!("{DATASET}{AGES}\nmax_retry_runs = 2")).await;
    app.faults.fail_rows_with(&["row-2\""]);
    let id = app.send(records(0..4)).await;
    app.process().await;

    assert_eq!(minutes_with_an_attempt(&app, 65).await, [1, 10, 60]);
    assert_eq!(app.stores.keys("pending/").await, [""; 0]);
    app.retry().await;
    assert_eq!(app.summary(&id).await, "retrying: 3 written, 1 retrying");
    app.retry().await;
    assert_eq!(app.summary(&id).await, "completed_with_errors: 3 written, 1 rejected");
}

#[tokio::test(start_paused = true)]
async fn early_retries_end_on_success_and_those_missed_during_a_pause_become_one_attempt() {
    let app = App::start(&format!("{DATASET}{AGES}")).await;
    let name = "d".parse().unwrap();
    app.faults.fail_rows_with(&["row-2\"", "row-510\""]);
    let id = app.send(records(0..520)).await;
    app.process().await;
    app.operator.set_paused(&name, true).await.unwrap();
    assert_eq!(minutes_with_an_attempt(&app, 15).await, [0; 0]);
    app.operator.set_paused(&name, false).await.unwrap();
    assert_eq!(minutes_with_an_attempt(&app, 5).await, [1]);

    app.faults.clear();
    assert_eq!(minutes_with_an_attempt(&app, 45).await, [40]);
    assert_eq!(app.summary(&id).await, "completed: 520 written");
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn with_a_kill_at_any_call_a_failed_row_still_needs_no_daily_retry() {
    kill_at_every_call(30, async |mut kill| {
        let app = App::start(&format!("{DATASET}retry_after = ['1m', '5m']")).await;
        let id = app.send(records(0..4)).await;
        let context = format!("{kill:?}");
        let began = tokio::time::Instant::now();
        app.faults.set(move |call| {
            let fails = |row: &str| row.contains("row-2\"") && began.elapsed().as_secs() < 200;
            kill.on_call()
                .unwrap_or_else(|| call.failing_rows(|row| fails(row).then_some(INTERNAL)))
        });
        let mut was_killed = false;
        for _ in 0..9 {
            was_killed |= app.killable(app.process()).await.is_none();
            wait(60).await;
        }
        app.faults.clear();
        assert_eq!(app.summary(&id).await, "completed: 4 written", "{context}");
        assert_eq!(app.stores.count("forebay").await, 4, "{context}");
        assert_eq!(app.stores.keys("pending/").await, [""; 0], "{context}");
        was_killed
    })
    .await;
}
