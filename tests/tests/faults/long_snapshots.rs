//! Tests of snapshots that need several runs, or that meet faults.

use std::time::Duration;

use forebay_tests::{
    App,
    faults::{Fault, Store},
    mirror::{SNAPSHOTS, catalogue, many, products},
    token_hash,
};
use serde_json::{Value, json};

use crate::{wait, within};

fn without_limit(more: &str) -> String {
    catalogue("replace", &(SNAPSHOTS.replace(" }", ", max_deleted = '100%' }") + more))
}

/// Starts runs of `seconds` each until the request is finished, and returns their number.
async fn runs_until_done(app: &App, id: &str, seconds: u64) -> usize {
    for runs in 1..40 {
        app.processor.process(&within(seconds)).await.unwrap();
        if app.receipt(id).await["finishedAt"].is_string() {
            return runs;
        }
        wait(60).await;
    }
    panic!("{}", app.receipt(id).await);
}

/// Returns the number of pages that scope scans have read since the calls were last taken.
fn take_scan_pages(app: &App) -> usize {
    let calls = app.faults.take_calls();
    calls.iter().filter(|call| call.store == Store::DataTable && call.operation == "Query").count()
}

#[tokio::test(start_paused = true)]
async fn a_scope_scan_resumes_where_the_last_run_stopped() {
    let app = App::start(&without_limit("fields.text = { type = 'string' }")).await;
    let body = |skus: std::ops::Range<u32>| {
        skus.map(|sku| json!({"sku": sku, "price": 1, "text": "x".repeat(350_000)}))
            .collect::<Value>()
            .to_string()
    };
    app.post("d/requests?param.rev=1", &[], body(10..22)).await.accepted();
    app.post("d/requests?param.rev=1", &[], body(22..34)).await.accepted();
    app.process().await;
    let id = app.post("d/requests?param.rev=2&snapshot=true", &[], body(20..24)).await.accepted();
    app.faults.set(|call| {
        if call.store == Store::DataTable && call.operation == "Query" {
            Fault::Slow(Duration::from_secs(2))
        } else {
            Fault::None
        }
    });

    let runs = runs_until_done(&app, &id, 8).await;
    assert_eq!(app.outcome(&id).await, "completed: 4 unchanged; 20 removed");
    assert!(runs >= 4 && take_scan_pages(&app) <= 13 + runs, "{runs} runs");
    assert_eq!((app.stores.count("forebay").await, app.stores.keys("surveys/").await), (4, vec![]));
}

