//! Tests of DynamoDB's own types, of `case` and `pad`, and of `once` and `only`.

use forebay_tests::{
    App,
    mirror::{UNGUARDED_SNAPSHOTS, WRITE_MODES, catalogue, many},
};
use serde_json::{Value, json};

use crate::support::*;

/// Declares a field `v`, and sends each value for it. Returns what is stored, or else the error's code.
async fn stored(field: &str, values: Value) -> Value {
    let app = App::start(&dataset("", &format!("v = {{ {field} }}"))).await;
    let values = values.as_array().unwrap();
    let records =
        values.iter().enumerate().map(|(id, value)| json!({"id": id, "ts": 1, "v": value}));
    let id = post_and_process(&app, &[], records.collect::<Value>().to_string()).await;
    let (items, rejected) = (app.stores.items().await, app.rows(&id, "rejected").await);
    let result = |row: usize| match items.get(&format!("{row}/1")) {
        Some(item) => item.get("v").cloned().unwrap_or(json!("absent")),
        None => rejected.iter().find(|view| view["row"] == row).unwrap()["code"].clone(),
    };
    (0..values.len()).map(result).collect()
}

#[tokio::test(start_paused = true)]
async fn a_set_drops_repeats_and_is_absent_if_it_is_empty() {
    assert_eq!(
        stored("type = 'string_set'", json!([["b", "a", "b", null, 1], [], null, "a,b", [["a"]]]))
            .await,
        json!([{"SS": ["1", "a", "b"]}, "absent", "absent", "wrong_type", "wrong_type"])
    );
    assert_eq!(
        stored(
            "type = 'number_set', split = ';', max = 9",
            json!(["1;1.0; 2", [3, "3"], ";", "1;x", "10"])
        )
        .await,
        json!([{"NS": ["1", "2"]}, {"NS": ["3"]}, "absent", "wrong_type", "rule_broken"])
    );
    assert_eq!(
        stored(
            "type = 'binary_set', parse = 'json'",
            json!([["AQ==", "AQ", "Ag=="], "[\"AQ==\"]"])
        )
        .await,
        json!([{"BS": ["01", "02"]}, {"BS": ["01"]}])
    );
    assert_eq!(
        stored("type = 'string_set', case = 'lower'", json!([["Red", "RED"]])).await,
        json!([{"SS": ["red"]}])
    );
}

#[tokio::test(start_paused = true)]
async fn binary_is_read_from_base64() {
    assert_eq!(
        stored("type = 'binary'", json!(["AP8=", "AP\n8", "", "a-b", 1234])).await,
        json!([{"B": "00ff"}, {"B": "00ff"}, {"B": ""}, "wrong_type", "wrong_type"])
    );
}

