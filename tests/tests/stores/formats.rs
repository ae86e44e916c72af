//! Tests that send the same rows in each of the formats and encodings that senders use.

use forebay_tests::{App, DATASET, gzip};
use serde_json::json;

use crate::support::*;

const JSON: &str = r#"[{"id":"café","ts":1,"n":2},{"id":"b","ts":1,"n":3}]"#;
const JSON_LINES: &str =
    "{\"id\":\"café\",\"ts\":1,\"n\":2}\r\n\r\n{\"id\":\"b\",\"ts\":1,\"n\":3}";
const TABLE: &str = "id,ts,n\ncafé,1,2\nb,1,3\n";

type Headers<'a> = Vec<(&'a str, &'a str)>;

/// Asserts that each pair of headers and body produces the same two items.
async fn assert_same_rows(forms: Vec<(Headers<'_>, Vec<u8>)>) {
    let fields = "ts = { type = 'number' }\nn = { type = 'number' }";
    let app = App::start(&dataset("", fields)).await;
    let item = |id, n| json!({"pk": id, "sk": "1", "id": id, "ts": 1, "n": n});
    for (headers, body) in forms {
        let form = format!("{headers:?} {:?}", String::from_utf8_lossy(&body));
        // These rows reset both items, so a form passes only if it writes them again.
        app.ingest(r#"[{"id":"café","ts":1},{"id":"b","ts":1}]"#).await;
        let id = post_and_process(&app, &headers, body).await;
        assert_eq!(app.summary(&id).await, "completed: 2 written", "{form}");
        let expected = json!({"café/1": item("café", 2), "b/1": item("b", 3)});
        assert_eq!(json!(app.stores.items().await), expected, "{form}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_byte_order_mark_changes_no_row() {
    let mut forms = Vec::new();
    for (headers, text) in [(&[][..], JSON), (NDJSON, JSON_LINES), (CSV, TABLE)] {
        let marked = format!("\u{feff}{text}");
        forms.push((headers.to_vec(), marked.encode_utf16().flat_map(u16::to_le_bytes).collect()));
        forms.push((headers.to_vec(), marked.into()));
    }
    assert_same_rows(forms).await;
}

#[tokio::test(start_paused = true)]
async fn gzip_is_read_whether_or_not_the_gateway_inflated_it() {
    let labelled = vec![("content-encoding", "gzip")];
    assert_same_rows(vec![
        (labelled.clone(), JSON.into()),
        (labelled, gzip(JSON.as_bytes())),
        (CSV.to_vec(), gzip(TABLE.as_bytes())),
        (CSV.to_vec(), [gzip(&TABLE.as_bytes()[..12]), gzip(&TABLE.as_bytes()[12..])].concat()),
    ])
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_json_body_with_a_generic_content_type_is_read_as_json() {
    let typed = |name| vec![("content-type", name)];
    assert_same_rows(vec![
        (typed("application/x-www-form-urlencoded"), JSON.into()),
        (typed("text/plain"), JSON_LINES.into()),
    ])
    .await;
}

#[tokio::test(start_paused = true)]
async fn csv_is_read_as_spreadsheets_save_it() {
    let tables = [
        "id;ts;n\r\ncafé;1;2\r\n;;\r\nb;1;3\r\n",
        "Readings, March\n\n ID \tTs\tN \ncafé\t1\t2\n\nb\t1\t3",
        "sep=|\n\"id\"|\"ts\"|\"n\"|\n\"café\"|\"1\"|\" 2 \"|\n\"b\"|\"1\"|\"3\"|\n",
        "n, id, ts\n2, café, 1\n3, \"b\", 1\n",
        "id,ts,n\rcafé,1,2\rid,ts,n\rb,1,3\r",
    ];
    let mut forms: Vec<_> = tables.map(|table| (CSV.to_vec(), table.into())).into();
    let western = encoding_rs::WINDOWS_1252.encode(TABLE).0.into();
    forms.push((vec![("content-type", "text/csv; charset=Windows-1252")], western));
    assert_same_rows(forms).await;
}

#[tokio::test(start_paused = true)]
async fn undeclared_cells_are_strings_and_a_ragged_row_is_rejected_alone() {
    let app = App::start(&dataset("", "n = { type = 'number' }")).await;
    let id = post_and_process(&app, CSV, "id,ts,zip,n\na,1,007,\nb,1\nc,1,x,1,5\n").await;
    assert_eq!(rejections(&app, &id).await, ["1 wrong_cell_count -", "2 wrong_cell_count -"]);
    assert_eq!(app.rows(&id, "rejected").await[0]["record"], json!(["b", "1"]));
    let item = json!({"pk": "a", "sk": "1", "id": "a", "ts": "1", "zip": "007"});
    assert_eq!(json!(app.stores.items().await), json!({"a/1": item}));
}

#[tokio::test(start_paused = true)]
async fn cp949_is_read_when_the_type_names_it() {
    let app = App::start(DATASET).await;
    let body = encoding_rs::EUC_KR.encode("id,ts,상품\n똠얌,1,꿍\n").0.into_owned();
    assert_refused(
        &app.post("d/requests", CSV, body.clone()).await,
        400,
        "invalid_encoding",
        "charset=",
    );
    post_and_process(&app, &[("content-type", "text/csv; charset=cp949")], body).await;
    assert_eq!(app.stores.items().await["똠얌/1"]["상품"], "꿍");
}

#[tokio::test(start_paused = true)]
async fn an_empty_array_and_a_lone_header_are_requests_of_no_rows() {
    let app = App::start(DATASET).await;
    for (headers, body) in [(&[][..], "[]"), (CSV, "id,ts\n")] {
        let id = post_and_process(&app, headers, body).await;
        assert_eq!(app.summary(&id).await, "completed: no rows");
    }
    app.assert_drained().await;
}
