//! Tests of keys, versions, write modes and the other settings of a whole dataset.

use aws_sdk_dynamodb::types::AttributeValue::{N, S};
use forebay_tests::{App, DATASET, plain, records};
use serde_json::json;

use crate::support::*;

fn keyed_by(partition: &str, fields: &str) -> String {
    dataset("", fields).replace("{id}", partition)
}

#[tokio::test(start_paused = true)]
async fn among_a_requests_rows_with_one_key_the_highest_version_wins_and_then_the_later_row() {
    for (setting, revisions, winner) in [
        ("version = 'rev'", [2, 1], 0),
        ("version = 'rev'", [1, 2], 1),
        ("version = 'rev'", [10, 9], 0),
        ("version = 'rev'", [2, 2], 1),
        ("", [2, 1], 1),
    ] {
        let app = App::start(&dataset(setting, "")).await;
        let rows = [0, 1].map(|row| json!({"id": "a", "ts": 1, "rev": revisions[row], "row": row}));
        let id = post_and_process(&app, &[], json!(rows).to_string()).await;
        assert_eq!(app.summary(&id).await, "completed: 1 written, 1 superseded");
        assert_eq!(app.stores.items().await["a/1"]["row"], winner, "{setting} {revisions:?}");
        assert_eq!(app.rows(&id, "written").await[0]["row"], winner);
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_used_as_a_version_ranks_by_its_instant_and_not_by_its_stored_format() {
    let fields = "at = { type = 'timestamp', format = '%d/%m/%Y' }";
    let app = App::start(&dataset("version = 'at'", fields)).await;
    app.ingest(r#"{"id":"a","ts":1,"at":"2026-03-01T00:00:00Z"}"#).await;
    let id = post_and_process(
        &app,
        &[],
        r#"[{"id":"a","ts":1,"at":"2026-02-28T00:00:00Z"},{"id":"a","ts":1}]"#,
    )
    .await;
    assert_eq!(app.summary(&id).await, "completed_with_errors: 1 superseded, 1 rejected");
    assert_eq!(app.stores.items().await["a/1"]["at"], "01/03/2026");
}

#[tokio::test(start_paused = true)]
async fn replace_makes_the_row_the_whole_item() {
    let app = App::start(DATASET).await;
    app.ingest(r#"{"id":"a","ts":1,"old":1}"#).await;
    app.ingest(r#"{"id":"a","ts":1,"new":2}"#).await;
    let item = json!({"pk": "a", "sk": "1", "id": "a", "ts": 1, "new": 2});
    assert_eq!(json!(app.stores.items().await), json!({"a/1": item}));
}

#[tokio::test(start_paused = true)]
async fn merge_sets_and_removes_only_its_own_fields() {
    let fields = "score = { type = 'number' }\nlabel = { type = 'string' }";
    let app = App::start(&dataset("write = 'merge'\nunknown_fields = 'drop'", fields)).await;
    let put = app.stores.dynamodb.put_item().table_name(&app.stores.variables["FOREBAY_TABLE"]);
    let put = put.item("pk", S("a".into())).item("sk", S("1".into()));
    put.item("heartRate", N("61".into())).send().await.unwrap();

    app.ingest(r#"{"id":"a","ts":1,"score":7,"label":"x","heartRate":0}"#).await;
    assert_eq!(
        app.stores.items().await["a/1"],
        json!({"pk": "a", "sk": "1", "heartRate": 61, "score": 7, "label": "x"})
    );
    app.ingest(r#"{"id":"a","ts":1,"label":"y"}"#).await;
    assert_eq!(
        app.stores.items().await["a/1"],
        json!({"pk": "a", "sk": "1", "heartRate": 61, "label": "y"})
    );
}

#[tokio::test(start_paused = true)]
async fn an_existing_table_may_have_one_number_key() {
    let settings = "[datasets.d]\ntable = 'Orders'\nwrite = 'replace'\n\
        partition_key = { name = 'id', value = '{id}', type = 'number' }";
    let app = App::start(settings).await;
    let id = post_and_process(&app, &[], r#"[{"id":7,"v":1},{"id":"7.0","v":2},{"id":"x"}]"#).await;
    assert_eq!(
        app.summary(&id).await,
        "completed_with_errors: 1 written, 1 superseded, 1 rejected"
    );
    let items = app.stores.scan("Orders").await;
    assert_eq!(
        (items.len(), &items[0]["id"], plain(&items[0]["v"])),
        (1, &N("7".into()), json!(2))
    );
}

#[tokio::test(start_paused = true)]
async fn unknown_fields_are_kept_dropped_or_rejected() {
    for (setting, item) in [
        ("keep", json!({"pk": "a", "sk": "1", "id": "a", "ts": 1, "n": 2, "extra": 3})),
        ("drop", json!({"pk": "a", "sk": "1", "n": 2})),
        ("reject", json!(null)),
    ] {
        let settings = dataset(&format!("unknown_fields = '{setting}'"), "n = { type = 'number' }");
        let app = App::start(&settings).await;
        let id =
            post_and_process(&app, &[], r#"[{"id":"a","ts":1,"n":2,"extra":3},{"id":"b","ts":1}]"#)
                .await;
        let items = json!(app.stores.items().await);
        assert_eq!((&items["a/1"], &items["b/1"]["pk"]), (&item, &json!("b")));
        let rejected = Vec::from_iter(item.is_null().then_some("0 unknown_field extra"));
        assert_eq!(rejections(&app, &id).await, rejected);
    }
}

#[tokio::test(start_paused = true)]
async fn two_keys_cannot_collide_through_a_separator_even_in_a_computed_field() {
    let computed =
        "k = { type = 'string', value = '{j}' }\nj = { type = 'string', value = '{a}#{b}' }";
    for (settings, field) in [(keyed_by("{a}#{b}", ""), "a"), (keyed_by("{k}", computed), "j")] {
        let app = App::start(&settings).await;
        let id = post_and_process(
            &app,
            &[],
            r#"[{"a":"a","b":"b#c","ts":1},{"a":"a#b","b":"c","ts":1}]"#,
        )
        .await;
        assert_eq!(rejections(&app, &id).await, [format!("1 separator_in_key {field}")]);
        assert_eq!(app.stores.items().await["a#b#c/1"]["a"], "a");
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_may_hold_a_time_that_is_joined_from_two_columns() {
    let fields = "at = { type = 'timestamp', value = '{day} {hour}', timezone = 'UTC' }";
    let app = App::start(&keyed_by("{{{at}}}", fields)).await;
    post_and_process(&app, CSV, "day,hour,ts\n1 Mar 2026,10:00,1\n").await;
    assert_eq!(item_keys(&app).await, ["{2026-03-01T10:00:00.000Z}/1"]);
}

#[tokio::test(start_paused = true)]
async fn datasets_with_different_prefixes_share_a_table() {
    let other = DATASET.replace("datasets.d", "datasets.e").replace("{id}", "E#{id}");
    let app = App::start(&(keyed_by("D#{id}", "") + &other)).await;
    app.post("e/requests", &[], ONE_ROW).await.accepted();
    app.ingest(ONE_ROW).await;
    assert_eq!(item_keys(&app).await, ["D#a/1", "E#a/1"]);
}

#[tokio::test(start_paused = true)]
async fn the_write_cap_spreads_rows_over_the_simulated_clock() {
    let app = App::start(&dataset("max_writes_per_second = 10", "")).await;
    let began = app.clock.now();
    assert_eq!(app.ingest(records(0..60)).await["rows"]["written"], 60);
    assert!(app.clock.now().duration_since(began).as_secs() >= 4);
}

#[tokio::test(start_paused = true)]
async fn a_row_is_rejected_once_its_retry_runs_are_used_up() {
    let app = App::start(&dataset("max_retry_runs = 2", "")).await;
    app.faults.fail_rows_with(&["row-1"]);
    let id = post_and_process(&app, &[], records(0..2)).await;
    app.retry().await;
    assert_eq!(app.summary(&id).await, "retrying: 1 written, 1 retrying");
    app.retry().await;
    assert_eq!(rejections(&app, &id).await, ["1 retries_exhausted -"]);
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_pending_request_keeps_its_records_pointer_and_takes_the_new_fields() {
    let mut app = App::start(&dataset("records = '/old'", "")).await;
    app.send(r#"{"old":[{"id":"a","ts":1,"n":"2"}],"new":[{"id":"b","ts":1}]}"#).await;
    app.change_settings(&dataset("records = '/new'", "n = { type = 'number' }"));
    app.process().await;
    assert_eq!(item_keys(&app).await, ["a/1"]);
    assert_eq!(app.stores.items().await["a/1"]["n"], 2);
}