#[tokio::test(start_paused = true)]
async fn writes_and_removals_continue_over_several_runs_after_one_scope_scan() {
    let app = App::start(&without_limit("max_writes_per_second = 5")).await;
    app.apply_rows(1, &many(0..100, 1)).await;
    let id = app.send_snapshot(2, &(many(70..80, 1) + &many(80..140, 2))).await;
    take_scan_pages(&app);

    assert!(runs_until_done(&app, &id, 8).await >= 4);
    assert_eq!(app.outcome(&id).await, "completed: 60 written, 10 unchanged; 70 removed");
    assert_eq!((take_scan_pages(&app), app.stores.count("forebay").await), (1, 70));
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_scope_scan_that_was_made_under_other_settings_is_not_used() {
    let mut app = App::start(&without_limit("")).await;
    app.apply_rows(1, "xa=1").await;
    app.faults.fail_rows_with(&[r#""xa""#]);
    let id = app.send_snapshot(2, "a=1").await;
    app.process().await;
    assert_eq!(app.stores.keys("surveys/").await.len(), 1);

    // Under the new settings, the item that the scan found absent has the key of the row.
    app.change_settings(&without_limit("").replace("{sku}", "x{sku}"));
    app.faults.clear();
    app.process().await;
    assert_eq!(
        (app.outcome(&id).await, app.prices().await),
        ("completed: 1 written; 0 removed".into(), "a=1 xa=1".into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_removal_that_fails_keeps_the_snapshot_open_and_is_reported() {
    let app = App::start(&without_limit("")).await;
    app.apply_rows(1, "a=1 b=1 c=1").await;
    app.faults.fail_rows_with(&[r#""b""#]);
    let id = app.send_snapshot(2, "a=1").await;
    let report = app.process().await;

    assert!(report.datasets["d"].problems[0].contains("1 absent items"), "{report:?}");
    assert_eq!(app.outcome(&id).await, "processing: 1 unchanged; 0 removed");
    app.faults.clear();
    app.process().await;
    assert_eq!(app.outcome(&id).await, "completed: 1 unchanged; 2 removed");
}

#[tokio::test(start_paused = true)]
async fn a_scope_that_cannot_be_read_is_not_treated_as_empty() {
    let app = App::start(&without_limit("")).await;
    app.faults.set(|call| {
        if call.store == Store::DataTable && call.operation == "Query" {
            Fault::Denied
        } else {
            Fault::None
        }
    });
    let id = app.send_snapshot(2, "a=1").await;
    assert!(app.process().await.datasets["d"].table_unavailable);
    assert_eq!((app.outcome(&id).await, app.prices().await), ("pending".into(), "".into()));
}

#[tokio::test(start_paused = true)]
async fn a_scope_that_grows_after_the_guard_loses_nothing() {
    let app = App::start(&catalogue("replace", SNAPSHOTS)).await;
    app.apply_rows(1, "a=1").await;
    // The snapshot passes the guard but cannot raise its watermark, so older rows can still land.
    app.faults.set(|call| match call.json["ExpressionAttributeValues"].get(":to") {
        Some(_) => Fault::Denied,
        None => Fault::None,
    });
    let id = app.send_snapshot(3, "a=3").await;
    app.process().await;
    app.apply_rows(2, &many(0..50, 2)).await;
    assert_eq!(app.stores.count("forebay").await, 51);

    app.faults.clear();
    runs_until_done(&app, &id, 60).await;
    let receipt = app.receipt(&id).await;
    assert!(receipt["warnings"].to_string().contains("scope grew"), "{receipt}");
    assert_eq!(receipt["status"], "completed_with_errors");
    assert_eq!(receipt["snapshot"]["removed"], 0);
    assert_eq!(app.stores.count("forebay").await, 51);
}

#[tokio::test(start_paused = true)]
async fn a_senders_snapshot_waits_for_the_previous_one_and_is_checked_against_its_result() {
    let app =
        App::start(&catalogue("replace", &format!("{SNAPSHOTS}max_writes_per_second = 150"))).await;
    let whole = app.send_snapshot(1, &many(0..2600, 1)).await;
    let cut_off = app.send_snapshot(2, &many(0..2000, 1)).await;
    app.process().await;
    assert_eq!(app.outcome(&whole).await, "completed: 2600 written; 0 removed");
    assert_eq!(app.outcome(&cut_off).await, "failed; too_many_deletes");
}

#[tokio::test(start_paused = true)]
async fn a_large_snapshot_waits_for_an_earlier_small_one_that_is_slow_to_read() {
    let app = App::start(&catalogue("replace", SNAPSHOTS)).await;
    let whole = app.send_snapshot(1, &many(0..100, 1)).await;
    let padded = products(&many(0..50, 1)) + &" ".repeat(300_000);
    let cut_off = app.post("d/requests?param.rev=2&snapshot=true", &[], padded).await.accepted();
    let slow = whole.clone();
    app.faults.set(move |call| {
        if call.keys.iter().any(|key| key.contains(&slow)) {
            Fault::Slow(Duration::from_secs(1))
        } else {
            Fault::None
        }
    });
    app.process().await;
    assert_eq!(app.outcome(&whole).await, "completed: 100 written; 0 removed");
    assert_eq!(app.outcome(&cut_off).await, "failed; too_many_deletes");
}

#[tokio::test(start_paused = true)]
async fn one_senders_endless_scope_scan_holds_up_no_other_sender() {
    let senders = "snapshot = { scope = 'partition', senders = ['default', 'other'] }";
    let other =
        format!("[senders.other]\ndatasets = ['d']\ntoken_sha256 = ['{}']", token_hash("t"));
    let app = App::start(&(catalogue("replace", senders) + &other)).await;
    let slow = app.send_snapshot(1, "a=1").await;
    let route = "/v1/datasets/d/requests?param.rev=1&param.shop=south&snapshot=true";
    app.call("POST", route, &[("authorization", "Bearer t")], products("b=1")).await.accepted();
    app.faults.set(|call| {
        if call.operation == "Query" && call.json.to_string().contains("north") {
            Fault::Timeout
        } else {
            Fault::None
        }
    });
    app.processor.process(&within(8)).await.unwrap();
    assert_eq!(
        (app.outcome(&slow).await, app.prices().await),
        ("pending".into(), "south/b=1".into())
    );
}

#[tokio::test(start_paused = true)]
async fn rows_whose_rate_slots_outlast_the_send_deadline_are_all_written() {
    let settings = without_limit("max_writes_per_second = 5\nfields.text = { type = 'string' }");
    let app = App::start(&settings).await;
    let rows = (0..3).map(|sku| json!({"sku": sku, "price": 1, "text": "x".repeat(180_000)}));
    app.post("d/requests?param.rev=1", &[], rows.collect::<Value>().to_string()).await.accepted();
    app.process().await;
    assert_eq!(app.prices().await, "0=1 1=1 2=1");
}

#[tokio::test(start_paused = true)]
#[ignore = "slow without optimisation"]
async fn a_removal_that_keeps_failing_does_not_hold_up_removals_that_did_not_fit_in_memory() {
    let app = App::start(&without_limit("")).await;
    app.apply_rows(1, &many(0..16_000, 1)).await;
    app.faults.fail_rows_with(&[r#""p15999""#]);
    app.send_snapshot(2, &many(0..1, 1)).await;
    for _ in 0..4 {
        app.process().await;
        wait(400).await;
    }
    assert_eq!(app.stores.count("forebay").await, 2);
}

#[tokio::test(start_paused = true)]
#[ignore = "slow without optimisation"]
async fn more_absent_keys_than_are_held_in_memory_are_all_removed_even_if_a_part_is_lost() {
    for loses_parts in [false, true] {
        let app = App::start(&without_limit("max_writes_per_second = 500")).await;
        app.apply_rows(1, &many(0..22_000, 1)).await;
        let id = app.send_snapshot(2, &many(0..10, 1)).await;
        app.processor.process(&within(8)).await.unwrap();
        let mut parts = app.stores.keys("surveys/").await;
        parts.retain(|key| !key.ends_with("/survey"));
        assert!(parts.len() >= 2, "{parts:?}");
        for key in parts.iter().filter(|_| loses_parts) {
            app.stores
                .s3
                .delete_object()
                .bucket(app.stores.bucket())
                .key(key)
                .send()
                .await
                .unwrap();
        }
        runs_until_done(&app, &id, 30).await;
        assert!(loses_parts || app.outcome(&id).await == "completed: 10 unchanged; 21990 removed");
        assert_eq!(
            (app.stores.count("forebay").await, app.stores.keys("surveys/").await),
            (10, vec![])
        );
    }
}
