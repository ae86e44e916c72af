//! Tests that the default output of common tools loads with no settings except the fields' types
//! and `null_values`.
//!
//! The files hold three made-up rows. pandas 3.1 wrote them with `to_csv()` and with
//! `json.dumps(frame.to_dict("records"), default=lambda value: value.isoformat())`, and PostgreSQL
//! 15 wrote them with `\copy … csv header`.

use forebay_tests::App;
use serde_json::{Value, json};

use crate::support::*;

const FIELDS: &str = "
    at = { type = 'timestamp', truncate = 'microsecond' }
    seen = { type = 'timestamp' }
    day = { type = 'date' }
    qty = { type = 'number' }
    price = { type = 'number' }
    ok = { type = 'boolean' }
    note = { type = 'string' }";

/// Asserts that a tool's output loads as the three expected items. The tools' rows differ only in
/// `seen` and in the last `price`.
async fn assert_loads(headers: &[(&str, &str)], body: &'static str, seen: [&str; 2], price: &str) {
    let settings = dataset("null_values = ['', 'NaN', 'NaT']", FIELDS).replace("{ts}", "{at}");
    let app = App::start(&settings).await;
    let id = post_and_process(&app, headers, body).await;
    assert_eq!(app.summary(&id).await, "completed: 3 written");
    assert_eq!(app.receipt(&id).await.get("warnings"), None);

    let item = |id: &str, at: &str, mut rest: Value| {
        let at = format!("2026-03-01T10:00:{at}Z");
        (rest["pk"], rest["id"], rest["sk"], rest["at"]) =
            (json!(id), json!(id), json!(at), json!(at));
        rest
    };
    let expected = [
        item(
            "a",
            "00.123456",
            json!({
                "seen": seen[0], "day": "2026-03-01", "qty": 1, "price": {"N": "1.5"}, "ok": true,
                "note": "5\" pipe, \"steel\"",
            }),
        ),
        item("b", "01.000000", json!({"ok": false})),
        item(
            "c",
            "02.500000",
            json!({
                "seen": seen[1], "day": "9999-12-31", "qty": 3, "price": {"N": price}, "ok": true,
                "note": "two\nlines",
            }),
        ),
    ];
    assert_eq!(Vec::from_iter(app.stores.items().await.into_values()), expected);
}

const PANDAS_SEEN: [&str; 2] = ["2026-03-01T10:00:00.123456789Z", "2026-03-01T10:00:00.000Z"];

#[tokio::test(start_paused = true)]
async fn the_output_of_pandas_to_csv_loads() {
    assert_loads(CSV, include_str!("pandas.csv"), PANDAS_SEEN, "0.0000001").await;
}

#[tokio::test(start_paused = true)]
async fn the_output_of_pandas_to_dict_through_json_dumps_loads() {
    assert_loads(&[], include_str!("pandas.json"), PANDAS_SEEN, "0.0000001").await;
}

#[tokio::test(start_paused = true)]
async fn the_output_of_postgres_copy_with_csv_header_loads() {
    let seen = ["2026-03-01T10:00:00.120Z", "9999-12-31T23:59:59.999999Z"];
    assert_loads(CSV, include_str!("postgres.csv"), seen, "0.0001").await;
}
