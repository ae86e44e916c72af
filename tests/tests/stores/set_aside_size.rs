//! Tests that what a request leaves under `failed/` and `rejected/` is proportional to the
//! request's size.

use std::time::Duration;

use forebay_core::RunOptions;
use forebay_tests::{App, enveloped, records};
use serde_json::json;

use crate::support::*;

async fn stored_bytes(app: &App) -> usize {
    let mut bytes = 0;
    for key in [app.stores.keys("failed/").await, app.stores.keys("rejected/").await].concat() {
        bytes += app.stores.object(&key).await.len();
    }
    bytes
}

fn a_minute() -> RunOptions {
    RunOptions::within(Duration::from_secs(60))
}

#[tokio::test(start_paused = true)]
async fn tiny_rows_repeat_neither_envelope_nor_parameters_nor_error() {
    for note_bytes in [2000, 200_000] {
        let app = App::start(&dataset("records = '/rows'", "")).await;
        let body = enveloped(&format!("[{}]", ["{}"; 3000].join(",")), note_bytes);
        let route = format!("d/requests?param.p={}", "p".repeat(700));
        let id = app.post(&route, &[], body.clone()).await.accepted();
        app.process().await;

        let stored = stored_bytes(&app).await;
        assert!(stored < note_bytes + 3000 * 40, "{stored} bytes for {}", body.len());
        let rows = app.rows(&id, "rejected").await;
        assert_eq!(
            (rows.len(), &rows[2999]["code"], &rows[2999]["record"]),
            (3000, &json!("missing_field"), &json!({}))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn rows_under_a_huge_header_share_it_and_are_redriven_whole() {
    let mut app = App::start(&dataset("", "ts = { type = 'date' }")).await;
    let names: Vec<_> = (0..30).map(|column| format!("{column:0>1000}")).collect();
    let rows: String = (0..100).map(|row| format!("{row},1{}\n", ",x".repeat(30))).collect();
    let body = format!("id,ts,{}\n{rows}", names.join(","));
    let id = post_and_process(&app, CSV, body.clone()).await;

    assert!(stored_bytes(&app).await < 2 * body.len());
    assert_eq!(app.rows(&id, "rejected").await[99]["record"][&names[29]], "x");
    app.change_settings(&dataset("", ""));
    app.operator.redrive(&a_minute()).await;
    assert_eq!(app.summary(&id).await, "completed: 100 written");
    assert_eq!(app.stores.items().await["99/1"][&names[29]], "x");
}

#[tokio::test(start_paused = true)]
async fn a_shared_envelope_serves_retry_and_redrive_and_is_deleted_with_the_last_row() {
    let settings = |kind| {
        dataset(
            "records = '/rows'",
            &format!("n = {{ type = '{kind}' }}\nnote = {{ type = 'string', envelope = '/site' }}"),
        )
    };
    let mut app = App::start(&settings("number")).await;
    app.faults.fail_rows_with(&["row-3\"", "row-503\""]);
    let body = enveloped(&records(0..510).replace(r#""n":7}"#, r#""n":"x"}"#), 50_000);
    let id = post_and_process(&app, &[], body.replacen('{', r#"{"site":"north","#, 1)).await;
    assert!(stored_bytes(&app).await < 52_000);

    app.faults.clear();
    app.faults.take_calls();
    app.retry().await;
    let calls = app.faults.take_calls();
    assert_eq!(
        calls.iter().filter(|call| call.keys.iter().any(|key| key.contains("envelope"))).count(),
        1
    );
    assert_eq!(app.summary(&id).await, "completed_with_errors: 509 written, 1 rejected");

    app.change_settings(&settings("string"));
    app.operator.redrive(&a_minute()).await;
    assert!(
        app.stores.items().await.values().filter(|item| item["note"] == "north").count() == 510
    );
    assert_eq!(app.stores.keys("rejected/").await, [""; 0]);
    app.assert_drained().await;
}
