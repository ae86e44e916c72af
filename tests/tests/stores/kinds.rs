//! Tests of datasets with several kinds of item that are not children.

use forebay_tests::{App, plain};
use serde_json::{Value, json};

use crate::support::*;

/// One URL takes the changes of two tables, whose keys are alike.
const TWO_TABLES: &str = "[datasets.d]
    write = 'replace'
    record = '/after'
    delete_when = { field = 'op', in = ['d'] }
    skip_when = { field = 'table', in = ['audit'] }
    version = 'n'
    fields.id = { type = 'integer', from = ['/after/id', '/before/id'] }
    [datasets.d.items.customer]
    when = { field = 'table', in = ['customers'] }
    table = 'Customers'
    partition_key = { name = 'id', value = '{id}', type = 'number' }
    [datasets.d.items.product]
    when = { field = 'table', in = ['products'] }
    table = 'Products'
    partition_key = { name = 'id', value = '{id}', type = 'number' }";

/// Each record gives an order, and an item for its customer.
const ORDER_AND_CUSTOMER: &str = "[datasets.d]
    unknown_fields = 'drop'
    version = 'n'
    fields.n.type = 'integer'
    [datasets.d.items.order]
    partition_key = { name = 'pk', value = 'ORDER#{id}' }
    sort_key = { name = 'sk', value = '-' }
    [datasets.d.items.customer]
    when = { field = 'customer', is_set = true }
    partition_key = { name = 'pk', value = 'CUSTOMER#{customer}' }
    sort_key = { name = 'sk', value = '-' }";

async fn items_in(app: &App, table: &str) -> Value {
    let items = app.stores.scan(table).await.into_iter().map(|mut item| {
        item.remove("_forebay_d");
        plain(&aws_sdk_dynamodb::types::AttributeValue::M(item))
    });
    items.collect()
}

async fn versions(app: &App) -> String {
    let items = app.stores.items().await;
    let words =
        items.iter().map(|(key, item)| format!("{}={}", key.trim_end_matches("/-"), item["n"]));
    Vec::from_iter(words).join(" ")
}

