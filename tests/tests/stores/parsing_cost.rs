//! Tests that the work of parsing a body is proportional to its size, and yields to other tasks.

use std::time::{Duration, Instant};

use forebay_tests::{App, gzip};
use serde_json::json;

use crate::{loading::*, support::*};

const ROWS: usize = 5000;

/// Asserts that the part of a body that all rows share is not processed again for each row.
///
/// `body` builds a body from the size of the shared part and the number of rows. If the shared part
/// were processed for each row, a body with a large shared part and many rows would take hundreds
/// of times as long as the two take separately.
async fn assert_cost_is_additive(
    settings: &str,
    headers: &[(&str, &str)],
    shared_bytes: usize,
    body: impl Fn(usize, usize) -> String,
) {
    let app = App::start(settings).await;
    let time = async |bytes, rows| {
        let (body, began) = (body(bytes, rows), Instant::now());
        assert_eq!(app.post("d/validate", headers, body).await.json["total"], rows);
        began.elapsed()
    };
    let apart = time(shared_bytes, 1).await + time(64, ROWS).await;
    let together = time(shared_bytes, ROWS).await;
    assert!(together < apart * 10, "{together:?} together, and {apart:?} apart: {settings}");
}

#[tokio::test(start_paused = true)]
async fn the_envelope_is_converted_once_whatever_the_outcome_of_the_rows() {
    let list = |bytes: usize| format!("[{}0]", "0,".repeat(bytes / 2));
    let text = |bytes: usize| format!("\"{}\"", "\\n".repeat(bytes / 2));
    let cases: [(&str, &dyn Fn(usize) -> String); 4] = [
        ("big = { type = 'json', envelope = '/big' }", &list),
        ("big = { type = 'json', envelope = '/big', store = false }", &list),
        (
            "big = { type = 'string', envelope = '/big' }\n\
             id = { type = 'string', value = '{big}#{n}' }",
            &text,
        ),
        (
            "big = { type = 'string', envelope = '/big' }\n\
             both = { type = 'string', value = '{big}#{n}' }",
            &text,
        ),
    ];
    for (fields, big) in cases {
        let body = |bytes, rows| {
            let rows = vec![r#"{"id":"a","n":1}"#; rows].join(",");
            format!(r#"{{"big":{},"rows":[{rows}]}}"#, big(bytes))
        };
        assert_cost_is_additive(&keyed_by_id("records = '/rows'", fields), &[], 150_000, body)
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_header_is_read_once() {
    let long_names = |bytes: usize, rows| {
        let names: String = (0..8).map(|n| format!(",{n}{}", "é".repeat(bytes / 16))).collect();
        format!("id{names}\n{}", "a,,,,,,,,\n".repeat(rows))
    };
    let unnamed_columns = |bytes, rows| format!("id{}\n{}", ",".repeat(bytes), "a\n".repeat(rows));
    let settings = keyed_by_id("", "'ü' = { type = 'number' }");
    assert_cost_is_additive(&settings, CSV, 8000, long_names).await;
    assert_cost_is_additive(&settings, CSV, 16_000, unnamed_columns).await;
}

#[tokio::test(start_paused = true)]
async fn a_long_template_is_stored_whole_or_rejected_by_its_size() {
    let fields = "big = { type = 'string', envelope = '/big', store = false }
        inner = { type = 'string', value = '{big}#{id}', store = false }
        outer = { type = 'string', value = '<{inner}|{inner}>' }";
    let body = |bytes| json!({"big": "x".repeat(bytes), "rows": [{"id": "a"}]}).to_string();
    let loaded = load(&keyed_by_id("records = '/rows'", fields), &[], &body(3000)).await;
    let inner = "x".repeat(3000) + "#a";
    loaded.assert_clean(json!([{"id": "a", "outer": format!("<{inner}|{inner}>")}]));
    let id = post_and_process(&loaded.app, &[], body(205_000)).await;
    assert_eq!(rejections(&loaded.app, &id).await, ["0 item_too_large outer"]);
}

#[tokio::test(start_paused = true)]
async fn checking_a_body_yields_and_is_refused_before_the_function_would_time_out() {
    let app = App::start(&keyed_by_id("", "")).await;
    let blank = "\n".repeat(1_000_000);
    for (route, headers, body) in [
        ("d/requests", CSV, format!("id\n{blank}a")),
        ("d/requests", NDJSON, format!("{blank}{{}}")),
        // Parsing this body yields 16 times, and mapping it yields 16 more times.
        ("d/validate", NDJSON, "{}\n".repeat(30_000)),
    ] {
        // The simulated clock advances by one step each time that the check yields.
        let step = Duration::from_millis(if route == "d/validate" { 1000 } else { 2000 });
        let began = tokio::time::Instant::now();
        let reply = tokio::select! {
            biased;
            reply = app.post(route, headers, gzip(body.as_bytes())) => reply,
            _ = async { loop { tokio::time::advance(step).await } } => unreachable!(),
        };
        assert_refused(&reply, 413, "body_too_large", "20 seconds");
        assert!(began.elapsed() < Duration::from_secs(25));
    }
    assert_nothing_stored(&app).await;
}
