//! Tests of `skip_when`, which leaves rows out of the table without counting them as errors.

use forebay_tests::{
    App, DATASET,
    mirror::{SNAPSHOTS, catalogue},
};

use crate::support::*;

const ONLY_SALES: &str = "skip_when = { field = 'kind', not_in = ['sale'] }";

#[tokio::test(start_paused = true)]
async fn a_row_is_skipped_before_any_other_check_and_nothing_of_it_is_kept() {
    let fields =
        "kind = { type = 'string', required = true, pattern = 's.*' }\nn = { type = 'number' }";
    let settings = format!("{ONLY_SALES}\ndelete_when = {{ field = 'n', in = [0] }}");
    let app = App::start(&dataset(&settings, fields)).await;
    let body = concat!(
        r#"[{"kind":"sale","id":"a","ts":1}, {"kind":"ping","n":"x"}, {"zen":1}, null, "#,
        r#"{"kind":{}},
        {"kind":"refund","id":"a","ts":1,"n":0}, {"kind":"sale"}, 7]"#
    );
    let validation = app.post("d/validate", &[], body).await.json;
    assert_eq!((&validation["skipped"], &validation["rejected"]), (&3.into(), &4.into()));

    let id = post_and_process(&app, &[], body).await;
    assert_eq!(app.summary(&id).await, "completed_with_errors: 1 written, 3 skipped, 4 rejected");
    let skipped: Vec<_> =
        app.rows(&id, "skipped").await.iter().map(|row| row["row"].clone()).collect();
    assert_eq!(skipped, [1, 3, 5]);
    assert_eq!(
        (item_keys(&app).await, app.stores.lines("rejected/").await.len()),
        (vec!["a/1".into()], 4)
    );
}

#[tokio::test(start_paused = true)]
async fn only_a_dataset_with_skip_when_counts_skipped_rows_or_accepts_a_lone_null() {
    let mut app = App::start(DATASET).await;
    assert_refused(&app.post("d/requests", &[], "null").await, 422, "not_records", "object");
    assert_eq!(app.ingest(ONE_ROW).await["rows"].get("skipped"), None);
    assert_eq!(app.post("d/validate", &[], ONE_ROW).await.json.get("skipped"), None);

    app.change_settings(&dataset("skip_when = { field = 'test', in = [true] }", ""));
    assert_eq!(app.ingest(ONE_ROW).await["rows"]["skipped"], 0);
    let json = [("content-type", "application/json")];
    assert_refused(&app.post("d/requests", &json, "7").await, 422, "not_records", "object");
    let early = post_and_process(&app, &[], "null").await;
    let late = app.send("null").await;
    assert_eq!(app.summary(&early).await, "completed: 1 skipped");

    // The way in which a body is parsed was frozen when the body arrived.
    app.change_settings(DATASET);
    app.process().await;
    assert_eq!(rejections(&app, &late).await, ["0 not_an_object -"]);
}

#[tokio::test(start_paused = true)]
async fn a_redrive_skips_the_pings_that_were_rejected_and_a_replay_brings_back_what_was_skipped() {
    let mut app = App::start(DATASET).await;
    let ping = post_and_process(&app, &[], r#"{"kind":"ping"}"#).await;
    app.change_settings(&dataset(ONLY_SALES, ""));
    wait(1).await;
    app.operator.redrive(&all_requests()).await;
    assert_eq!(app.summary(&ping).await, "completed: 1 skipped");
    assert_eq!(app.stores.keys("rejected/").await, [""; 0]);

    let wanted = post_and_process(&app, &[], ONE_ROW).await;
    assert_eq!(item_keys(&app).await, [""; 0]);
    app.change_settings(DATASET);
    app.operator.replay(&only_request(&wanted)).await;
    app.process().await;
    assert_eq!(item_keys(&app).await, ["a/1"]);
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_skipped_row_of_a_snapshot_keeps_its_item_and_needs_no_key_if_it_is_identifiable() {
    let settings = format!("{SNAPSHOTS}skip_when = {{ field = 'price', not_in = [1, 2] }}");
    let app = App::start(&catalogue("replace", &settings)).await;
    app.apply_snapshot(1, "a=1 b=1 c=1").await;
    let outcome = app.apply_snapshot(2, "a=2 b=9 =9").await;
    assert_eq!(outcome, "completed: 1 written, 2 skipped; 1 removed");
    assert_eq!(app.prices().await, "a=2 b=1");

    let renamed = r#"[{"sku":"a","price":2},{"SKU":"b","Price":1}]"#;
    for body in ["[null]", r#"[{"error":"try later"}]"#, r#"[{"price":9}]"#, renamed] {
        wait(1).await;
        let id = app.post("d/requests?param.rev=3&snapshot=true", &[], body).await.accepted();
        app.process().await;
        assert_eq!(app.outcome(&id).await, "failed; too_many_deletes", "{body}");
        assert_eq!(app.prices().await, "a=2 b=1");
    }
}
