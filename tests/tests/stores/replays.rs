//! Tests that a replay does not undo other repairs.

use forebay_tests::{
    App,
    faults::{Fault, Store},
    mirror::*,
};
use serde_json::json;

use crate::support::*;

async fn replay(app: &App) {
    app.operator.replay(&all_requests()).await;
    app.process().await;
}

async fn rejected_rows(app: &App) -> u64 {
    app.operator.queries().overview(&Default::default()).await.unwrap()[0].rejected
}

#[tokio::test(start_paused = true)]
async fn a_bad_row_is_kept_once_and_the_sender_sees_no_new_request() {
    let app = App::start(&catalogue("replace", "")).await;
    let id = app.send_rows(1, "a=1 b=x").await;
    app.process().await;
    for _ in 0..2 {
        replay(&app).await;
        assert_eq!((rejected_rows(&app).await, app.stores.lines("rejected/").await.len()), (1, 1));
    }
    let listed = app.get("d/requests").await.json["requests"].take();
    assert_eq!(
        (listed.as_array().unwrap().len(), &listed[0]["requestId"]),
        (1, &id.clone().into())
    );
    let originals =
        app.receipts().await.into_iter().map(|receipt| receipt.replay_of.map(|id| id.to_string()));
    assert_eq!(Vec::from_iter(originals), [None, Some(id.clone()), Some(id)]);
}

#[tokio::test(start_paused = true)]
async fn a_row_that_only_the_new_settings_reject_is_kept_once_too() {
    let settings = catalogue("replace", "");
    let mut app = App::start(&settings).await;
    app.apply_rows(1, "a=1 b=1.5").await;
    app.change_settings(&settings.replace("'number', required", "'integer', required"));
    for _ in 0..3 {
        replay(&app).await;
        assert_eq!(rejected_rows(&app).await, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_discarded_row_stays_out_for_as_long_as_the_archive_has_it() {
    let settings = catalogue("replace", "");
    let mut app = App::with_variables(&settings, &[("FOREBAY_RECEIPT_DAYS", "2")]).await;
    app.apply_rows(1, "a=1 b=x").await;
    app.operator.discard(&all_requests()).await;
    replay(&app).await;
    assert_eq!(app.stores.keys("rejected/").await, [""; 0]);

    wait(20 * 86_400).await;
    app.change_settings(&settings.replace("'number', required", "'string', required"));
    replay(&app).await;
    assert_eq!(app.prices().await, "a=\"1\"");
}

#[tokio::test(start_paused = true)]
async fn one_replay_is_enough_after_a_version_is_corrected() {
    for write in WRITE_MODES {
        let correct_settings = catalogue(write, DELETES);
        let mut app =
            App::start(&correct_settings.replace("param = 'rev'", "param = 'o', default = 500"))
                .await;
        for (rev, rows) in [(3, "a=3 b=3 -c"), (2, "a=2 -b c=2")] {
            app.apply_rows(rev, rows).await;
        }
        assert_eq!(app.prices().await, "a=2 c=2");
        app.change_settings(&correct_settings);
        // The wrong version let a delete remove `b`. A replay cannot tell that from a delete by the
        // table's owner, so it must be told to recreate items.
        app.operator.replay(&all_requests_recreating_items()).await;
        // The replay with the higher version is processed first, as can happen when workers share a
        // backlog.
        let first = app.receipts().await[2].request_id.to_string();
        app.processor.process(&only_request(&first)).await.unwrap();
        app.process().await;
        assert_eq!(app.prices().await, "a=3 b=3", "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_sender_and_until_filters_narrow_both_a_replay_and_a_list() {
    let app = App::start(&dataset("inbox = true", "[senders.acme]\ndatasets = ['d']")).await;
    let first = app.send(ONE_ROW).await;
    app.drop_file("d/acme/a.json", ONE_ROW).await;
    wait(10).await;
    let mut run = all_requests();
    run.selection.until = Some(app.clock.now());
    run.selection.sender = "default".parse().ok();
    wait(1).await;
    app.ingest(ONE_ROW).await;

    let listed = app.requests(&run.selection, None, 10).await;
    let replayed = app.operator.replay(&run).await.datasets.remove("d").unwrap().replays;

    assert_eq!(
        Vec::from_iter(listed.iter().map(|receipt| receipt.request_id.to_string())),
        [first.as_str()]
    );
    assert_eq!(Vec::from_iter(replayed.keys().map(ToString::to_string)), [first]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_read_that_comes_in_many_pages_is_not_taken_for_throttling() {
    let app = App::start(&catalogue("replace", "")).await;
    app.apply_rows(1, &many(0..60, 1)).await;
    app.faults.set(|call| {
        if (call.store, call.operation.as_str()) != (Store::DataTable, "BatchGetItem") {
            return Fault::None;
        }
        // Each reply says that one key has no item, and leaves the other keys for the next.
        let mut left = call.json["RequestItems"].clone();
        left["forebay"]["Keys"].as_array_mut().unwrap().remove(0);
        Fault::Reply(200, json!({"Responses": {}, "UnprocessedKeys": left}).to_string())
    });

    let report = &app.operator.replay(&all_requests()).await.datasets["d"];

    assert_eq!((report.not_recreated, report.problems.len()), (60, 0), "{report:?}");
}
