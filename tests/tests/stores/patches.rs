//! Tests that each attribute of a patched item has the value of the highest row that named it.

use forebay_tests::{
    App,
    faults::Store,
    patches::{patch_records, patched},
    repository,
};
use serde_json::json;

use crate::support::*;

async fn post(app: &App, rev: u32, headers: &[(&str, &str)], body: &str) -> String {
    let id =
        app.post(&format!("d/requests?param.rev={rev}"), headers, body.to_owned()).await.accepted();
    app.process().await;
    id
}

#[tokio::test(start_paused = true)]
async fn every_order_of_processing_gives_the_same_attributes() {
    let requests = ["@:abcxy", "-@", "@:acx", "@:AbX"];
    let orders = (0..256).map(|n| [n % 4, n / 4 % 4, n / 16 % 4, n / 64]);
    let app = App::start(&patched("")).await;
    for order in orders.filter(|order| (0..4).all(|rev| order.contains(&rev))) {
        for is_one_run in [false, true] {
            let id = format!("{order:?}{is_one_run}").replace(' ', "");
            for rev in order {
                app.send_patches_as(rev, rev as u32, &requests[rev].replace('@', &id)).await;
                if !is_one_run {
                    app.process().await;
                }
            }
            app.process().await;

            let item = &app.stores.items().await[&format!("{id}/ITEM")];
            assert_eq!(*item, json!({"pk": id, "sk": "ITEM", "b": 3, "c": 2}));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_row_is_written_if_it_wins_any_attribute() {
    let app = App::start(&patched("")).await;
    app.apply_patches(9, "j:aB k:aB").await;

    let id = app.apply_patches(1, "j:ab k:abc").await;

    assert_eq!(app.summary(&id).await, "completed: 1 written, 1 superseded");
    assert_eq!(app.attributes().await, "j j.a=9 k k.a=9 k.c=1");
}

#[tokio::test(start_paused = true)]
async fn a_blank_cell_removes_and_a_missing_column_does_not() {
    let app = App::start(&patched("")).await;
    app.apply_patches(1, "k:abcxyz").await;

    post(&app, 2, CSV, "id,A,b,x,y\nk,2,,two, \n").await;

    assert_eq!(app.attributes().await, r#"k k.a=2 k.c=1 k.x="two" k.z=1"#);
}

#[tokio::test(start_paused = true)]
async fn a_repeated_key_has_a_warning_only_in_a_table() {
    let app = App::start(&patched("")).await;
    let json = app.apply_patches(1, "k:a k:b").await;
    let table = post(&app, 2, CSV, "id,a\nk,1\nk,2\n").await;

    assert!(!app.receipt(&json).await.to_string().contains("repeated_key"));
    assert!(app.receipt(&table).await.to_string().contains("repeated_key"));
}

#[tokio::test(start_paused = true)]
async fn an_unchanged_value_leaves_its_attribute_alone() {
    let app = App::start(&patched("unchanged_values = ['same', '']")).await;
    post(&app, 2, &[], r#"{"id":"k","a":"same","b":2,"x":"same"}"#).await;
    post(&app, 3, CSV, "id,a,b,x\nk,same, ,same\n").await;
    app.apply_patches(1, "k:abx").await;

    assert_eq!(app.attributes().await, "k k.a=1 k.b=2 k.x=1");
}

#[tokio::test(start_paused = true)]
async fn defaults_templates_and_once_follow_what_a_row_names() {
    let fields = "fields.size = { type = 'integer', default = 7 }
        fields.sum = { type = 'string', value = '{a}+{b}' }
        fields.first = { type = 'integer', once = true }";
    let app = App::start(&patched(fields)).await;
    post(&app, 1, &[], r#"{"id":"k","a":1,"b":2,"size":3,"first":1}"#).await;
    post(&app, 2, &[], r#"{"id":"k","c":2,"first":2}"#).await;
    assert_eq!(app.attributes().await, r#"k k.a=1 k.b=2 k.c=2 k.first=1 k.size=3 k.sum="1+2""#);

    let half = post(&app, 3, &[], r#"{"id":"k","a":3}"#).await;
    post(&app, 4, &[], r#"{"id":"k","a":null,"b":4,"size":null}"#).await;

    assert_eq!(rejections(&app, &half).await, ["0 missing_field b"]);
    assert_eq!(app.attributes().await, "k k.b=4 k.c=2 k.first=1 k.size=7");
}

#[tokio::test(start_paused = true)]
async fn a_late_row_still_gives_a_once_attribute_its_first_value() {
    let app = App::start(&patched("fields.x = { type = 'integer', once = true }")).await;
    app.apply_patches(2, "k:a").await;
    app.apply_patches(1, "k:ax").await;

    assert_eq!(app.attributes().await, "k k.a=2 k.x=1");
}

#[tokio::test(start_paused = true)]
async fn a_required_field_or_a_parameter_never_leaves_a_template_stale() {
    let fields = "fields.price = { type = 'integer', required = true }
        fields.site = { type = 'string', param = 'site', default = 'main' }
        fields.byPrice = { type = 'string', value = '{a}#{price}' }
        fields.bySite = { type = 'string', value = '{site}#{b}' }";
    let app = App::start(&patched(fields)).await;
    let whole = r#"{"id":"k","price":1,"a":1,"b":1}"#;
    app.post("d/requests?param.rev=1&param.site=north", &[], whole).await.accepted();
    let rows =
        r#"[{"id":"k","price":2},{"id":"k","price":2,"a":2,"b":2},{"id":"k","price":3,"a":3}]"#;

    let id = post(&app, 2, &[], rows).await;

    assert_eq!(rejections(&app, &id).await, ["0 missing_field a", "1 missing_field site"]);
    let expected = r#"k k.a=3 k.b=1 k.byPrice="3#3" k.bySite="north#1" k.price=3 k.site="north""#;
    assert_eq!(app.attributes().await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_is_written_whole_never_stores_a_placeholder() {
    let kind = |name: &str| {
        format!(
            "[datasets.d.items.{name}]
            write = '{name}'
            when = {{ field = 'mode', in = ['{name}'] }}
            partition_key = {{ name = 'pk', value = '{{id}}' }}
            sort_key = {{ name = 'sk', value = '{name}' }}
            fields.a.type = 'string'
            "
        )
    };
    let settings =
        format!("datasets.d.unchanged_values = ['same']\n{}{}", kind("patch"), kind("replace"));
    let app = App::start(&settings).await;
    let rows = r#"[{"mode":"patch","id":1,"a":"same"},{"mode":"replace","id":2,"a":"same"},
        {"mode":"replace","id":3,"x":"same"}]"#;

    let id = post_and_process(&app, &[], rows).await;

    assert_eq!(rejections(&app, &id).await, ["1 missing_field a", "2 missing_field x"]);
    assert_eq!(item_keys(&app).await, ["1/patch"]);
}

#[tokio::test(start_paused = true)]
async fn a_delete_leaves_the_attributes_of_the_tables_owner() {
    let app = App::start(&patched("")).await;
    app.update_item("j", "SET own = :theirs").await;
    app.apply_patches(1, "j:ax k:ax").await;

    app.apply_patches(2, "-j -k").await;

    let items = app.stores.scan("forebay").await;
    assert_eq!((items.len(), items[0].len()), (1, 3), "{items:?}");
    assert_eq!(app.attributes().await, r#"j j.own="theirs""#);
}

#[tokio::test(start_paused = true)]
async fn items_can_move_between_the_write_modes() {
    for other in ["merge", "replace"] {
        let whole = patched("unknown_fields = 'drop'").replace("'patch'", &format!("'{other}'"));
        let mut app = App::start(&whole).await;
        app.apply_patches(5, "j:ab k:ab l:ab").await;

        app.change_settings(&patched(""));
        app.apply_patches(7, "j:aB k:a").await;
        app.apply_patches(6, "j:ac -k -l").await;
        app.apply_patches(4, "j:bd").await;
        assert_eq!(app.attributes().await, "j j.a=7 j.c=6 k k.a=7", "{other}");

        app.change_settings(&whole);
        app.apply_patches(6, "k:d").await;
        app.apply_patches(9, "j:d").await;
        app.change_settings(&patched(""));
        app.apply_patches(8, "j:b").await;
        assert_eq!(app.attributes().await, "j j.d=9 k k.a=7", "{other}");
    }
}

#[tokio::test(start_paused = true)]
async fn patches_in_order_cost_one_write_and_late_ones_two() {
    let settings = patched("").replace("delete_when", "# delete_when");
    let app = App::start(&settings).await;
    let mut writes = Vec::new();
    for (rev, names) in [(2, "a"), (3, "b"), (4, "a"), (5, "b"), (1, "c")] {
        let words = String::from_iter((0..100).map(|id| format!("{id}:{names} ")));
        app.post(&format!("d/requests?param.rev={rev}"), &[], patch_records(rev, &words))
            .await
            .accepted();
        app.faults.take_calls();
        app.process().await;

        let mut calls = app.faults.take_calls();
        calls.retain(|call| call.store == Store::DataTable && call.operation != "DescribeTable");
        assert!(calls.iter().all(|call| !call.rows.is_empty()), "{rev} has read the table");
        writes.push(calls.iter().map(|call| call.rows.len()).sum::<usize>());
    }
    // DynamoDB Local leaves the item out of a failed statement's reply, so a late row needs a third write.
    let late = if std::env::var_os("FOREBAY_TEST_DYNAMODB").is_some() { 300 } else { 200 };
    // A feed's first row for an item adds an entry, which a statement in a batch cannot do.
    assert!(writes[0] <= 125 && writes[1] <= 200 && writes[4] <= late, "{writes:?}");
    assert!(writes[2] <= 125 && writes[3] <= 125, "{writes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_delete_leaves_a_shared_field_while_another_dataset_has_the_item() {
    for write in ["merge", "patch"] {
        let dataset = |name: &str, field: &str| {
            format!(
                "[datasets.{name}]
                write = '{write}'
                unknown_fields = 'drop'
                delete_when = {{ field = 'op', in = ['d'] }}
                partition_key = {{ name = 'pk', value = '{{id}}' }}
                sort_key = {{ name = 'sk', value = 'ITEM' }}
                fields = {{ id.type = 'string', {field}.type = 'integer' }}
                "
            )
        };
        let app = App::start(&(dataset("d", "a") + &dataset("e", "b"))).await;
        let send = async |dataset: &str, body: &'static str| {
            app.post(&format!("{dataset}/requests"), &[], body).await.accepted();
            app.process().await;
            app.attributes().await
        };
        send("d", r#"{"id":"k","a":1}"#).await;
        send("e", r#"{"id":"k","b":2}"#).await;

        assert_eq!(send("d", r#"{"id":"k","op":"d"}"#).await, r#"k k.b=2 k.id="k""#, "{write}");
        let left = send("e", r#"{"id":"k","op":"d"}"#).await;
        assert_eq!(left, if write == "merge" { "k" } else { "" });
    }
}

#[test]
fn check_refuses_what_cannot_be_patched() {
    let cases = [
        (patched("snapshot = { scope = 'partition' }"), "a snapshot says"),
        (patched("only = 'new'"), "would skip every patch"),
        (dataset("unchanged_values = ['same']", ""), "only a patch can leave"),
        (forebay_tests::orders::orders("patch", ""), "a patched parent"),
    ];
    for (settings, words) in cases {
        let error = forebay_core::Settings::parse("test.toml", &settings).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_stock_and_price_feeds_share_one_item() {
    let settings =
        std::fs::read_to_string(repository("docs/examples/stock-and-prices.toml")).unwrap();
    let app = App::start(&settings).await.for_development();
    let feeds = [
        ("acme", "sku,changedAt,stock\nA1,2026-03-01T12:00:00Z,4\n"),
        ("globex", "sku,changedAt,price,salePrice\nA1,2026-03-01T11:00:00Z,20,\n"),
        ("globex", "sku,changedAt,price,salePrice\nA1,2026-03-01T10:00:00Z,25,19\n"),
    ];
    for (token, body) in feeds {
        let bearer = format!("Bearer {token}-example-token");
        let headers = [("authorization", bearer.as_str()), CSV[0]];
        app.call("POST", "/v1/datasets/products/requests", &headers, body).await.accepted();
        app.process().await;
    }

    let item = &app.stores.items().await["PRODUCT#A1/ITEM"];
    assert_eq!(
        [&item["stock"], &item["price"], &item["salePrice"]],
        [&json!(4), &json!(20), &json!(null)]
    );
}
