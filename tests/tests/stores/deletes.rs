//! Tests that deletes are ordered by rank against other rows, whenever they are processed.

use forebay_tests::{
    App,
    faults::{Fault, INTERNAL, Store},
    mirror::{DELETES, WRITE_MODES, catalogue, many, products},
};
use serde_json::json;

use crate::support::*;

const DAY: u64 = 86_400;

#[tokio::test(start_paused = true)]
async fn a_delete_beats_older_rows_whenever_they_come_and_loses_to_newer_ones() {
    for write in WRITE_MODES {
        let app = App::start(&catalogue(write, DELETES)).await;
        app.apply_rows(1, "a=1 b=1").await;
        app.apply_rows(9, "c=9").await;
        assert_eq!(app.apply_rows(5, "-a -c -unseen").await, "completed: 2 deleted, 1 superseded");
        assert_eq!(
            app.apply_rows(4, "a=4 unseen=4 b=4").await,
            "completed: 1 written, 2 superseded"
        );
        assert_eq!(app.apply_rows(3, "-a").await, "completed: 1 superseded");
        assert_eq!(app.prices().await, "b=4 c=9", "{write}");
        assert!(!item_keys(&app).await.contains(&"north/unseen".into()), "{write}");

        assert_eq!(app.apply_rows(6, "a=6").await, "completed: 1 written");
        app.operator.replay(&all_requests()).await;
        app.process().await;
        wait(400).await;
        assert_eq!(app.process().await.datasets["d"].removed, 0);
        assert_eq!(app.prices().await, "a=6 b=4 c=9", "{write}");
        app.assert_drained().await;
    }
}

