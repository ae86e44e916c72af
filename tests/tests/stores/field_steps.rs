//! Tests of a field's alternative sources, its conversion steps and its rules.

use forebay_tests::{App, TOKEN, token_hash};
use serde_json::{Value, json};

use crate::support::*;

/// Returns what the field `v` stores for each of these JSON values. A rejected value is shown as
/// `!`, followed by the name of the broken rule or else by the error code.
async fn outcomes(field: &str, values: &[&str]) -> Vec<Value> {
    let app = App::start(&dataset("null_values = ['NA']", &format!("v = {{ {field} }}"))).await;
    let rows = values.iter().enumerate().map(|(id, v)| format!(r#"{{"id":{id},"ts":1,"v":{v}}}"#));
    let id = post_and_process(&app, NDJSON, rows.collect::<Vec<_>>().join("\n")).await;
    let items = app.stores.items().await;
    let mut outcomes = Vec::new();
    for row in app.rows(&id, "written,rejected").await {
        outcomes.push(match items.get(&format!("{}/1", row["row"])) {
            Some(item) => item["v"].clone(),
            None => {
                assert_eq!(row["field"], "v", "{row}");
                let hint = row["hint"].as_str().unwrap_or_default();
                let rule = if row["code"] == "rule_broken" { hint.split('`').nth(1) } else { None };
                json!(format!("!{}", rule.unwrap_or(row["code"].as_str().unwrap())))
            }
        });
    }
    outcomes
}

async fn assert_outcomes(cases: &[(&str, &[&str], Value)]) {
    for (field, values, expected) in cases {
        assert_eq!(json!(outcomes(field, values).await), *expected, "{field}");
    }
}

#[tokio::test(start_paused = true)]
async fn integers_and_epoch_micros_nanos_and_days_are_read_exactly() {
    assert_outcomes(&[
        (
            "type = 'integer'",
            &["101.0", "\"1e2\"", "-0.0", "1.5", "1e-1"],
            json!([101, 100, 0, "!wrong_type", "!wrong_type"]),
        ),
        (
            "type = 'timestamp', parse = 'epoch_micros'",
            &["1772359200000001", "-1000001"],
            json!(["2026-03-01T10:00:00.000001Z", "1969-12-31T23:59:58.999999Z"]),
        ),
        (
            "type = 'timestamp', parse = 'epoch_nanos'",
            &["1772359200000000001", "0.5", "1e38"],
            json!(["2026-03-01T10:00:00.000000001Z", "!invalid_time", "!invalid_time"]),
        ),
        (
            "type = 'date', parse = 'epoch_days'",
            &["20513", "-1", "1.5", "9e37"],
            json!(["2026-03-01", "1969-12-31", "!invalid_time", "!invalid_time"]),
        ),
        ("type = 'timestamp', format = 'epoch_days'", &["\"1969-12-31T23:00:00Z\""], json!([-1])),
        (
            "type = 'date', format = 'epoch_micros'",
            &["\"1970-01-02\""],
            json!([{"N": "86400000000"}]),
        ),
    ])
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_value_is_split_then_trimmed_then_mapped_then_typed() {
    let sizes = "type = 'integer', map = { S = 1, M = '2', 7 = 3, true = 4 }";
    assert_outcomes(&[
        (
            "type = 'string', trim = true",
            &[r#"" a b\u00a0\u200b""#, "1.50", "\" NA \""],
            json!(["a b", "1.50", null]),
        ),
        (
            "type = 'string', split = '|'",
            &["\"a| b||\"", "\"\"", "[\"a|b\",\" \",1]", "7", "\"NA\"", "\"a|NA\"", "{}"],
            json!([["a", " b"], null, ["a|b", "1"], ["7"], null, ["a"], "!wrong_type"]),
        ),
        (
            "type = 'number', split = ';'",
            &["\"1; 2.0\"", "\"1;x\"", "[[1]]"],
            json!([[1, 2], "!wrong_type", "!wrong_type"]),
        ),
        (
            sizes,
            &["\"S\"", "\"M\"", "7", "true", "\"s\"", "\"\"", "\"NA\"", "null", "[1]"],
            json!([1, 2, 3, 4, "!map", null, null, null, "!wrong_type"]),
        ),
        (
            &format!("{sizes}, default = 9"),
            &["\"S\"", "\"XL\"", "null", "[1]"],
            json!([1, 9, 9, "!wrong_type"]),
        ),
        (
            &format!("{sizes}, split = ',', trim = true, default = [9]"),
            &["\"M , S\"", "\"S,XL\""],
            json!([[2, 1], [9]]),
        ),
    ])
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_broken_rule_rejects_its_row_alone_and_is_named() {
    let day = |days: i64| {
        format!("\"{:.0}\"", jiff::Timestamp::now() + jiff::SignedDuration::from_hours(days * 24))
    };
    assert_outcomes(&[
        (
            "type = 'number', min = -1, max = 0.1",
            &["-1", "0", "-1.5", "-10", "0.10000000000000000001", "null"],
            json!([-1, 0, "!min", "!min", "!max", null]),
        ),
        (
            "type = 'date', parse = '%d.%m.%Y', min = 2020-01-01, max = '2026-12-31'",
            &["\"1.1.2020\"", "\"31.12.2019\"", "\"1.3.2062\""],
            json!(["2020-01-01", "!min", "!max"]),
        ),
        (
            "type = 'timestamp', parse = 'epoch_seconds', min = 2001-09-09T01:46:40Z",
            &["1000000000", "999999999"],
            json!(["2001-09-09T01:46:40.000Z", "!min"]),
        ),
        (
            "type = 'string', pattern = 'a|b+'",
            &["\"bb\"", "\"ab\"", "\"a\\n\"", "\"\""],
            json!(["bb", "!pattern", "!pattern", "!pattern"]),
        ),
        ("type = 'integer', one_of = [1, 2.0]", &["\"2\"", "1.0", "3"], json!([2, 1, "!one_of"])),
        ("type = 'string', none_of = ['?']", &["\"a\"", "\"?\""], json!(["a", "!none_of"])),
        (
            "type = 'integer', split = ',', min = 1",
            &["\"1,2\"", "\"1,0\""],
            json!([[1, 2], "!min"]),
        ),
        (
            "type = 'timestamp', max_ahead = '2d', format = 'ok%%'",
            &[&day(-900), &day(1), &day(3)],
            json!(["ok%", "ok%", "!max_ahead"]),
        ),
    ])
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_mistyped_year_in_a_row_a_delete_or_a_snapshot_does_not_block_later_rows() {
    let settings = "version = 'day'\ndelete_when = { field = 'op', in = ['d'] }
        snapshot = { scope = 'dataset', senders = ['default'] }";
    let app =
        App::start(&dataset(settings, "day = { type = 'date', param = 'day', max_ahead = '1d' }"))
            .await;
    let send = async |query: &str, body: &'static str| {
        let id = app.post(&format!("d/requests?param.day={query}"), &[], body).await.accepted();
        app.process().await;
        app.summary(&id).await
    };
    assert_eq!(send("2020-01-01", ONE_ROW).await, "completed: 1 written");
    for (query, body) in [
        ("9062-01-01", ONE_ROW),
        ("9062-01-01", r#"{"id":"a","ts":1,"op":"d"}"#),
        ("9062-01-01&snapshot=true", r#"{"id":"b","ts":1}"#),
    ] {
        assert_eq!(send(query, body).await, "completed_with_errors: 1 rejected");
    }
    assert_eq!(item_keys(&app).await, ["a/1"]);
    assert_eq!(send("2020-01-02", ONE_ROW).await, "completed: 1 written");
}

#[tokio::test(start_paused = true)]
async fn a_value_that_breaks_a_rule_deletes_nothing() {
    let condition = "delete_when = { field = 'state', not_in = ['active'] }";
    let app =
        App::start(&dataset(condition, "state = { type = 'string', one_of = ['active', 'gone'] }"))
            .await;
    for (state, outcome) in [("active", "written"), ("actve", "rejected"), ("gone", "deleted")] {
        let receipt = app.ingest(json!({"id": "a", "ts": 1, "state": state}).to_string()).await;
        assert_eq!(receipt["rows"][outcome], 1, "{receipt}");
    }
}

#[tokio::test(start_paused = true)]
async fn splitting_a_list_stops_as_soon_as_no_item_could_hold_it() {
    let app = App::start(&dataset("", "v = { type = 'number', split = '|' }")).await;
    let id = post_and_process(
        &app,
        &[],
        json!({"id": "a", "ts": 1, "v": "1e125|".repeat(5000) + "x"}).to_string(),
    )
    .await;
    assert_eq!(rejections(&app, &id).await, ["0 item_too_large v"]);
}

#[tokio::test(start_paused = true)]
async fn a_resend_may_differ_in_its_signed_time_but_in_no_other_declared_header() {
    let fields = "shop = { type = 'string', header = 'X-Shop' }\n\
        at = { type = 'string', header = 'webhook-timestamp' }";
    let app = App::start(&dataset("", fields)).await;
    let send = async |shop, time| {
        let headers = [("idempotency-key", "k"), ("x-shop", shop), ("webhook-timestamp", time)];
        app.post("d/requests", &headers, ONE_ROW).await
    };
    assert_eq!(send("a", "1").await.accepted(), send("a", "2").await.accepted());
    assert_refused(&send("b", "1").await, 422, "idempotency_key_reused", "headers");
}

#[tokio::test(start_paused = true)]
async fn max_ahead_counts_from_the_arrival_however_late_the_row_is_mapped() {
    let app = App::start(&dataset("", "at = { type = 'timestamp', max_ahead = '1h' }")).await;
    let ahead = app.clock.now() + jiff::SignedDuration::from_hours(2);
    let id =
        post_and_process(&app, &[], json!({"id": "a", "ts": 1, "at": ahead}).to_string()).await;
    wait(86_400).await;
    app.operator.redrive(&all_requests()).await;
    app.operator.replay(&only_request(&id)).await;
    app.process().await;
    assert_eq!(
        (rejections(&app, &id).await, item_keys(&app).await),
        (vec!["0 rule_broken at".into()], vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn a_field_reads_the_first_of_its_sources_that_has_a_value() {
    let fields = "id = { type = 'string', from = ['/sku', '/Artikel', '/old/sku'] }";
    let app = App::start(&dataset("unknown_fields = 'reject'", fields)).await;
    let json = concat!(
        r#"[{"sku":"a","Artikel":"x","ts":1},"#,
        r#"{"sku":null,"old":{"sku":"b"},"ts":1},"#,
        r#"{"old":null,"ts":1}]"#,
    );
    let id = post_and_process(&app, &[], json).await;
    let rejected = &app.rows(&id, "rejected").await[0];
    assert!(
        rejected["message"].as_str().unwrap().contains("for `sku` or for `Artikel` or at /old/sku")
    );

    // Any of the field's source names distinguishes the header from a title of several cells.
    for csv in ["Stock,of,today\nARTIKEL,ts\nc,1\n", "Artikel,sku,ts\nx,d,1\ne,,1\n"] {
        let id = post_and_process(&app, CSV, csv).await;
        assert_eq!(app.receipt(&id).await["status"], "completed");
        assert_eq!(app.receipt(&id).await.get("warnings"), None);
    }
    assert_eq!(item_keys(&app).await, ["a/1", "b/1", "c/1", "d/1", "e/1"]);
}

#[tokio::test(start_paused = true)]
async fn only_declared_headers_are_stored_and_they_last_through_retry_redrive_and_replay() {
    let settings = |kind| {
        dataset(
            "",
            &format!(
                "shop = {{ type = 'string', header = 'X-Shop', required = true }}\n\
                 n = {{ type = '{kind}' }}"
            ),
        )
    };
    let mut app = App::start(&settings("number")).await;
    app.faults.fail_rows_with(&["failing"]);
    let headers = [("x-shop", "Zürich"), ("x-shop", "b"), ("x-other", "private")];
    let body = r#"[{"id":"failing","ts":1},{"id":"bad","ts":1,"n":"x"}]"#;
    let id = post_and_process(&app, &headers, body).await;
    let line = &app.stores.lines("failed/").await[0];
    let archived = &app.stores.keys("archive/").await[0];
    assert_eq!((&line["v"], &line["headers"]), (&json!(3), &json!({"x-shop": "Zürich,b"})));
    let head = app.stores.s3.head_object().bucket(app.stores.bucket()).key(archived).send().await;
    let manifest = base64::Engine::decode(
        &base64::prelude::BASE64_STANDARD,
        &head.unwrap().metadata.unwrap()["forebay"],
    );
    let manifest: Value = serde_json::from_slice(&manifest.unwrap()).unwrap();
    assert_eq!(manifest["headers"], line["headers"]);

    app.faults.clear();
    app.change_settings(&settings("string"));
    wait(1).await;
    app.retry().await;
    app.operator.redrive(&all_requests()).await;
    assert_eq!(app.summary(&id).await, "completed: 2 written");
    app.operator.replay(&only_request(&id)).await;
    assert_eq!(app.process().await.rows().to_string(), "2 written");
    assert!(app.stores.items().await.values().all(|item| item["shop"] == "Zürich,b"));

    let lacking = post_and_process(&app, &[], ONE_ROW).await;
    assert!(
        app.rows(&lacking, "rejected").await[0]["message"]
            .as_str()
            .unwrap()
            .contains("`x-shop: …`")
    );
    let long = app.post("d/requests", &[("x-shop", &"x".repeat(790))], ONE_ROW).await;
    assert_refused(&long, 400, "parameters_too_large", "headers");
}

#[tokio::test(start_paused = true)]
async fn a_version_of_several_fields_compares_them_in_turn() {
    let fields = "file = { type = 'string' }\npos = { type = 'integer' }";
    let mut app = App::start(&dataset("version = 'pos'", fields)).await;
    post_and_process(&app, &[], r#"{"id":"grown","ts":1,"pos":5}"#).await;
    app.change_settings(&dataset("version = ['pos', 'file']", fields));
    let id = post_and_process(
        &app,
        &[],
        r#"[{"id":"grown","ts":1,"pos":4,"file":"z"},{"id":"grown","ts":1,"pos":5,"file":""}]"#,
    )
    .await;
    assert_eq!(app.summary(&id).await, "completed: 1 written, 1 superseded");

    app.change_settings(&dataset("version = ['file', 'pos']", fields));
    let ascending =
        [("bin", 99), ("bin#1", -2), ("bin#1", 9), ("bin#1", 10), ("bin.0", 1), ("é", 0)];
    for (id, pair) in ascending.windows(2).enumerate() {
        for ((file, pos), summary) in pair.iter().rev().zip(["1 written", "1 superseded"]) {
            let id = post_and_process(
                &app,
                &[],
                json!({"id": id, "ts": 1, "file": file, "pos": pos}).to_string(),
            )
            .await;
            assert_eq!(app.summary(&id).await, format!("completed: {summary}"), "{pair:?}");
        }
    }
    let rows = json!([
        {"id": "a", "ts": 1, "pos": 1},
        {"id": "a", "ts": 1, "pos": 1, "file": "x".repeat(256)},
    ]);
    let id = post_and_process(&app, &[], rows.to_string()).await;
    assert_eq!(rejections(&app, &id).await, ["0 missing_field file", "1 wrong_type file"]);
}

#[tokio::test(start_paused = true)]
async fn a_sender_has_its_own_charset_and_decimal_separator() {
    let sender = format!(
        "[senders.seller]\ntoken_sha256 = ['{}']\ndatasets = ['d']\ncharset = 'windows-1252'\n\
         decimal_separator = ','",
        token_hash("seller")
    );
    let app =
        App::start(&(dataset("decimal_separator = '.'", "n = { type = 'number' }") + &sender))
            .await;
    let bodies: [(_, _, &[u8]); 5] = [
        ("seller", "text/csv", b"id;ts;n\na\xe9;1;1.234\n"),
        ("seller", "text/csv; charset=utf-8", "id;ts;n\nbé;1;1.234\n".as_bytes()),
        ("seller", "text/csv", "\u{feff}id;ts;n\ncé;1;1.234\n".as_bytes()),
        ("seller", "application/json", r#"{"id":"dé","ts":1,"n":"1.234"}"#.as_bytes()),
        (TOKEN, "text/csv", "id;ts;n\neé;1;1,234\n".as_bytes()),
    ];
    for (token, kind, body) in bodies {
        let headers = [("x-api-key", token), ("content-type", kind)];
        app.call("POST", "/v1/datasets/d/requests", &headers, body).await.accepted();
    }
    app.process().await;
    assert_eq!(item_keys(&app).await, ["aé/1", "bé/1", "cé/1", "dé/1", "eé/1"]);
    assert!(app.stores.items().await.values().all(|item| item["n"] == 1234));
}
