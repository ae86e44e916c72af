//! Tests of files that differ a little from their content type, and of the settings that say how to
//! parse them.

use forebay_tests::App;
use serde_json::json;

use crate::{loading::*, support::*};

#[tokio::test(start_paused = true)]
async fn each_variant_of_csv_and_json_yields_the_same_rows_as_a_plain_file() {
    const ARRAY: &str =
        "[\n {\"id\": \"a\", \"name\": \"bolt\"},\n {\"id\": \"b\", \"name\": \"nut\"}\n]\n";
    for (settings, headers, body) in [
        (
            "",
            CSV,
            "\u{feff}\"id\",\"name\"\n\"a\",\"bolt\"\n\u{feff}\"id\",\"name\"\n\"b\",\"nut\"",
        ),
        ("", CSV, "id,name\r\na,bolt\r\nID,Name,\r\nb,nut\r\n"),
        ("", CSV, ",id,name\n0,a,bolt\n1,b,nut\n"),
        ("", CSV, "\"\",\"id\",\"name\"\n\"1\",\"a\",\"bolt\"\n\"2\",\"b\",\"nut\"\n"),
        ("", CSV, "sep=^\r\nid^name\r\na^bolt\r\nb^nut\r\n"),
        ("csv = { delimiter = ':', quote = \"'\" }", CSV, "id:name\n'a':'bolt'\nb:nut"),
        ("csv = { header_line = 4 }", CSV, "id,\"of parts\r\n\r\nid,1\rid;name\na;bolt\nb;nut"),
        ("", NDJSON, ARRAY),
        ("bad_lines = 'reject'", NDJSON, ARRAY),
        (
            "",
            NDJSON,
            "\u{feff}{\"id\":\"a\",\"name\":\"bolt\"}\n\u{feff}{\"id\":\"b\",\"name\":\"nut\"}",
        ),
    ] {
        let loaded = load(&keyed_by_id(settings, ""), headers, body).await;
        assert_eq!(loaded.app.summary(&loaded.id).await, "completed: 2 written", "{body}");
        loaded.assert_clean(json!([{"id": "a", "name": "bolt"}, {"id": "b", "name": "nut"}]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_backslash_escapes_only_special_characters() {
    let body = "id,v\na,\"5\\\" pipe\"\nb,5\\\" pipe\\, red\nc,C:\\temp\\\\\nd,\\N\ne,end\\";
    let loaded = load(&keyed_by_id("csv = { escape = 'backslash' }", ""), CSV, body).await;
    let values = ["5\" pipe", "5\" pipe, red", "C:\\temp\\", "\\N", "end\\"];
    let items =
        ["a", "b", "c", "d", "e"].iter().zip(values).map(|(id, v)| json!({"id": id, "v": v}));
    loaded.assert_clean(items.collect());
}

#[tokio::test(start_paused = true)]
async fn a_body_whose_data_would_be_read_as_a_header_is_refused() {
    let app = App::start(&keyed_by_id("", "")).await;
    for (body, words) in [
        ("id,name,qtya,bolt,1", "\"id,name,qtya,bolt,1\" was taken for the header"),
        ("id,name,qtya,bolt,1\n", "--data-binary"),
        ("id,name,qtya,bolt,1b,bolt,2", "--data-binary"),
        ("a,bolt,1", "\"a,bolt,1\" was taken for the header"),
        ("a,bolt\n", "no column \"id\""),
        ("id,name,qty\na,bolt,1\n\nid,qty,name\nb,2,nut", "line 4 is a second header"),
        (
            "id,name\r\na,bolt\r\n\u{feff}\"name\",\"id\",\"qty\"\r\nnut,b,2\r\n",
            "line 3 is a second header",
        ),
    ] {
        assert_refused(&app.post("d/requests", CSV, body).await, 400, "invalid_csv", words);
    }
    assert_nothing_stored(&app).await;
    for header in ["id,name,qty\n", "id,name"] {
        let id = post_and_process(&app, CSV, header).await;
        assert_eq!(app.summary(&id).await, "completed: no rows");
    }
}

#[tokio::test(start_paused = true)]
async fn nan_rejects_its_row_until_null_values_lists_it() {
    let body = concat!(
        r#"[{"id":"a","v":1.5},{"id":"b","v":NaN},"#,
        r#"{"id":"c","v":"NaN"},{"id":"d","v":[-Infinity]}]"#,
    );
    let (a, c) = (json!({"id": "a", "v": {"N": "1.5"}}), json!({"id": "c", "v": "NaN"}));
    let Loaded { mut app, id, items, .. } = load(&keyed_by_id("", ""), &[], body).await;
    assert_eq!(items, json!([a, c]));
    assert_eq!(rejections(&app, &id).await, ["1 wrong_type v", "3 wrong_type v"]);
    let kept = &app.rows(&id, "rejected").await[0];
    assert_says(&kept["message"], &["NaN"]);
    assert_says(&kept["hint"], &["`null_values`"]);
    assert_eq!(kept["record"], json!({"id": "b", "v": "NaN"}));

    let lenient = keyed_by_id("null_values = ['NaN']", "");
    assert_eq!(load(&lenient, &[], body).await.items, json!([a, {"id": "b"}, c]));
    app.change_settings(&lenient);
    app.operator
        .redrive(&forebay_core::RunOptions::within(std::time::Duration::from_secs(60)))
        .await;
    assert_eq!(app.stores.items().await["b/ITEM"], json!({"pk": "b", "sk": "ITEM", "id": "b"}));
}

#[tokio::test(start_paused = true)]
async fn nan_in_the_envelope_does_not_affect_fields_that_do_not_read_it() {
    let settings = keyed_by_id("records = '/rows'", "n = { type = 'number', envelope = '/n' }");
    let body = r#"{"mean": NaN, "rows": [{"id": "a"}], "max": {"v": Infinity}, "n": 1}"#;
    load(&settings, &[], body).await.assert_clean(json!([{"id": "a", "n": 1}]));
}

#[tokio::test(start_paused = true)]
async fn a_broken_line_refuses_the_body_or_is_rejected_alone() {
    let body = "{\"id\":\"a\"}\r\n{\"id\":\"b\",\"v\":[\r\n\r\n{\"id\":\"c\"}\r\n[INFO] done";
    let app = App::start(&keyed_by_id("", "")).await;
    assert_refused(&app.post("d/requests", NDJSON, body).await, 400, "invalid_json", "`bad_lines`");

    for headers in [NDJSON, &[]] {
        let Loaded { app, id, items, .. } =
            load(&keyed_by_id("bad_lines = 'reject'", ""), headers, body).await;
        assert_eq!(items, json!([{"id": "a"}, {"id": "c"}]));
        assert_eq!(rejections(&app, &id).await, ["1 not_an_object -", "3 not_an_object -"]);
        let kept = &app.rows(&id, "rejected").await[0];
        assert_eq!(kept["record"], "{\"id\":\"b\",\"v\":[");
        assert_says(&kept["message"], &["not valid JSON", "column 15"]);

        let pretty = post_and_process(&app, &[], "{\n\"id\": \"d\"\n}").await;
        assert_eq!(app.summary(&pretty).await, "completed: 1 written");
        assert_refused(
            &app.post("d/requests", NDJSON, "id\na\n").await,
            422,
            "not_records",
            "text/csv",
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_rows_of_a_large_table_are_skipped_too() {
    let app = App::start(&keyed_by_id("csv.skip_last_rows = 2", "")).await;
    let rows: String = (0..499).map(|row| format!("{row},1\n")).collect();
    let id = post_and_process(&app, CSV, format!("id,qty\n{rows}Total,499\nEnd,\n")).await;
    assert_eq!(app.summary(&id).await, "completed: 499 written");
    let only_a_footer = post_and_process(&app, CSV, "id,qty\nTotal,0\n").await;
    assert_eq!(app.summary(&only_a_footer).await, "completed: no rows");
    assert_eq!(item_keys(&app).await.len(), 499);
    app.assert_drained().await;
}
