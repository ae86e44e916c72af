//! Tests of DynamoDB JSON, from exports and from scans.

use aws_sdk_dynamodb::{primitives::Blob, types::AttributeValue::*};
use forebay_tests::{App, DATASET, Item, gzip};

use crate::support::*;

const ITEM: &str = r#"{
    "id": {"S": "a"}, "ts": {"N": "1"}, "empty": {"S": ""}, "none": {"NULL": true},
    "yes": {"BOOL": true}, "bytes": {"B": "/wA="}, "long": {"N": "12345678901234567890.123456789"},
    "texts": {"SS": ["x", "y"]}, "numbers": {"NS": ["1", "2.5"]}, "blobs": {"BS": ["/w=="]},
    "list": {"L": [{"SS": ["set:"]}, {"L": []}, {"M": {"b": {"B": ""}, "_forebay_x": {"NULL": true}}}]},
    "_forebay_other": {"S": "a tag"}
}"#;

fn expected() -> Item {
    let text = |text: &str| S(text.into());
    let inner = [("b".into(), B(Blob::new([]))), ("_forebay_x".into(), Null(true))];
    let attributes = [
        ("id", text("a")),
        ("ts", N("1".into())),
        ("empty", text("")),
        ("none", Null(true)),
        ("yes", Bool(true)),
        ("bytes", B(Blob::new([255, 0]))),
        ("long", N("12345678901234567890.123456789".into())),
        ("texts", Ss(vec!["x".into(), "y".into()])),
        ("numbers", Ns(vec!["1".into(), "2.5".into()])),
        ("blobs", Bs(vec![Blob::new([255])])),
        ("list", L(vec![Ss(vec!["set:".into()]), L(Vec::new()), M(inner.into())])),
    ];
    attributes.map(|(name, value)| (name.into(), value)).into()
}

async fn only_item(app: &App) -> Item {
    let [mut item] = app.stores.scan("forebay").await.try_into().unwrap();
    item.retain(|name, _| !["pk", "sk", "_forebay_d"].contains(&name.as_str()));
    for value in item.values_mut() {
        if let Ss(elements) | Ns(elements) = value {
            elements.sort();
        }
    }
    item
}

