//! Tests that a parent's children are those of its highest record.

use forebay_tests::{
    App,
    faults::{Fault, Store},
    mirror::WRITE_MODES,
    orders::{order_records, orders},
};
use serde_json::{Value, json};

use crate::support::*;

async fn shop() -> App {
    App::start(&orders("replace", "")).await
}

/// Processes one record, and returns each of its errors as `code place`.
async fn errors_of(app: &App, record: Value) -> Vec<String> {
    let id = app.post("d/requests?param.rev=1", &[], record.to_string()).await.accepted();
    app.process().await;
    let rows = app.rows(&id, "rejected").await;
    let errors = rows.iter().flat_map(|row| row["errors"].as_array().unwrap());
    let describe = |error: &Value| {
        let place = error["column"].as_str().or(error["field"].as_str());
        format!("{} {}", error["code"].as_str().unwrap(), place.unwrap_or("-"))
    };
    errors.map(describe).collect()
}

#[tokio::test(start_paused = true)]
async fn a_list_grows_shrinks_empties_and_is_deleted() {
    for write in WRITE_MODES {
        let app = App::start(&orders(write, "")).await;
        let steps = [
            ("a:x ab:x", "a@1 a#x@1"),
            ("a:xyz", "a@2 a#x@2 a#y@2 a#z@2"),
            ("a:y", "a@3 a#y@3"),
            ("a:", "a@4"),
            ("a:z", "a@5 a#z@5"),
            ("-a", ""),
        ];
        for (rev, (words, expected)) in (1..).zip(steps) {
            let id = app.apply_orders(rev, words).await;

            assert_eq!(app.orders().await, format!("{expected} ab@1 ab#x@1").trim(), "{write}");
            assert_eq!(app.receipt(&id).await["status"], "completed");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn every_order_of_processing_gives_the_children_of_the_highest_record() {
    let app = shop().await;
    let requests = ["a:xy b:x", "-a b:yz", "a:yz -b"];
    let permutations = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    for (number, order) in permutations.iter().enumerate() {
        for is_one_run in [false, true] {
            let shop = format!("{number}{is_one_run}");
            for &rev in order {
                let route = format!("d/requests?param.shop={shop}&param.rev={rev}");
                app.post(&route, &[], order_records(requests[rev])).await.accepted();
                if !is_one_run {
                    app.process().await;
                }
            }
            app.process().await;

            assert_eq!(app.orders_of(&shop).await, "a@2 a#y@2 a#z@2", "{order:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_item_of_the_application_under_the_prefix_stays() {
    let app = shop().await;
    app.put_foreign("north", "ORDER#a#note").await;
    app.apply_orders(1, "a:x").await;
    app.apply_orders(2, "-a").await;

    assert_eq!(item_keys(&app).await, ["north/ORDER#a#note"]);
}

#[tokio::test(start_paused = true)]
async fn a_bad_child_rejects_the_whole_row_and_names_its_place() {
    let app = shop().await;
    let with = |lines: Value| json!({"id": "a", "lines": lines});
    let cases = [
        (
            with(json!([{"sku": "x"}, {"sku": "y", "quantity": "two"}, {"quantity": 1.5}])),
            vec![
                "wrong_type /lines/1/quantity",
                "wrong_type /lines/2/quantity",
                "missing_field /lines/2/sku",
            ],
        ),
        (with(json!([{"sku": "x"}, {"sku": "y"}, {"sku": "x"}])), vec!["duplicate_child /lines/2"]),
        (with(json!([null])), vec!["not_an_object /lines/0"]),
        (with(json!({"sku": "x"})), vec!["wrong_type lines"]),
        (with(Value::Null), vec!["missing_field lines"]),
        (json!({"id": "a"}), vec!["missing_field lines"]),
        // Without this, the delete would remove the lines of the order `a`.
        (json!({"id": "a#x", "op": "d"}), vec!["separator_in_key id"]),
    ];
    for (record, expected) in cases {
        assert_eq!(errors_of(&app, record.clone()).await, expected, "{record}");
    }
    assert_eq!(item_keys(&app).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_record_has_a_limit_on_its_children_and_on_their_size() {
    let settings = orders("replace", "") + "fields.note = { type = 'string', parent = '/note' }";
    let app = App::start(&settings).await;
    let with = |count: usize, note_bytes: usize| {
        let lines: Value = (0..count).map(|sku| json!({"sku": sku})).collect();
        json!({"id": "a", "note": "n".repeat(note_bytes), "lines": lines})
    };

    assert_eq!(errors_of(&app, with(5001, 0)).await, ["too_many_items lines"]);
    assert_eq!(errors_of(&app, with(100, 100_000)).await, ["too_many_items lines"]);
    let fitting = app.post("d/validate?param.rev=1", &[], with(5000, 0).to_string()).await;
    assert_eq!(
        (&fitting.json["rejected"], fitting.json["items"].as_array().unwrap().len()),
        (&json!(0), 5001)
    );
}

#[tokio::test(start_paused = true)]
async fn children_beyond_one_page_of_a_query_are_removed_too() {
    let settings = orders("replace", "") + "fields.note = { type = 'string', parent = '/note' }";
    let app = App::start(&settings).await;
    let lines: Value = (0..8).map(|sku| json!({"sku": sku})).collect();
    let record = json!({"id": "a", "note": "n".repeat(300_000), "lines": lines});
    assert_eq!(errors_of(&app, record).await, [""; 0]);
    assert_eq!(item_keys(&app).await.len(), 9);

    app.apply_orders(2, "a:").await;

    assert_eq!(app.orders().await, "a@2");
}

#[tokio::test(start_paused = true)]
async fn a_parent_does_not_store_the_list_and_a_cell_can_hold_it() {
    let app = App::start(
        "[datasets.d.items.post]
        partition_key = { name = 'pk', value = '{id}' }
        sort_key = { name = 'sk', value = 'POST' }
        [datasets.d.items.tag]
        child_of = 'post'
        each = '/tags'
        partition_key = { name = 'pk', value = '{post}' }
        sort_key = { name = 'sk', value = 'TAG#{at}' }
        fields.post = { type = 'string', parent = '/id', store = false }
        fields.at = { type = 'integer', meta = 'index', pad = 2 }",
    )
    .await;
    app.ingest(r#"{"id":"1","tags":["red"]}"#).await;
    post_and_process(&app, CSV, "id,tags\n2,\"[\"\"a\"\",{\"\"b\"\":1}]\"\n").await;

    let expected = json!({
        "1/POST": {"pk": "1", "sk": "POST", "id": "1"},
        "1/TAG#00": {"pk": "1", "sk": "TAG#00", "at": 0, "value": "red"},
        "2/POST": {"pk": "2", "sk": "POST", "id": "2"},
        "2/TAG#00": {"pk": "2", "sk": "TAG#00", "at": 0, "value": "a"},
        "2/TAG#01": {"pk": "2", "sk": "TAG#01", "at": 1, "b": 1},
    });
    assert_eq!(json!(app.stores.items().await), expected);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_fails_is_retried_with_its_row() {
    let app = shop().await;
    app.apply_orders(1, "a:xz").await;
    app.faults.fail_rows_with(&["ORDER#a#y"]);
    let id = app.apply_orders(2, "a:xy b:x").await;
    assert_eq!(app.summary(&id).await, "retrying: 1 written, 1 retrying");

    app.faults.clear();
    app.retry().await;

    assert_eq!(app.summary(&id).await, "completed: 2 written");
    assert_eq!(app.orders().await, "a@2 a#x@2 a#y@2 b@2 b#x@2");
}

#[tokio::test(start_paused = true)]
async fn a_child_that_lands_after_a_newer_list_is_removed_by_the_recheck() {
    let app = shop().await;
    let mut is_first = true;
    app.faults.set(move |call| {
        let is_the_child = call.rows.iter().any(|row| row.contains("ORDER#a#x"));
        if is_the_child && std::mem::take(&mut is_first) {
            Fault::LandsLate(std::time::Duration::from_secs(120))
        } else {
            Fault::None
        }
    });
    app.apply_orders(1, "a:x").await;
    app.retry().await;
    app.apply_orders(2, "a:y").await;
    wait(150).await;
    assert_eq!(app.orders().await, "a@2 a#x@1 a#y@2");

    wait(300).await;
    app.process().await;

    assert_eq!(app.orders().await, "a@2 a#y@2");
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_list_that_outlasts_a_run_makes_progress_in_each() {
    let app = App::start(&orders("replace", "max_writes_per_second = 1")).await;
    let lines: Value = (0..300).map(|sku| json!({"sku": sku})).collect();
    let body = json!([{"id": "a", "lines": lines}, {"id": "b", "lines": []}]);
    let id = app.post("d/requests?param.rev=1", &[], body.to_string()).await.accepted();

    app.process().await;
    assert!(item_keys(&app).await.len() < 200);
    app.process().await;

    assert_eq!(app.summary(&id).await, "completed: 2 written");
    assert_eq!(item_keys(&app).await.len(), 302);
}

#[tokio::test(start_paused = true)]
async fn new_orders_take_one_write_for_each_item_and_one_query_each() {
    let app = shop().await;
    let words = String::from_iter((0..60).map(|id| format!("{id}:vwxyz ")));
    app.send_orders(1, &words).await;
    app.faults.take_calls();
    app.process().await;

    let calls = app.faults.take_calls();
    let on_the_table = || calls.iter().filter(|call| call.store == Store::DataTable);
    assert_eq!(on_the_table().map(|call| call.rows.len()).sum::<usize>(), 360);
    assert_eq!(on_the_table().filter(|call| call.operation == "Query").count(), 60);
    assert!(on_the_table().count() < 85, "{}", on_the_table().count());
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn the_error_file_names_the_childs_place() {
    let app = shop().await;
    let record = json!({"id": "a", "lines": [{"sku": "x", "quantity": "two"}]});
    let id = app.post("d/requests?param.rev=1", &[], record.to_string()).await.accepted();
    app.process().await;

    let file = app.error_file(&id, "text/csv", "").await.text;

    assert!(file.contains("/lines/0/quantity: "), "{file}");
}