#[tokio::test(start_paused = true)]
async fn json_inside_text_is_parsed() {
    assert_eq!(
        stored(
            "type = 'json', parse = 'json'",
            json!([r#"{"a":[1,null]}"#, {"b": 2}, "\"x\"", " ", "null", "{a"])
        )
        .await,
        json!([{"a": [1, null]}, {"b": 2}, "x", "absent", "absent", "wrong_type"])
    );
}

#[tokio::test(start_paused = true)]
async fn a_map_has_only_its_chosen_members_each_with_its_type() {
    let members = "fields = { zip = { type = 'integer', required = true }, tags = { type = 'string_set', from = '/t' } }";
    assert_eq!(
        stored(
            &format!("type = 'map', from = '/v', {members}"),
            json!([{"zip": "12", "t": ["a"], "other": 1}, null, {"t": ["a"]}, {"zip": "x"}, "text"])
        )
        .await,
        json!([{"zip": 12, "tags": {"SS": ["a"]}}, "absent", "missing_field", "wrong_type", "wrong_type"])
    );
    // Without `from`, the members are read beside the map's name, so an object there would be lost.
    assert_eq!(
        stored("type = 'map', fields = { ts = { type = 'string' } }", json!([null, {"ts": 2}]))
            .await,
        json!([{"ts": "1"}, "wrong_type"])
    );
}

#[tokio::test(start_paused = true)]
async fn a_map_is_built_from_the_columns_of_a_table() {
    let fields = "size = { type = 'map', fields = { w = { type = 'number', from = '/Width' }, h = { type = 'number' } } }
        label = { type = 'string', value = '{size.w} wide' }";
    let app = App::start(&dataset("", fields)).await;
    post_and_process(&app, CSV, "id,ts,width,H\na,1,2,3\nb,1,,\n").await;

    let items = app.stores.items().await;
    let expected = json!({"pk": "a", "sk": "1", "id": "a", "ts": "1", "size": {"w": 2, "h": 3}, "label": "2 wide"});
    assert_eq!(items["a/1"], expected);
    assert_eq!(items["b/1"], json!({"pk": "b", "sk": "1", "id": "b", "ts": "1"}));
}

#[tokio::test(start_paused = true)]
async fn a_key_has_its_case_and_padding_and_the_attributes_keep_theirs() {
    let app = App::start(
        "[datasets.d]
        partition_key = { name = 'pk', value = '$Shop#{id}:X', case = 'lower' }
        sort_key = { name = 'sk', value = 'line_{n}' }
        fields.n = { type = 'integer', pad = 4 }
        fields.code = { type = 'string', pad = 3, case = 'upper' }",
    )
    .await;
    let body = json!([
        {"id": "AbC-É1", "n": 7, "code": "ß"},
        {"id": "ΟΔΟΣ", "n": "0012"},
        {"id": "a", "n": 10_000},
        {"id": "a", "n": -1},
        {"id": "a:X", "n": 1},
    ]);
    let id = post_and_process(&app, &[], body.to_string()).await;

    // JavaScript gives these keys, in which the sigma is not the last letter of its word.
    assert_eq!(item_keys(&app).await, ["$shop#abc-é1:x/line_0007", "$shop#οδοσ:x/line_0012"]);
    let item = &app.stores.items().await["$shop#abc-é1:x/line_0007"];
    assert_eq!(
        [&item["id"], &item["n"], &item["code"]],
        [&json!("AbC-É1"), &json!(7), &json!("0SS")]
    );
    assert_eq!(
        rejections(&app, &id).await,
        ["2 wrong_type n", "3 wrong_type n", "4 separator_in_key id"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_compares_sets_and_binary_by_their_content() {
    let fields = "fields.tags.type = 'string_set'\nfields.sizes.type = 'number_set'\nfields.blob.type = 'binary'
        fields.created = { type = 'timestamp', meta = 'receivedAt', once = true }";
    let app = App::start(&(catalogue("merge", UNGUARDED_SNAPSHOTS) + fields)).await;
    let send = async |tags: Value, sizes: Value, blob: &str| {
        wait(1).await;
        let body = json!([{"sku": "a", "price": 1, "tags": tags, "sizes": sizes, "blob": blob}]);
        let id = app
            .post("d/requests?param.rev=1&snapshot=true", &[], body.to_string())
            .await
            .accepted();
        app.process().await;
        app.summary(&id).await
    };
    send(json!(["a", "b"]), json!([1, 10]), "AQ==").await;

    assert_eq!(send(json!(["b", "a"]), json!([1e1, 1]), "AQ").await, "completed: 1 unchanged");
    assert_eq!(send(json!(["b", "c"]), json!([1, 10]), "AQ==").await, "completed: 1 written");
    assert_eq!(send(json!(["b", "c"]), json!([1, 11]), "AQ==").await, "completed: 1 written");
    assert_eq!(send(json!(["b", "c"]), json!([1, 11]), "Ag==").await, "completed: 1 written");
}

#[tokio::test(start_paused = true)]
async fn an_attribute_with_once_is_set_only_if_the_item_lacks_it() {
    let app =
        App::start(&(catalogue("merge", "") + "fields.first = { type = 'integer', once = true }"))
            .await;
    // There are enough rows for a batch, which cannot set an attribute conditionally.
    for (rev, first, expected) in
        [(1, None, None), (2, Some(2), Some(2)), (3, Some(3), Some(2)), (4, None, Some(2))]
    {
        let rows: Value =
            (0..10).map(|sku| json!({"sku": sku, "price": rev, "first": first})).collect();
        app.post(&format!("d/requests?param.rev={rev}"), &[], rows.to_string()).await.accepted();
        app.process().await;

        let items = app.stores.items().await;
        let stored = Vec::from_iter(
            items.values().map(|item| (item["price"].as_i64(), item["first"].as_i64())),
        );
        assert_eq!(stored, [(Some(rev), expected); 10]);
    }
}

#[tokio::test(start_paused = true)]
async fn only_existing_creates_nothing_and_only_new_changes_nothing() {
    for write in WRITE_MODES {
        let mut app = App::start(&catalogue(write, "")).await;
        app.apply_rows(5, &many(10..20, 1)).await;
        app.put_foreign("north", "p00020").await;

        app.change_settings(&catalogue(write, "only = 'existing'"));
        assert_eq!(app.apply_rows(6, &many(0..30, 2)).await, "completed: 11 written, 19 skipped");
        assert_eq!(app.apply_rows(1, "p00010=9").await, "completed: 1 superseded");
        assert_eq!(app.prices().await, many(10..21, 2).trim_end());

        app.put_foreign("north", "p00021").await;
        app.change_settings(&catalogue(write, "only = 'new'"));
        assert_eq!(app.apply_rows(7, &many(0..30, 3)).await, "completed: 18 written, 12 skipped");
        let expected = many(0..10, 3) + &many(10..21, 2) + &many(22..30, 3);
        assert_eq!(app.prices().await, expected.trim_end(), "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_undo_under_only_new_lets_the_row_that_was_kept_out_in() {
    let app = App::start(&catalogue("replace", "only = 'new'")).await;
    app.apply_rows(1, "old=1").await;
    let bad = app.send_rows(9, "a=9 b=9 old=9").await;
    app.process().await;
    app.apply_rows(2, "a=2 old=2").await;

    assert!(app.undo(&bad).await.is_complete());

    assert_eq!(app.prices().await, "a=2 old=1");
}

#[tokio::test(start_paused = true)]
async fn a_name_inside_and_outside_of_the_record_never_loses_a_value() {
    let fields = "at.type = 'integer'\nlabel = { type = 'string', value = 'L#{source}' }";
    let app = App::start(&dataset("record = '/after'", fields)).await;
    let body = r#"[{"at":5,"after":{"id":"a","ts":1,"at":9}},
        {"id":"event","after":{"id":"b","ts":1}},
        {"at":5,"after":{"id":"b","ts":2,"at":null}},
        {"source":"pg","after":{"id":"b","ts":3,"source":"web"}},
        {"at":5,"after":{"id":"c","ts":1,"at":5}}]"#;
    let id = post_and_process(&app, &[], body).await;

    assert_eq!(
        rejections(&app, &id).await,
        [
            "0 ambiguous_value at",
            "1 ambiguous_value id",
            "2 ambiguous_value at",
            "3 ambiguous_value source"
        ]
    );
    assert_eq!(item_keys(&app).await, ["c/1"]);
}

#[test]
fn what_is_built_from_a_once_field_must_be_once_too() {
    let fields =
        "made = { type = 'string', once = true }\nindex = { type = 'string', value = 'M#{made}' }";
    let settings = dataset("write = 'merge'\nunknown_fields = 'drop'", fields);
    let parse = |text: &str| forebay_core::Settings::parse("test.toml", text);

    assert!(parse(&settings).unwrap_err().to_string().contains("give both `once`"));
    assert!(parse(&settings.replace("value = 'M#", "once = true, value = 'M#")).is_ok());
}

#[tokio::test(start_paused = true)]
async fn an_object_in_a_cell_under_a_maps_name_is_not_lost() {
    let app = App::start(&dataset("", "size = { type = 'map', fields.w.type = 'number' }")).await;
    let id = post_and_process(&app, CSV, "id,ts,size,w\na,1,\"{\"\"w\"\":3}\",\n").await;

    assert_eq!(rejections(&app, &id).await, ["0 wrong_type size"]);
}