#[tokio::test(start_paused = true)]
async fn an_export_a_change_and_a_scan_each_keep_every_type() {
    let bodies = [
        gzip(format!(r#"{{"Item":{ITEM}}}"#).as_bytes()),
        format!(r#"{{"Metadata":{{"WriteTimestampMicros":"17"}},"Keys":{{}},"NewImage":{ITEM}}}"#)
            .into(),
        format!("{{\n    \"Items\": [\n{ITEM}],\n\"Count\": 1, \"ConsumedCapacity\": null}}")
            .into(),
        format!(r#"{{"Count":1,"Items":[{ITEM}],"ScannedCount":1}}"#).into(),
    ];
    for body in bodies {
        let app = App::start(DATASET).await;
        app.post("d/requests", &[], body).await.accepted();
        app.process().await;
        assert_eq!(only_item(&app).await, expected());
    }
}

#[tokio::test(start_paused = true)]
async fn bare_items_are_read_if_the_content_type_says_so_and_keep_their_types_through_a_retry() {
    let app = App::start(DATASET).await;
    app.post("d/requests", &[("content-type", "application/x-dynamodb-items")], ITEM)
        .await
        .accepted();
    app.faults.fail_rows_with(&["texts"]);
    app.process().await;
    assert_eq!(app.stores.count("forebay").await, 0);
    app.faults.clear();
    app.retry().await;
    assert_eq!(only_item(&app).await, expected());
}

#[tokio::test(start_paused = true)]
async fn an_exported_delete_never_empties_its_item_in_a_dataset_that_takes_no_deletes() {
    let app = App::start(DATASET).await;
    app.ingest(format!(r#"{{"Item":{ITEM}}}"#)).await;
    let delete = r#"{"Metadata":{"WriteTimestampMicros":{"N":"17"}},"Keys":{"id":{"S":"a"},"ts":{"N":"1"}}}"#;
    let id = app.send(delete).await;
    app.process().await;

    let row = &app.rows(&id, "rejected").await[0];
    assert!(row["hint"].as_str().unwrap().contains("delete_when"), "{row}");
    assert_eq!(only_item(&app).await, expected());
}

#[tokio::test(start_paused = true)]
async fn with_the_guides_settings_exports_may_come_in_any_order() {
    let page = std::fs::read_to_string(forebay_tests::repository("docs/guides/take-an-export.md"))
        .unwrap();
    let settings = page.split_once("[datasets.products]").unwrap().1.split_once("```").unwrap().0;
    let app = App::start(&format!("[datasets.d]{settings}")).await;
    let item = |key, n| format!(r#"{{"pk":{{"S":"{key}"}},"sk":{{"S":"x"}},"n":{{"N":"{n}"}}}}"#);
    let change = |key, image, time| {
        let item = item(key, time);
        format!(
            r#"{{"Metadata":{{"WriteTimestampMicros":{{"N":"{time}"}}}},"Keys":{item},"{image}":{item}}}"#
        )
    };
    app.ingest(change("a", "NewImage", 20) + &change("b", "OldImage", 20)).await;
    app.ingest(change("a", "NewImage", 10) + &change("b", "NewImage", 10)).await;
    app.ingest(String::from_iter(
        ["a", "b", "c"].map(|key| format!(r#"{{"Item":{}}}"#, item(key, 1))),
    ))
    .await;

    let items = app.stores.items().await;
    assert_eq!(item_keys(&app).await, ["a/x", "c/x"]);
    assert_eq!(items["a/x"], serde_json::json!({"pk": "a", "sk": "x", "n": 20}));
}

#[tokio::test(start_paused = true)]
async fn another_format_keeps_a_member_that_is_named_like_an_exports_own() {
    let app = App::start(DATASET).await;
    app.ingest(r#"[{"_export_changed_at":5,"id":"a","ts":1}]"#).await;
    assert_eq!(app.stores.items().await["a/1"]["_export_changed_at"], 5);
}

#[tokio::test(start_paused = true)]
async fn a_scan_that_has_more_pages_is_stopped_unless_its_last_page_comes_with_it() {
    let app = App::start(DATASET).await;
    let first = format!(r#"{{"Items":[{ITEM}],"NextToken":"x"}}"#);
    assert_eq!(app.ingest(first.clone()).await["error"]["code"], "wrong_row_count");

    let last = r#"{"Items":[],"Count":0,"LastEvaluatedKey":null}"#;
    app.upload(
        "application/zip",
        forebay_tests::exports::zip_of(&[("1.json", &*first), ("2.json", last)]),
    )
    .await;
    app.process().await;
    assert_eq!(only_item(&app).await, expected());
}

#[tokio::test(start_paused = true)]
async fn inferred_settings_keep_the_keys_and_the_types_of_an_export() {
    let line = format!(
        r#"{{"Item":{}"#,
        ITEM.replacen('{', r#"{"pk":{"S":"007"},"sk":{"S":"2026-03-01"},"#, 1)
    ) + "}";
    let (name, body) = ("d".parse().unwrap(), bytes::Bytes::from(line));
    let inference =
        forebay_core::Inference::from_sample(&name, "", &Default::default(), &body).unwrap();
    let app = App::start(&inference.settings).await;
    app.ingest(body).await;
    assert_eq!(
        (item_keys(&app).await, only_item(&app).await),
        (vec!["007/2026-03-01".into()], expected())
    );
}

#[tokio::test(start_paused = true)]
async fn a_dataset_that_reads_the_typed_json_itself_gets_it_unchanged() {
    let app = App::start(
        "[datasets.d]
        partition_key = { name = 'pk', value = '{id}' }
        sort_key = { name = 'sk', value = 'x' }
        fields.id = { type = 'string', from = '/Item/id/S' }",
    )
    .await;
    app.ingest(r#"{"Item":{"id":{"S":"a"}}}"#).await;
    assert_eq!(app.stores.items().await["a/x"]["Item"]["id"]["S"], "a");
}

#[tokio::test(start_paused = true)]
async fn a_value_that_is_not_what_its_type_says_is_refused_with_its_line() {
    let app = App::start(DATASET).await;
    for (value, words) in [
        (r#"{"X": "1"}"#, r#""X" is no type"#),
        (r#"{"N": "1,\"id\":2"}"#, "does not fit its type"),
        (r#"{"B": "\",\"id\":\"2"}"#, "does not fit its type"),
        (r#"{"S": 1}"#, "does not fit its type"),
        (r#"{"S": "a", "N": "1"}"#, "not written with its type"),
        ("7", "not written with its type"),
    ] {
        let body =
            format!("{{\"Item\":{{\"id\":{{\"S\":\"a\"}}}}}}\n{{\"Item\":{{\"n\":{value}}}}}");
        let reply = app.post("d/requests", NDJSON, body).await;
        assert_refused(&reply, 422, "not_records", words);
        assert!(reply.text.contains("line 2"), "{}", reply.text);
    }
}