#[tokio::test(start_paused = true)]
async fn within_a_request_the_last_row_of_a_key_decides() {
    for write in WRITE_MODES {
        let app = App::start(&catalogue(write, DELETES)).await;
        app.apply_rows(1, "a=1 -a -b b=2 c=1 -c c=3 -d d=1 -d").await;
        assert_eq!(app.prices().await, "b=2 c=3", "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_delete_removes_the_item_with_replace_and_keeps_other_writers_attributes_with_merge() {
    let theirs = json!({"pk": "north", "sk": "a", "other": "theirs"});
    for (write, left) in [("replace", vec![]), ("merge", vec![theirs])] {
        let app = App::start(&catalogue(write, DELETES)).await;
        app.put_foreign("north", "a").await;
        app.apply_rows(1, "a=1").await;
        assert_eq!(app.apply_rows(2, "-a -b").await, "completed: 2 deleted");
        assert_eq!(Vec::from_iter(app.stores.items().await.into_values()), left, "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_delete_needs_its_key_and_version_and_nothing_else() {
    let settings =
        "version = 'lsn'\nunknown_fields = 'reject'\ndelete_when = { field = 'op', in = ['d'] }";
    let app = App::start(&dataset(settings, "n = { type = 'number', required = true }")).await;
    post_and_process(
        &app,
        &[],
        r#"[{"id":"a","ts":1,"lsn":1,"n":1},{"id":"b","ts":1,"lsn":1,"n":1}]"#,
    )
    .await;
    let body = concat!(
        r#"[{"id":"a","ts":1,"lsn":2,"op":"d","n":"x","stray":1},"#,
        r#"{"ts":1,"lsn":2,"op":"d"},{"id":"b","ts":1,"op":"d"}]"#,
    );
    let validation = app.post("d/validate", &[], body).await.json;
    let id = post_and_process(&app, &[], body).await;

    assert_eq!(rejections(&app, &id).await, ["1 missing_field id", "2 missing_field lsn"]);
    assert_eq!(item_keys(&app).await, ["b/1"]);
    assert_eq!(
        (&validation["deletes"], &validation["items"]),
        (&json!([{"pk": "a", "sk": "1"}]), &json!([]))
    );
    assert_eq!(app.rows(&id, "deleted").await[0]["row"], 0);
}

#[tokio::test(start_paused = true)]
async fn a_condition_compares_typed_values_and_never_deletes_on_absence() {
    let settings = "delete_when = [{ field = 'gone', in = [true] }, \
        { field = 'state', not_in = ['live', 7] }]";
    let app = App::start(&dataset(settings, "gone = { type = 'boolean', store = false }")).await;
    let body = "id,ts,gone,state\na,1,YES,live\nb,1,no,live\nc,1,,7\nd,1,,retired\ne,1,, \n\
        f,1,y,\ng,1,maybe,live\n";
    let id = post_and_process(&app, CSV, body).await;
    let deleted: Vec<_> =
        app.rows(&id, "deleted").await.iter().map(|row| row["row"].clone()).collect();
    assert_eq!(deleted, [0, 3, 5]);
    assert_eq!(rejections(&app, &id).await, ["4 missing_field state", "6 wrong_type gone"]);

    let renamed = post_and_process(&app, CSV, "id,ts,status\nb,1,live\nc,1,live\n").await;
    assert_eq!(app.summary(&renamed).await, "completed_with_errors: 2 rejected");
    assert_eq!(item_keys(&app).await, ["b/1", "c/1"]);
}

#[tokio::test(start_paused = true)]
async fn only_a_dataset_with_delete_when_counts_deleted_rows_or_reads_tombstones() {
    for (settings, deleted, reads) in [("", json!(null), 1), (DELETES, json!(0), 2)] {
        let app = App::start(&catalogue("replace", settings)).await;
        let id = app.send_rows(1, &many(0..60, 1)).await;
        app.process().await;
        let calls = app.faults.take_calls();
        assert_eq!(calls.iter().filter(|call| call.operation == "BatchGetItem").count(), reads);
        let rows = &app.receipt(&id).await["rows"];
        assert_eq!((&rows["deleted"], rows.get("unchanged")), (&deleted, None));
        app.assert_drained().await;
    }
}

#[tokio::test(start_paused = true)]
async fn deletes_and_the_rows_they_beat_keep_their_order_through_retry_and_redrive() {
    for write in WRITE_MODES {
        let app = App::start(&catalogue(write, &format!("{DELETES}max_retry_runs = 1"))).await;
        app.apply_rows(1, "a=1 b=1 c=1").await;
        app.faults.set(|call| call.failing_rows(|_| Some(INTERNAL)));
        let upsert = app.send_rows(2, "a=2").await;
        let delete = app.send_rows(2, "-b -c").await;
        app.process().await;
        app.retry().await;
        assert_eq!(app.summary(&delete).await, "completed_with_errors: 2 rejected");

        app.faults.clear();
        app.apply_rows(3, "-a c=3").await;
        app.operator.redrive(&all_requests()).await;
        assert_eq!(app.summary(&upsert).await, "completed: 1 superseded");
        assert_eq!(app.summary(&delete).await, "completed: 1 deleted, 1 superseded");
        assert_eq!(app.prices().await, "c=3", "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_replaces_its_own_delete_when_the_version_or_the_condition_was_wrong() {
    let correct_settings = catalogue("replace", DELETES);
    let mut app =
        App::start(&correct_settings.replace("param = 'rev'", "param = 'other', default = 500"))
            .await;
    app.apply_rows(5, "-a").await;
    app.change_settings(&correct_settings);
    app.operator.replay(&all_requests()).await;
    app.process().await;
    assert_eq!(app.apply_rows(4, "a=4").await, "completed: 1 superseded");
    assert_eq!(app.apply_rows(6, "a=6").await, "completed: 1 written");

    let route = "d/requests?param.rev=1";
    let id = app.post(route, &[], r#"{"sku":"b","price":1,"op":"d"}"#).await.accepted();
    app.process().await;
    app.change_settings(&correct_settings.replace("['d']", "['delete']"));
    app.operator.replay(&only_request(&id)).await;
    app.process().await;
    wait(400).await;
    app.process().await;
    assert_eq!(app.prices().await, "a=6 b=1");
}

#[tokio::test(start_paused = true)]
async fn rows_older_than_the_tombstone_retention_are_set_aside_until_they_are_forced() {
    let app = App::start(&catalogue("replace", &format!("{DELETES}remember_deletes = '2d'"))).await;
    let archived = app.send_rows(1, "a=1").await;
    let retrying = app.send_rows(1, "b=1").await;
    app.faults.fail_rows_with(&[r#""b""#]);
    app.process().await;
    app.faults.clear();
    let pending = app.send_rows(1, "c=1").await;
    wait(2 * DAY + 1).await;
    app.process().await;
    app.retry().await;
    for id in [&retrying, &pending] {
        assert_eq!(rejections(&app, id).await, ["0 too_old -"]);
    }

    let mut run = only_request(&archived);
    for report in [app.operator.redrive(&all_requests()).await, app.operator.replay(&run).await] {
        let report = &report.datasets["d"];
        assert!(
            report.problems[0].contains("--force") && report.requests + report.rows.total == 0,
            "{report:?}"
        );
    }
    assert_eq!(app.prices().await, "a=1");

    run.force = true;
    app.operator.replay(&run).await;
    assert_eq!(app.process().await.rows().written, 1);
    run.selection.request = None;
    app.operator.redrive(&run).await;
    assert_eq!(app.prices().await, "a=1 b=1 c=1");
}

#[tokio::test(start_paused = true)]
async fn a_tombstone_outlives_every_row_that_is_not_too_old_to_write() {
    let app = App::start(&catalogue("replace", DELETES)).await;
    app.apply_rows(1, "-a").await;
    let items = app.stores.scan("forebay-state").await;
    let item =
        items.iter().find(|item| item["pk"].as_s().unwrap().starts_with("deletes#d#")).unwrap();
    let left =
        item["expiresAt"].as_n().unwrap().parse::<i64>().unwrap() - app.clock.now().as_second();
    assert_eq!((left + 60) / DAY as i64, 45 + 45 + 1);
}

#[tokio::test(start_paused = true)]
async fn no_row_is_written_while_tombstones_cannot_be_read() {
    let app = App::start(&catalogue("replace", DELETES)).await;
    app.apply_rows(5, "-a").await;
    let id = app.post("d/requests?param.rev=1", &[], products("a=1 b=1")).await.accepted();
    app.faults.set(|call| {
        let reads_tombstones =
            call.store == Store::StateTable && call.json.to_string().contains("deletes#");
        if reads_tombstones { Fault::Inside200(Vec::new()) } else { Fault::None }
    });
    assert_eq!(app.process().await.datasets["d"].problems.len(), 1);
    assert_eq!((app.summary(&id).await, app.prices().await), ("pending".into(), "".into()));

    app.faults.clear();
    app.process().await;
    assert_eq!(app.prices().await, "b=1");
}

#[tokio::test(start_paused = true)]
async fn number_keys_of_a_table_without_a_sort_key_are_deleted_too() {
    let settings = "[datasets.d]\ntable = 'Own'\nwrite = 'replace'\n\
        partition_key = { name = 'id', value = '{id}', type = 'number' }\n";
    let snapshot = "snapshot = { scope = 'dataset', senders = ['default'] }";
    let app = App::start(&format!("{settings}{DELETES}{snapshot}")).await;
    post_and_process(&app, &[], r#"[{"id":1.50},{"id":100},{"id":3},{"id":1e-7}]"#).await;
    post_and_process(&app, &[], r#"{"id":15e-1,"op":"d"}"#).await;
    let id = app
        .post("d/requests?snapshot=true", &[], r#"[{"id":1e2},{"id":0.0000001}]"#)
        .await
        .accepted();
    wait(400).await;
    app.process().await;
    assert_eq!(app.outcome(&id).await, "completed: 2 unchanged; 1 removed");
    assert_eq!(app.stores.count("Own").await, 2);
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_blank_part_of_a_template_is_absent_and_so_deletes_nothing() {
    let fields = "where = { type = 'string', value = '{status}/{region}' }";
    let condition = "delete_when = { field = 'where', not_in = ['active/eu'] }";
    let app = App::start(&dataset(condition, fields)).await;
    post_and_process(&app, CSV, "id,ts,status,region\na,1,active,eu\nb,1,active,eu\n").await;
    let id = post_and_process(&app, CSV, "id,ts,status,region\na,1,,eu\nb,1,closed,eu\n").await;
    assert_eq!(rejections(&app, &id).await, ["0 missing_field where"]);
    assert_eq!(item_keys(&app).await, ["a/1"]);
}

#[tokio::test(start_paused = true)]
async fn a_delete_recheck_reads_only_keys_and_tags() {
    let app = App::start(&catalogue("replace", DELETES)).await;
    app.apply_rows(1, "-a").await;
    wait(301).await;
    app.faults.take_calls();
    app.process().await;
    let calls = app.faults.take_calls();
    let mut reads = calls.iter().map(|call| &call.json["RequestItems"]["forebay"]);
    let read = reads.find(|read| !read.is_null()).unwrap();
    let names = json!({"#a0": "pk", "#a1": "sk", "#a2": "_forebay_d"});
    assert_eq!(
        (&read["ProjectionExpression"], &read["ExpressionAttributeNames"]),
        (&json!("#a0,#a1,#a2"), &names)
    );
}
