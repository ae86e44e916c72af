//! Tests that a replay does not undo the changes of the table's owner, unless it is told to
//! recreate items.

use aws_sdk_dynamodb::types::AttributeValue::S;
use forebay_core::{DatasetReport, RunOptions};
use forebay_tests::{App, mirror::*};

use crate::support::*;

/// Replays and processes the selected requests. Returns the command's report, and the outcome of
/// the last replay.
async fn replay(app: &App, run: &RunOptions) -> (DatasetReport, String) {
    let report = app.operator.replay(run).await.datasets.remove("d").unwrap();
    app.process().await;
    let last = app.receipts().await.pop().unwrap().request_id.to_string();
    (report, app.outcome(&last).await)
}

async fn delete(app: &App, sku: &str) {
    let call = app.stores.dynamodb.delete_item().table_name("forebay");
    call.key("pk", S("north".into())).key("sk", S(sku.into())).send().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn items_that_the_owner_has_deleted_or_put_are_left_alone() {
    for write in WRITE_MODES {
        let app = App::start(&catalogue(write, "")).await;
        app.apply_rows(1, "a=1 b=1 c=1").await;
        delete(&app, "a").await;
        app.put_foreign("north", "b").await;

        let (report, outcome) = replay(&app, &all_requests()).await;
        assert_eq!((report.not_recreated, report.not_recreated_unsure), (2, 0));
        assert_eq!(outcome, "completed: 1 written, 2 skipped; not_recreated");
        assert_eq!(app.prices().await, "c=1");

        assert_eq!(replay(&app, &all_requests_recreating_items()).await.1, "completed: 3 written");
        assert_eq!(app.prices().await, "a=1 b=1 c=1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_replayed_delete_leaves_the_item_that_the_owner_has_put_since() {
    let app = App::start(&catalogue("replace", DELETES)).await;
    app.apply_rows(1, "a=1").await;
    app.apply_rows(2, "-a").await;
    app.put_foreign("north", "a").await;
    replay(&app, &all_requests()).await;
    assert_eq!(app.stores.items().await["north/a"]["other"], "theirs");
}

#[tokio::test(start_paused = true)]
async fn a_replay_under_corrected_settings_creates_the_missing_items_only_once() {
    let right = catalogue("replace", "");
    let wrong_key = right.replace("'{sku}'", "'X{sku}'");
    let wrong_skip = catalogue("replace", "skip_when = { field = 'sku', in = ['a', 'b'] }");
    let wrong_type = right.replace("'number', required", "'date', required");
    for wrong in [wrong_key, wrong_skip, wrong_type] {
        let mut app = App::start(&wrong).await;
        app.apply_rows(1, "a=1 b=1").await;
        app.change_settings(&right);
        assert_eq!(replay(&app, &all_requests()).await.1, "completed: 2 written");
        delete(&app, "a").await;
        assert_eq!(
            replay(&app, &all_requests()).await.1,
            "completed: 1 written, 1 skipped; not_recreated"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_superseded_row_does_not_bring_back_an_older_state() {
    let app = App::start(&catalogue("replace", "")).await;
    app.apply_rows(2, "a=2").await;
    assert_eq!(app.apply_rows(1, "a=1").await, "completed: 1 superseded");
    delete(&app, "a").await;
    replay(&app, &all_requests()).await;
    assert_eq!(app.prices().await, "");
}

#[tokio::test(start_paused = true)]
async fn a_replay_says_when_it_cannot_tell_whether_a_row_was_written() {
    let app = App::start(&catalogue("replace", "")).await;
    app.apply_rows(1, "a=1 b=1").await;
    let state = &app.stores.variables["FOREBAY_STATE_TABLE"];
    // This simulates the receipt's expiry, which can happen if the archive is kept for longer than
    // receipts are.
    for item in app.stores.scan(state).await {
        let call = app.stores.dynamodb.delete_item().table_name(state);
        call.key("pk", item["pk"].clone()).key("sk", item["sk"].clone()).send().await.unwrap();
    }
    delete(&app, "a").await;
    let (report, _) = replay(&app, &all_requests()).await;
    assert_eq!(
        (report.not_recreated, report.not_recreated_unsure, app.prices().await),
        (0, 1, "b=1".into())
    );
}
