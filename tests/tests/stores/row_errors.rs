//! Tests of what `/rows` and `/validate` report about a bad row: its line, its key, and all of its
//! errors.

use forebay_tests::{App, DATASET, workbooks::of_text};
use serde_json::{Value, json};

use crate::support::*;

const FIELDS: &str = "n = { type = 'number', max = 9 }\nday = { type = 'date' }\n\
    label = { type = 'string', value = '{n}!', required = true }\n\
    name = { type = 'string', required = true }";

#[tokio::test(start_paused = true)]
async fn a_rows_line_is_the_one_that_an_editor_shows() {
    let app = App::start(&dataset("bad_lines = 'reject'", "n = { type = 'number' }")).await;
    let csv = "Title\n\nid,ts,n\na,1,x\n\"b\nb\",1,x\n\nc,1,x";
    let cases = [
        (CSV, csv.into(), [4, 5, 8]),
        (CSV, csv.replace('\n', "\r\n").into(), [4, 5, 8]),
        (CSV, csv.replace('\n', "\r").into(), [4, 5, 8]),
        (WORKBOOK, of_text("Title\n\nid,ts,n\na,1,x\nb,1,x\n\nc,1,x"), [4, 5, 7]),
        (NDJSON, "{}\n\n{oops\r\n{}".into(), [1, 3, 4]),
        (&[], "[\n  {\n  },\n  {}, 7\n]".into(), [2, 4, 4]),
    ];
    for (headers, body, lines) in cases {
        let validation = app.post("d/validate", headers, body.clone()).await.json;
        let rows = app.rows(&post_and_process(&app, headers, body).await, "rejected").await;
        for shown in [&rows, validation["errors"].as_array().unwrap()] {
            assert_eq!(Vec::from_iter(shown.iter().map(|row| row["line"].clone())), lines);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_row_shows_its_key_and_each_wrong_field_and_names_settings_only_in_the_hint() {
    let app = App::start(&dataset("unknown_fields = 'reject'", FIELDS)).await;
    let body = "id,ts,n,day,name,colour\na,1,x,03/04/2026,bolt,red\n,1,10,2026-03-04,nut,red\n";
    let id = post_and_process(&app, CSV, body).await;
    let rows = app.rows(&id, "rejected").await;
    let errors = |row: &Value| {
        let all = row["errors"].as_array().unwrap().iter();
        Vec::from_iter(all.map(|error| {
            format!("{} {}", error["field"].as_str().unwrap(), error["code"].as_str().unwrap())
        }))
    };
    assert_eq!(errors(&rows[0]), ["day ambiguous_value", "n wrong_type", "colour unknown_field"]);
    assert_eq!(errors(&rows[1]), ["n rule_broken", "id empty_key", "colour unknown_field"]);
    assert_eq!([&rows[0]["key"], &rows[1]["key"]], [&json!({"pk": "a", "sk": "1"}), &Value::Null]);
    for name in ["code", "field", "message", "hint"] {
        assert_eq!(rows[0][name], rows[0]["errors"][0][name]);
    }
    for error in rows.iter().flat_map(|row| row["errors"].as_array().unwrap()) {
        assert!(!error["message"].as_str().unwrap().contains('`'), "a setting is named: {error}");
    }
    assert!(rows[0]["hint"].as_str().unwrap().contains("`parse`"));

    let validation = app.post("d/validate", CSV, body).await.json;
    for (row, shown) in rows.iter().zip(validation["errors"].as_array().unwrap()) {
        assert_eq!([&row["errors"], &row["key"]], [&shown["errors"], &shown["key"]]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_row_whose_write_failed_has_that_one_error_and_a_written_row_none() {
    let app = App::start(DATASET).await;
    app.faults.fail_rows_with(&["row-1"]);
    let id = post_and_process(&app, &[], forebay_tests::records(0..2)).await;
    let rows = app.rows(&id, "written,retrying").await;
    assert_eq!([&rows[0]["errors"], &rows[0]["line"]], [&json!([]), &Value::Null]);
    assert_eq!(
        (rows[1]["errors"].as_array().unwrap().len(), &rows[1]["key"]["pk"]),
        (1, &json!("row-1"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_row_lists_at_most_a_hundred_errors() {
    let app = App::start(&dataset("unknown_fields = 'reject'", "")).await;
    let record = Value::from_iter((0..500).map(|member| (format!("m{member}"), 1)));
    let rows = app.rows(&post_and_process(&app, &[], record.to_string()).await, "rejected").await;
    assert_eq!(rows[0]["errors"].as_array().unwrap().len(), 100);
}