#[tokio::test(start_paused = true)]
async fn when_routes_each_record_and_a_delete_stays_in_its_own_table() {
    let app = App::start(TWO_TABLES).await;
    let delete = app.send(r#"{"table":"products","op":"d","n":9,"before":{"id":1}}"#).await;
    app.process().await;
    let body = json!([
        {"table": "customers", "op": "c", "n": 1, "after": {"id": 1, "op": "d", "table": "oak"}},
        {"table": "products", "op": "c", "n": 2, "after": {"id": 1}},
        {"table": "audit", "n": 3},
        {"table": "invoices", "op": "c", "n": 4, "after": {"id": 1}},
        {"op": "c", "n": 5, "after": {"id": 1}},
        {"table": "customers", "op": "c", "n": 6, "before": {"id": 2}},
    ]);
    let id = post_and_process(&app, &[], body.to_string()).await;

    assert_eq!(
        app.summary(&id).await,
        "completed_with_errors: 1 written, 1 skipped, 1 superseded, 3 rejected"
    );
    assert_eq!(
        rejections(&app, &id).await,
        ["3 unknown_kind table", "4 unknown_kind table", "5 missing_field after"]
    );
    let message = app.rows(&id, "rejected").await[0]["message"].to_string();
    assert!(message.contains("invoices") && message.contains("customers"), "{message}");
    assert_eq!(items_in(&app, "Customers").await, json!([{"id": 1, "op": "d", "table": "oak"}]));
    assert_eq!(items_in(&app, "Products").await, json!([]));

    app.undo(&delete).await;
    assert_eq!(items_in(&app, "Products").await, json!([{"id": 1}]));
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_and_a_key_name_their_kinds() {
    let app = App::start(TWO_TABLES).await;
    let body = r#"[{"table":"products","n":1,"after":{"id":1}},{"table":"customers","op":"d","n":1,"before":{"id":1}}]"#;
    let reply = app.post("d/validate", &[], body).await.json;
    assert_eq!(
        (&reply["itemKinds"], &reply["deleteKinds"]),
        (&json!(["product"]), &json!(["customer"]))
    );

    let (dataset, fields) = ("d".parse().unwrap(), [("id".into(), "1".into())]);
    let unclear = app.operator.queries().explain(&dataset, &fields, None).await.unwrap_err();
    assert!(
        unclear.to_string().contains("add kind=NAME, with one of customer, product"),
        "{unclear}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_cap_holds_over_all_of_a_datasets_tables() {
    let app = App::start(
        &TWO_TABLES.replace("version = 'n'", "version = 'n'\nmax_writes_per_second = 10"),
    )
    .await;
    let record = |id: usize| {
        let table = ["customers", "products"][id % 2];
        json!({"table": table, "n": 1, "after": {"id": id}})
    };
    let id = app.send((0..200).map(record).collect::<Value>().to_string()).await;
    let started = tokio::time::Instant::now();
    app.process().await;

    assert_eq!(app.summary(&id).await, "completed: 200 written");
    assert!((19..25).contains(&started.elapsed().as_secs()), "{:?}", started.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_record_gives_an_item_of_each_kind_that_it_fits_or_none_at_all() {
    let app = App::start(ORDER_AND_CUSTOMER).await;
    let body = r#"[{"id":1,"n":1,"customer":"c"},{"id":2,"n":1},{"id":3,"n":1,"customer":"NULL"}]"#;
    let id = post_and_process(&app, &[], body).await;

    assert_eq!(app.summary(&id).await, "completed_with_errors: 2 written, 1 rejected");
    assert_eq!(versions(&app).await, "CUSTOMER#c=1 ORDER#1=1 ORDER#2=1");
}

#[tokio::test(start_paused = true)]
async fn a_row_is_retried_if_any_of_its_items_fails() {
    let app = App::start(ORDER_AND_CUSTOMER).await;
    app.faults.fail_rows_with(&["CUSTOMER#"]);
    let id = post_and_process(&app, &[], r#"{"id":1,"n":1,"customer":"c"}"#).await;
    assert_eq!(app.summary(&id).await, "retrying: 1 retrying");

    app.faults.clear();
    app.retry().await;

    assert_eq!(app.summary(&id).await, "completed: 1 written");
    app.undo(&id).await;
    assert_eq!(versions(&app).await, "");
}

#[tokio::test(start_paused = true)]
async fn an_undo_restores_each_item_of_a_row_by_itself() {
    let app = App::start(ORDER_AND_CUSTOMER).await;
    let earlier = app.send(r#"{"id":1,"n":1,"customer":"c"}"#).await;
    let bad = app.send(r#"{"id":2,"n":9,"customer":"c"}"#).await;
    // The earlier row writes its order, but finds its customer outranked.
    for id in [&bad, &earlier] {
        app.processor.process(&only_request(id)).await.unwrap();
    }
    assert_eq!(app.summary(&earlier).await, "completed: 1 written");

    assert!(app.undo(&bad).await.is_complete());

    assert_eq!(versions(&app).await, "CUSTOMER#c=1 ORDER#1=1");
}

#[tokio::test(start_paused = true)]
async fn a_replay_fills_a_new_kind_and_does_not_recreate_the_items_of_an_old_one() {
    let (only_orders, _) = ORDER_AND_CUSTOMER.split_once("[datasets.d.items.customer]").unwrap();
    let mut app = App::start(only_orders).await;
    app.ingest(r#"{"id":1,"n":1,"customer":"c"}"#).await;
    app.delete_item("ORDER#1", "-").await;
    app.change_settings(ORDER_AND_CUSTOMER);

    app.operator.replay(&all_requests()).await;
    app.process().await;

    assert_eq!(versions(&app).await, "CUSTOMER#c=1");
}

#[tokio::test(start_paused = true)]
async fn the_rows_of_a_table_go_to_kinds_that_read_different_columns() {
    let app = App::start(
        "[datasets.d]
        unknown_fields = 'drop'
        [datasets.d.items.book]
        when = { field = 'type', in = ['book'] }
        partition_key = { name = 'pk', value = '{id}' }
        sort_key = { name = 'sk', value = 'BOOK' }
        fields.n = { type = 'integer', from = '/pages' }
        [datasets.d.items.film]
        when = { field = 'type', not_in = ['book'] }
        partition_key = { name = 'pk', value = '{id}' }
        sort_key = { name = 'sk', value = 'FILM' }
        fields.n = { type = 'integer', from = '/minutes' }",
    )
    .await;
    let id = post_and_process(&app, CSV, "Type,ID,Pages,Minutes\nbook,1,300,\nfilm,1,,90\n").await;

    assert_eq!(app.summary(&id).await, "completed: 2 written");
    assert_eq!(versions(&app).await, "1/BOOK=300 1/FILM=90");
}
