//! Tests of a field's source, type and rules.

use forebay_tests::App;
use serde_json::{Value, json};

use crate::support::*;

/// Asserts, for each input, the value that the field `v` stores or the code that rejects the row.
async fn assert_reads(settings: &str, field: &str, cases: &[(&str, Result<Value, &str>)]) {
    let app = App::start(&dataset(settings, &format!("v = {{ {field} }}"))).await;
    let row =
        |(id, (input, _)): (usize, &(&str, _))| format!(r#"{{"id":{id},"ts":1,"v":{input}}}"#);
    let id =
        post_and_process(&app, NDJSON, cases.iter().enumerate().map(row).collect::<String>()).await;
    let items = app.stores.items().await;
    let rejected = app.rows(&id, "rejected").await;
    for (row, (input, expected)) in cases.iter().enumerate() {
        let outcome = match rejected.iter().find(|rejected| rejected["row"] == row) {
            Some(rejected) => Err(rejected["code"].as_str().unwrap()),
            None => Ok(items[&format!("{row}/1")].get("v").cloned().unwrap_or(absent())),
        };
        assert_eq!(outcome, *expected, "{input} as {field}");
    }
}

/// Returns the placeholder that [`assert_reads`] uses for a field that is not stored.
fn absent() -> Value {
    json!("(absent)")
}

#[tokio::test(start_paused = true)]
async fn a_declared_type_converts_an_unambiguous_value_of_another_type() {
    let wrong = || Err("wrong_type");
    let strings = [
        ("7", Ok(json!("7"))),
        ("1.50", Ok(json!("1.50"))),
        ("true", Ok(json!("true"))),
        ("[1]", wrong()),
    ];
    assert_reads("", "type = 'string'", &strings).await;
    let numbers = [
        (r#""12.5""#, Ok(json!({"N": "12.5"}))),
        ("1e3", Ok(json!(1000))),
        ("true", wrong()),
        (r#""NaN""#, wrong()),
    ];
    assert_reads("", "type = 'number'", &numbers).await;
    let booleans = [
        (r#""Y""#, Ok(json!(true))),
        (r#""t""#, Ok(json!(true))),
        (r#""f""#, Ok(json!(false))),
        ("0", Ok(json!(false))),
        ("2", wrong()),
    ];
    assert_reads("", "type = 'boolean'", &booleans).await;
    let any = [(r#"{"a":[1]}"#, Ok(json!({"a": [1]}))), (r#""[1]""#, Ok(json!("[1]")))];
    assert_reads("", "type = 'json'", &any).await;
}

#[tokio::test(start_paused = true)]
async fn an_absent_field_takes_its_default_or_is_required_or_is_left_out() {
    for (rules, outcome) in [
        ("", Ok(absent())),
        (", required = true", Err("missing_field")),
        (
            ", required = true, default = 0.10000000000000000001",
            Ok(json!({"N": "0.10000000000000000001"})),
        ),
    ] {
        let cases = ["null", r#""NA""#, r#""""#, "-999"].map(|input| (input, outcome.clone()));
        assert_reads(
            "null_values = ['', 'NA', '-999']",
            &format!("type = 'number'{rules}"),
            &cases,
        )
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_decimal_separator_decides_how_text_is_read() {
    let n = |digits| Ok(json!({"N": digits}));
    let comma = [
        (r#""1.234,5""#, n("1234.5")),
        ("1.234", n("1.234")),
        (r#""12.5""#, Err("wrong_type")),
        (r#""1.5e3""#, Err("wrong_type")),
    ];
    assert_reads("decimal_separator = ','", "type = 'number'", &comma).await;
    let point = [(r#""1,234.5""#, n("1234.5")), (r#""12,5""#, Err("wrong_type"))];
    assert_reads("decimal_separator = '.'", "type = 'number'", &point).await;
}

#[tokio::test(start_paused = true)]
async fn a_timestamp_is_stored_in_utc_with_every_digit_and_never_guessed() {
    let cases = [
        (r#""2026-03-01T19:00:00+09:00""#, Ok(json!("2026-03-01T10:00:00.000Z"))),
        (r#""2026-03-01 10:00""#, Err("ambiguous_value")),
        (r#""03/01/2026 10:00Z""#, Err("ambiguous_value")),
        ("1772359200", Err("ambiguous_value")),
        (r#""2026-02-30T10:00:00Z""#, Err("invalid_time")),
        (r#""2026-03-01T10:00:00.123456+00:00""#, Ok(json!("2026-03-01T10:00:00.123456Z"))),
        (r#""2026-03-01 10:00:00.1234567+00""#, Ok(json!("2026-03-01T10:00:00.123456700Z"))),
        (r#""2026-03-01T10:00:00.120000Z""#, Ok(json!("2026-03-01T10:00:00.120Z"))),
        (r#""9999-12-31T23:59:59.999Z""#, Ok(json!("9999-12-31T23:59:59.999Z"))),
    ];
    assert_reads("", "type = 'timestamp'", &cases).await;
}

#[tokio::test(start_paused = true)]
async fn each_time_setting_does_what_it_says() {
    const TIME: &str = r#""2026-03-01T10:20:30.456Z""#;
    for (rules, input, stored) in [
        ("timezone = 'Asia/Seoul'", r#""2026-03-01 19:00""#, json!("2026-03-01T10:00:00.000Z")),
        ("parse = 'epoch_seconds'", "1772359200.5", json!("2026-03-01T10:00:00.500Z")),
        ("parse = 'epoch_millis'", "1772359200001", json!("2026-03-01T10:00:00.001Z")),
        (
            "parse = '%d/%m/%Y %R %Q'",
            r#""01/03/2026 19:00 Asia/Seoul""#,
            json!("2026-03-01T10:00:00.000Z"),
        ),
        (
            "parse = '%m/%d/%Y %I:%M:%S %p', timezone = 'UTC'",
            "\"3/1/2026 10:00:00\u{202f}AM\"",
            json!("2026-03-01T10:00:00.000Z"),
        ),
        ("parse = 'epoch_seconds'", "253402300799", json!("9999-12-31T23:59:59.000Z")),
        ("truncate = 'microsecond'", TIME, json!("2026-03-01T10:20:30.456000Z")),
        ("truncate = 'minute'", TIME, json!("2026-03-01T10:20:00.000Z")),
        ("truncate = 'day', timezone = 'Asia/Seoul'", TIME, json!("2026-02-28T15:00:00.000Z")),
        ("add = '1d 1h'", TIME, json!("2026-03-02T11:20:30.456Z")),
        ("format = 'epoch_seconds'", TIME, json!(1772360430)),
        ("format = 'epoch_millis'", TIME, json!({"N": "1772360430456"})),
        ("format = '%Y%m%d%H%M', format_timezone = 'Asia/Seoul'", TIME, json!("202603011920")),
    ] {
        assert_reads("", &format!("type = 'timestamp', {rules}"), &[(input, Ok(stored))]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_date_is_never_shifted_by_a_time_zone() {
    let day = || Ok(json!("2026-03-01"));
    let cases = [
        (r#""2026-03-01""#, day()),
        (r#""2026. 3. 1.""#, day()),
        (r#""2026-03-01 00:00:00""#, day()),
        (r#""9999-12-31""#, Ok(json!("9999-12-31"))),
        (r#""2026-03-01T00:00:00+09:00""#, Err("invalid_time")),
    ];
    assert_reads("", "type = 'date'", &cases).await;
    assert_reads("", "type = 'date', parse = '%d.%m.%Y'", &[(r#""01.03.2026""#, day())]).await;
}

#[tokio::test(start_paused = true)]
async fn every_source_supplies_its_value_even_in_a_retry() {
    let fields = r#"
        renamed = { type = "number", from = "/old" }
        deep = { type = "number", from = "/a~1b/1" }
        device = { type = "string", envelope = "/head/device" }
        late = { type = "number", envelope = "/late" }
        "장소" = { type = "string", param = "site" }
        owner = { type = "string", meta = "sender", store = false }
        request = { type = "string", meta = "requestId" }
        arrived = { type = "timestamp", meta = "receivedAt" }
        index = { type = "string", value = "{owner}#{장소}" }
        sparse = { type = "string", value = "{owner}#{nothing}" }"#;
    let app = App::start(&dataset("records = '/rows'", fields)).await;
    let row = |id| json!({"id": id, "ts": 1, "old": 5, "a/b": [6, 7], "owner": "forged"});
    let body = format!(
        r#"{{"head":{{"device":"d1"}},"rows":[{},{}],"late":8}}"#,
        row("first"),
        row("second")
    );
    let id = app.post("d/requests?param.site=%EC%84%9C%EC%9A%B8+1", &[], body).await.accepted();
    app.faults.fail_rows_with(&["second"]);
    app.process().await;
    assert_eq!(item_keys(&app).await, ["first/1"]);
    app.faults.clear();
    app.retry().await;

    let items = app.stores.items().await;
    let receipt = app.receipt(&id).await;
    for key in ["first", "second"] {
        let item = json!({
            "pk": key, "sk": "1", "id": key, "ts": 1, "renamed": 5, "a/b": [6, 7], "deep": 7,
            "device": "d1", "late": 8, "장소": "서울 1", "request": id,
            "arrived": receipt["receivedAt"], "index": "default#서울 1",
        });
        assert_eq!(items[&format!("{key}/1")], item);
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_parameter_is_named_in_the_rejection() {
    let app = App::start(&dataset("", "id = { type = 'string', param = 'series' }")).await;
    let id = post_and_process(&app, &[], ONE_ROW).await;
    let rejected = &app.rows(&id, "rejected").await[0];
    assert!(rejected["message"].as_str().unwrap().contains("?param.series="), "{rejected}");
}

#[tokio::test(start_paused = true)]
async fn a_time_in_a_key_has_a_fixed_width() {
    let body = concat!(
        r#"[{"id":"a","ts":"2026-03-01T10:00:00.1234567Z"},"#,
        r#"{"id":"a","ts":"2026-03-01T10:00:01Z"}]"#,
    );
    for (truncate, keys) in [
        ("", &["01.000"][..]),
        (", truncate = 'millisecond'", &["00.123", "01.000"]),
        (", truncate = 'microsecond'", &["00.123456", "01.000000"]),
    ] {
        let fields = format!("ts = {{ type = 'timestamp'{truncate} }}");
        let app = App::start(&dataset("", &fields)).await;
        let id = post_and_process(&app, &[], body).await;
        let keys: Vec<_> = keys.iter().map(|end| format!("a/2026-03-01T10:00:{end}Z")).collect();
        assert_eq!(item_keys(&app).await, keys);
        let rejected = json!(app.rows(&id, "rejected").await).to_string();
        assert_eq!(rejected.contains("`truncate`"), truncate.is_empty(), "{rejected}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_version_ranks_by_every_digit_of_its_time() {
    let app = App::start(&dataset("version = 'at'", "at = { type = 'timestamp' }")).await;
    let mut written = Vec::new();
    for fraction in ["123", "123000002", "123000001", "123", "123456", "124", "123999"] {
        let row = json!({"id": "a", "ts": 1, "at": format!("2026-03-01T10:00:00.{fraction}Z")});
        written.push(app.ingest(row.to_string()).await["rows"]["written"].clone());
    }
    assert_eq!(written, [1, 1, 0, 0, 1, 1, 0]);
    // A time with no digits beyond the millisecond has the same version in its tag as in the first
    // release.
    let item = &app.stores.scan(&app.stores.variables["FOREBAY_TABLE"]).await[0];
    assert!(item["_forebay_d"].as_s().unwrap().starts_with("1#p5091772359200124#"), "{item:?}");
}
