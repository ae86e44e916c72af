//! Tests of writing, setting aside, retrying and repairing rows, and of what each of those steps
//! leaves in the stores.

use std::time::Duration;

use forebay_core::RunOptions;
use forebay_tests::{
    App, DATASET,
    faults::{Call, Fault, Store, THROTTLED},
    records,
};
use serde_json::{Value, json};

fn versioned() -> String {
    format!("{DATASET}version = 'rev'")
}

fn merging() -> String {
    format!(
        "{DATASET}write = 'merge'\nunknown_fields = 'drop'\nfields.n = {{ type = 'number' }}\n\
         fields.note = {{ type = 'string' }}"
    )
}

fn all_requests_for_a_minute() -> RunOptions {
    RunOptions::within(Duration::from_secs(60))
}

/// Returns the number of rows sent, which is what DynamoDB bills, and the number of calls that
/// carried them.
fn writes(calls: &[Call]) -> (usize, usize) {
    let writes = calls.iter().filter(|call| !call.rows.is_empty());
    (writes.clone().map(|call| call.rows.len()).sum(), writes.count())
}

#[tokio::test(start_paused = true)]
async fn failed_rows_are_set_aside_and_a_retry_writes_them_without_overwriting_newer_rows() {
    let app = App::start(DATASET).await;
    app.faults.fail_rows_with(&["row-7\"", "row-30\""]);
    let id = app.send(records(0..60)).await;
    app.process().await;

    assert_eq!(app.summary(&id).await, "retrying: 58 written, 2 retrying");
    assert_eq!(app.stores.items().await.len(), 58);
    let lines = app.stores.lines("failed/d/").await;
    assert_eq!(lines.iter().map(|line| &line["row"]).collect::<Vec<_>>(), [7, 30]);
    assert_eq!(lines[0]["record"], json!({"id": "row-7", "ts": 1, "n": 7}));
    assert_eq!(lines[0]["error"]["code"], "write_failed");

    app.faults.clear();
    app.ingest(r#"{"id": "row-30", "ts": 1, "n": -1}"#).await;
    app.faults.take_calls();
    app.retry().await;

    assert_eq!(writes(&app.faults.take_calls()), (2, 2), "a retry makes one call for each row");
    assert_eq!(app.summary(&id).await, "completed: 59 written, 1 superseded");
    let items = app.stores.items().await;
    assert_eq!((&items["row-7/1"]["n"], &items["row-30/1"]["n"]), (&json!(7), &json!(-1)));
    assert_eq!(app.stores.archived().await.len(), 2);
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_late_retry_loses_to_a_higher_version() {
    let app = App::start(&versioned()).await;
    app.faults.fail_rows_with(&["nine"]);
    let first = app.send(r#"{"id": "a", "ts": 1, "rev": 9, "note": "nine"}"#).await;
    app.process().await;
    app.faults.clear();
    app.ingest(r#"{"id": "a", "ts": 1, "rev": 10}"#).await;
    app.retry().await;

    assert_eq!(app.stores.items().await["a/1"]["rev"], 10);
    assert_eq!(app.summary(&first).await, "completed: 1 superseded");
}

#[tokio::test(start_paused = true)]
async fn new_rows_go_in_batches_and_no_row_is_billed_twice() {
    for (settings, calls_when_resent) in [(DATASET.to_owned(), 60), (merging(), 5)] {
        let app = App::start(&settings).await;
        app.ingest(records(0..60)).await;
        assert_eq!(writes(&app.faults.take_calls()), (60, 5), "two sample rows and three batches");
        assert_eq!(app.ingest(records(0..60)).await["rows"]["written"], 60);
        assert_eq!(writes(&app.faults.take_calls()), (60, calls_when_resent));
        app.ingest(records(30..90)).await;
        assert_eq!(writes(&app.faults.take_calls()).0, 60, "half of these keys are new");
        assert_eq!(app.stores.items().await.len(), 90);
    }
}

#[tokio::test(start_paused = true)]
async fn after_many_new_requests_sample_rows_share_a_batch_and_still_detect_a_resent_request() {
    let app = App::start(DATASET).await;
    // The first hundred requests are in flight together, and the last five follow them.
    for request in (0..104).chain([0]) {
        app.send(records(request * 8..request * 8 + 8)).await;
    }
    app.faults.take_calls();
    assert_eq!(app.process().await.rows().written, 105 * 8);

    let calls = app.faults.take_calls();
    assert_eq!(writes(&calls).0, 105 * 8 + 1, "only the resent request's sample is billed twice");
    let singles = calls.iter().filter(|call| call.rows.len() == 1);
    assert_eq!(singles.filter(|call| call.rows[0].contains("row-808\"")).count(), 0);
    assert_eq!(app.stores.count("forebay").await, 104 * 8);
}

#[tokio::test(start_paused = true)]
async fn a_batched_merge_respects_the_tag_condition_and_removes_absent_fields() {
    let app = App::start(&merging().replace("write =", "version = 'n'\nwrite =")).await;
    let rows = |row: &dyn Fn(usize) -> Value| (0..12).map(row).collect::<Value>().to_string();
    app.ingest(rows(
        &|id| json!({"id": id, "ts": 1, "n": if id == 5 { 9 } else { 1 }, "note": "old"}),
    ))
    .await;
    let id =
        app.send(rows(&|id| json!({"id": if id == 6 { 99 } else { id }, "ts": 1, "n": 2}))).await;
    app.process().await;

    assert_eq!(app.summary(&id).await, "completed: 11 written, 1 superseded");
    let items = app.stores.items().await;
    assert_eq!(items["4/1"], json!({"pk": "4", "sk": "1", "n": 2}));
    assert_eq!(items["5/1"], json!({"pk": "5", "sk": "1", "n": 9, "note": "old"}));
    assert_eq!(items["99/1"]["n"], 2);
}

#[tokio::test(start_paused = true)]
async fn small_requests_share_their_batches_reads_and_deletes() {
    let app = App::start(DATASET).await;
    for request in 0..20 {
        app.send(records(request * 2..request * 2 + 2)).await;
    }
    app.faults.take_calls();
    app.process().await;

    let calls = app.faults.take_calls();
    let count = |operation| calls.iter().filter(|call| call.operation == operation).count();
    assert_eq!((writes(&calls), count("BatchGetItem"), count("DeleteObjects")), ((40, 4), 1, 1));
    app.process().await;
    assert_eq!(
        app.faults.take_calls().iter().map(|call| &call.operation).collect::<Vec<_>>(),
        ["ListObjectsV2"],
        "an idle run only lists"
    );
}

#[tokio::test(start_paused = true)]
async fn every_item_is_written_even_if_every_fourth_write_is_throttled() {
    let app = App::start(DATASET).await;
    let mut count = 0;
    app.faults.set(move |call| {
        call.failing_rows(|_| {
            count += 1;
            (count % 4 == 0).then_some(THROTTLED)
        })
    });
    let id = app.send(records(0..60)).await;
    let watch = async {
        while app.receipt(&id).await["status"] != "completed" {}
        app.stores.items().await.len()
    };
    let (report, items_when_completed) =
        tokio::join!(app.process(), tokio::time::timeout(Duration::from_secs(30), watch));

    assert_eq!(items_when_completed, Ok(60));
    assert!(report.datasets["d"].writes_throttled >= 15);
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_reply_is_lost_is_recognised_as_our_own() {
    let app = App::start(DATASET).await;
    let mut seen = std::collections::HashSet::new();
    // The first attempt at each call takes effect, but its reply is lost.
    app.faults.set(move |call| {
        let is_first_attempt = seen.insert((
            call.operation.clone(),
            call.keys.clone(),
            call.rows.len(),
            call.store == Store::StateTable,
        ));
        if is_first_attempt { Fault::LostReply } else { Fault::None }
    });
    let id = app.send(records(0..30)).await;
    assert_eq!(app.stores.keys("pending/").await.len(), 1);
    let report = app.process().await;

    assert_eq!(app.summary(&id).await, "completed: 30 written");
    assert_eq!(report.rows().written, 30);
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn retry_attempts_run_out_and_throttling_does_not_use_one_up() {
    let app = App::start(&format!("{DATASET}max_retry_runs = 2")).await;
    let failed_rows = async || {
        let describe = |line: &Value| json!([line["row"], line["error"]["code"], line["attempts"]]);
        app.stores.lines("failed/").await.iter().map(describe).collect::<Value>()
    };
    app.faults.fail_rows_with(&["row-1\"", "row-2\""]);
    let id = app.send(records(0..3)).await;
    app.process().await;
    app.retry().await;
    let after_one_attempt = json!([[1, "write_failed", 1], [2, "write_failed", 1]]);
    assert_eq!(failed_rows().await, after_one_attempt);

    // A retry in which every write is throttled counts no attempt for any row.
    app.faults.set(|call| call.failing_rows(|_| Some(THROTTLED)));
    app.retry().await;
    assert_eq!(failed_rows().await, after_one_attempt);

    // A row that is throttled while another row is written is set aside again, and its count of
    // attempts stays the same.
    app.faults.set(|call| call.failing_rows(|row| row.contains("row-1\"").then_some(THROTTLED)));
    app.retry().await;
    assert_eq!(failed_rows().await, json!([[1, "throttled", 1]]));

    app.faults.fail_rows_with(&["row-1\""]);
    app.retry().await;
    assert_eq!(app.summary(&id).await, "completed_with_errors: 2 written, 1 rejected");
    assert_eq!(app.rows(&id, "rejected").await[0]["code"], "retries_exhausted");

    app.faults.clear();
    app.operator.redrive(&all_requests_for_a_minute()).await;
    assert_eq!(app.summary(&id).await, "completed: 3 written");
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn all_chunks_of_a_receipt_expire_together_and_only_once_no_row_is_set_aside() {
    let app = App::start(DATASET).await;
    let id = app.send(records(0..1100).replace(r#""row-700""#, "null")).await;
    app.process().await;
    assert_eq!(app.summary(&id).await, "completed_with_errors: 1099 written, 1 rejected");
    app.assert_drained().await;

    assert_eq!(app.operator.discard(&all_requests_for_a_minute()).await.rows().total, 1);
    assert_eq!(app.stores.keys("rejected/").await, [""; 0]);
    assert_eq!(app.summary(&id).await, "completed_with_errors: 1099 written, 1 rejected");
    app.assert_drained().await;
    // A receipt that has a discarded row is kept for two days longer than the archive.
    tokio::time::sleep(Duration::from_secs(33 * 86_400)).await;
    assert_eq!(app.get(&format!("d/requests/{id}")).await.problem(), (404, "unknown_request"));
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_payload_is_redriven_under_corrected_settings() {
    let mut app = App::start(&format!("{DATASET}records = '/wrong'")).await;
    let id = app.upload("application/json", format!(r#"{{"rows": {}}}"#, records(0..3))).await;
    app.process().await;
    assert_eq!(app.receipt(&id).await["error"]["code"], "not_records");

    app.change_settings(&format!("{DATASET}records = '/rows'"));
    app.operator.redrive(&all_requests_for_a_minute()).await;
    app.operator.redrive(&all_requests_for_a_minute()).await;
    app.process().await;

    assert_eq!(app.summary(&id).await, "completed: 3 written");
    assert_eq!(app.stores.keys("rejected/").await, [""; 0]);
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_replay_repairs_values_and_a_wrongly_high_version_and_leaves_newer_rows() {
    let settings =
        |from| format!("{}\nfields.rev = {{ type = 'number', from = '/{from}' }}", versioned());
    let mut app = App::start(&settings("size")).await;
    let body = concat!(
        r#"[{"id":"a","ts":1,"size":900,"seq":1}, "#,
        r#"{"id":"a","ts":1,"size":5,"seq":2}, "#,
        r#"{"id":"b","ts":1,"size":1,"seq":1}]"#,
    );
    let first = app.send(body).await;
    app.process().await;
    app.change_settings(&settings("seq"));
    app.ingest(r#"{"id":"b","ts":1,"size":7,"seq":1}"#).await;

    let mut only_first = all_requests_for_a_minute();
    only_first.selection.request = first.parse().ok();
    assert_eq!(app.operator.replay(&only_first).await.datasets["d"].requests, 1);
    app.process().await;

    let items = app.stores.items().await;
    assert_eq!((&items["a/1"]["rev"], &items["a/1"]["size"]), (&json!(2), &json!(5)));
    assert_eq!(items["b/1"]["size"], 7, "the later arrival wins among equal versions");
    assert_eq!(app.stores.archived().await.len(), 2, "a replay is not archived again");
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn rows_with_a_large_envelope_are_written_and_set_aside_with_one_copy_of_the_envelope() {
    let app = App::start(&format!(
        "{DATASET}records = '/rows'\nfields.note = {{ type = 'string', envelope = '/note' }}"
    ))
    .await;
    app.faults.fail_rows_with(&["row-3\"", "row-11\""]);
    let id = app
        .send(format!(r#"{{"rows": {}, "note": "{}"}}"#, records(0..12), "x".repeat(300_000)))
        .await;
    app.process().await;
    let lines = app.stores.lines("failed/").await;
    assert_eq!(
        lines.iter().map(|line| line.get("envelope").is_some()).collect::<Vec<_>>(),
        [true, false]
    );

    app.faults.clear();
    app.retry().await;
    assert_eq!(app.summary(&id).await, "completed: 12 written");
    assert_eq!(app.stores.items().await["row-11/1"]["note"].as_str().unwrap().len(), 300_000);
}

#[tokio::test(start_paused = true)]
async fn with_the_archive_off_nothing_is_copied() {
    let app = App::with_variables(DATASET, &[("FOREBAY_ARCHIVE_DAYS", "0")]).await;
    assert_eq!(app.ingest(records(0..2)).await["status"], "completed");
    assert_eq!(app.stores.keys("").await, [""; 0]);
}
