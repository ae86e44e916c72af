//! Tests of `cancel` and `reset`, including a kill at each of their calls.

use forebay_core::DatasetName;
use forebay_tests::{App, faults::Fault, mirror::*};

use crate::support::*;

fn dataset_name() -> DatasetName {
    "d".parse().unwrap()
}

async fn cancel(app: &App, id: &str) {
    app.operator.cancel(id.parse().unwrap(), &all_requests()).await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn unwritten_rows_are_kept_as_cancelled_and_left_out_unless_their_request_is_named() {
    let app = App::start(&catalogue("replace", "")).await;
    app.faults.fail_rows_with(&[r#""b""#]);
    let retrying = app.send_rows(1, "a=1 b=1").await;
    app.process().await;
    app.faults.clear();
    app.operator.set_paused(&dataset_name(), true).await.unwrap();
    let pending = app.send_rows(1, &many(0..600, 1)).await;
    let other = app.send_rows(1, "c=1").await;

    cancel(&app, &retrying).await;
    cancel(&app, &pending).await;

    assert_eq!(rejections(&app, &retrying).await, ["1 cancelled -"]);
    assert_eq!(app.summary(&pending).await, "completed_with_errors: 600 rejected");
    assert_eq!(app.summary(&other).await, "pending");
    app.operator.set_paused(&dataset_name(), false).await.unwrap();
    let redriven = app.operator.redrive(&all_requests()).await;
    let replayed = app.operator.replay(&all_requests()).await;
    app.process().await;
    assert_eq!([&redriven, &replayed].map(|report| report.datasets["d"].left_out.len()), [2, 2]);
    assert_eq!(app.prices().await, "a=1 c=1");

    app.operator.redrive(&only_request(&retrying)).await;
    assert_eq!(app.prices().await, "a=1 b=1 c=1");
    app.operator.replay(&only_request(&pending)).await;
    assert_eq!(app.process().await.rows().written, 600);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_snapshot_removes_nothing_more_and_its_replay_under_way_stops_too() {
    let app = App::start(&catalogue("replace", SNAPSHOTS)).await;
    app.apply_snapshot(1, "a=1 b=1 c=1").await;
    app.faults.fail_rows_with(&[r#""c""#]);
    let begun = app.send_snapshot(2, "a=2 b=1").await;
    app.process().await;
    app.faults.clear();
    cancel(&app, &begun).await;
    let unread = app.send_snapshot(3, "a=3 c=1").await;
    cancel(&app, &unread).await;
    app.process().await;
    assert_eq!(app.prices().await, "a=2 b=1 c=1");
    assert_eq!(
        app.apply_rows(2, "d=2").await,
        "completed: 1 written",
        "the unread snapshot has set no watermark"
    );

    let last = app.send_rows(4, "e=4").await;
    app.process().await;
    app.operator.replay(&only_request(&last)).await;
    cancel(&app, &last).await;
    assert_eq!(app.process().await.rows().written, 0);
}

#[tokio::test(start_paused = true)]
async fn a_reset_keeps_the_values_and_lets_any_row_above_the_watermark_win() {
    for write in WRITE_MODES {
        let app = App::start(&catalogue(write, &format!("{DELETES}{SNAPSHOTS}"))).await;
        app.apply_snapshot(5, "a=5 b=5 c=5").await;
        app.apply_rows(9000, "a=9 -b c=9").await;
        for key in ["a", "b"] {
            assert!(
                app.operator
                    .reset(&dataset_name(), &sku(key), &all_requests())
                    .await
                    .unwrap()
                    .watermark_remains
            );
        }
        assert_eq!(app.prices().await, "a=9 c=9");
        assert_eq!(app.apply_rows(4, "a=4").await, "completed: 1 superseded");
        app.apply_rows(6, "a=6 b=6 c=6").await;
        assert_eq!(app.prices().await, "a=6 b=6 c=9");

        app.post("d/requests?param.rev=9&param.shop=south", &[], products("a=9 -b"))
            .await
            .accepted();
        app.process().await;
        let reset = app.operator.reset_scope(&dataset_name(), &[], &all_requests()).await.unwrap();
        assert_eq!((reset.items, reset.deletes, reset.watermark), (3, 0, true));
        app.post("d/requests?param.rev=1&param.shop=south", &[], products("a=1 b=1"))
            .await
            .accepted();
        app.apply_rows(1, "c=1").await;
        assert_eq!(app.prices().await, "a=6 b=6 c=1 south/a=9");
    }
}

/// A mistyped version has made a price impossible to update, deleted an item and set a watermark.
/// The operator repeats any step that is killed.
#[tokio::test(start_paused = true)]
async fn cancel_reset_and_one_replay_repair_a_scope_despite_a_kill_at_any_call() {
    for kill in [Fault::KillBefore, Fault::KillAfter] {
        for target in 1.. {
            let app = App::start(&catalogue("replace", &format!("{DELETES}{SNAPSHOTS}"))).await;
            app.send_rows(1, "a=1 b=1 c=1").await;
            let done = app.send_snapshot(9000, "a=9 -b c=1").await;
            app.send_rows(2, "a=2").await;
            app.process().await;
            let pending = app.send_rows(9001, "c=9").await;

            kill_at(&app, target, &kill);
            let operator = &app.operator;
            let run = all_requests_recreating_items();
            let mut kills = 0;
            for step in 0..4 {
                let take_step = async || match step {
                    0 | 1 => cancel(&app, [&done, &pending][step]).await,
                    2 => drop(operator.reset_scope(&dataset_name(), &[], &run).await.unwrap()),
                    _ => drop(operator.replay(&run).await),
                };
                while app.killable(take_step()).await.is_none() {
                    kills += 1;
                    wait(60).await;
                }
            }
            app.faults.clear();
            app.process().await;
            assert_eq!(app.prices().await, "a=2 b=1 c=1", "{kill:?} call {target}");
            assert_eq!(
                rejections(&app, &pending).await,
                ["0 cancelled -"],
                "{kill:?} call {target}"
            );
            if kills == 0 {
                assert!(target > 40, "only {target} calls were reached");
                println!("{kill:?} each of {} calls", target - 1);
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_reset_the_newest_snapshot_is_replayed_first_so_older_ones_have_no_effect() {
    let app = App::start(&catalogue("replace", SNAPSHOTS)).await;
    for day in 0..6 {
        app.apply_snapshot(day, &many(day as usize * 11..day as usize * 11 + 60, day as u8)).await;
    }
    let correct_prices = app.prices().await;
    let wrong = app.send_snapshot(9000, &many(55..115, 9)).await;
    app.process().await;

    cancel(&app, &wrong).await;
    app.operator.reset_scope(&dataset_name(), &[], &all_requests()).await.unwrap();
    app.operator.replay(&all_requests()).await;
    let report = app.process().await;

    assert_eq!((report.datasets["d"].failed_requests, report.rows().written), (0, 60));
    assert_eq!(app.prices().await, correct_prices);
}
