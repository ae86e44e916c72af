//! Tests of every documented limit, at the limit and just past it.

use forebay_tests::{App, DATASET, gzip};
use serde_json::json;

use crate::support::*;

/// Asserts that a body at the limit is accepted, and that a body just past it is refused with a
/// message that names the limit and is not stored.
async fn assert_limit(
    headers: &[(&str, &str)],
    limit: usize,
    refusal: (u16, &str),
    body: impl Fn(usize) -> Vec<u8>,
) {
    let app = App::start(DATASET).await;
    let past = app.post("d/requests", headers, body(limit + 1)).await;
    assert_refused(&past, refusal.0, refusal.1, &limit.to_string());
    assert_nothing_stored(&app).await;
    app.post("d/requests", headers, body(limit)).await.accepted();
}

fn padded(bytes: usize) -> Vec<u8> {
    (ONE_ROW.to_owned() + &" ".repeat(bytes - ONE_ROW.len())).into()
}

fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}

#[tokio::test(start_paused = true)]
async fn a_body_has_at_most_4_500_000_bytes() {
    assert_limit(&[], 4_500_000, (413, "body_too_large"), padded).await;
}

#[tokio::test(start_paused = true)]
async fn a_body_inflates_to_at_most_20_000_000_bytes() {
    let spaces = gzip(&[b' '; 1_000_000]);
    let body = |bytes| [gzip(&padded(bytes - 19_000_000)), spaces.repeat(19)].concat();
    assert_limit(&[], 20_000_000, (413, "inflated_too_large"), body).await;
}

#[tokio::test(start_paused = true)]
async fn a_gzip_bomb_is_refused_before_its_end_is_reached() {
    let app = App::start(DATASET).await;
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    std::io::Write::write_all(&mut encoder, &vec![0; 1 << 20]).unwrap();
    // The body inflates to three gigabytes. It ends in damage, which would cause a different code
    // if it were reached.
    let bomb = [encoder.finish().unwrap().repeat(3000), b"damage".to_vec()].concat();
    assert_refused(&app.post("d/requests", &[], bomb).await, 413, "inflated_too_large", "20000000");
    assert_nothing_stored(&app).await;
}

#[tokio::test(start_paused = true)]
async fn a_record_has_at_most_2_mib() {
    let body = |bytes: usize| format!(r#"[{{"v":"{}"}}]"#, "x".repeat(bytes - 8)).into();
    assert_limit(&[], 2_097_152, (413, "record_too_large"), body).await;
}

#[tokio::test(start_paused = true)]
async fn an_envelope_has_at_most_2_mib() {
    let app = App::start(&dataset("records = '/rows'", "")).await;
    let half = "x".repeat(1 << 20);
    let reply =
        app.post("d/requests", &[], json!({"a": half, "rows": [], "z": half}).to_string()).await;
    assert_refused(&reply, 413, "record_too_large", "2097152");
}

#[tokio::test(start_paused = true)]
async fn a_record_nests_at_most_128_levels() {
    let body = |levels: usize| format!(r#"{{"v":{}}}"#, nested(levels - 1)).into();
    assert_limit(&[], 128, (422, "nesting_too_deep"), body).await;
}

#[tokio::test(start_paused = true)]
async fn a_hundred_thousand_brackets_are_refused_anywhere_in_the_body() {
    let plain = App::start(DATASET).await;
    let wrapped = App::start(&dataset("records = '/rows'", "")).await;
    for (app, body) in [
        (&plain, nested(100_000)),
        (&plain, "[".repeat(100_000)),
        (&plain, r#"{"a":"#.repeat(100_000)),
        (&wrapped, format!(r#"{{"rows":[],"a":{}}}"#, nested(100_000))),
    ] {
        assert_refused(&app.post("d/requests", &[], body).await, 422, "nesting_too_deep", "128");
        assert_nothing_stored(app).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_csv_row_has_at_most_16_384_cells() {
    let body = |cells: usize| format!("id,ts\na{}\n", ",".repeat(cells - 1)).into();
    assert_limit(CSV, 16_384, (413, "record_too_large"), body).await;
}

#[tokio::test(start_paused = true)]
async fn a_csv_header_has_at_most_1024_bytes_per_name_and_65_536_in_all() {
    let one = |bytes| format!("id,{}\n", "x".repeat(bytes)).into();
    assert_limit(CSV, 1024, (400, "invalid_csv"), one).await;
    let names: String = (0..64).map(|column| format!(",{column:01020}")).collect();
    let all = |bytes: usize| format!("id,{}{names}\n", "x".repeat(bytes - 2 - 64 * 1020)).into();
    assert_limit(CSV, 65_536, (400, "invalid_csv"), all).await;
}

#[tokio::test(start_paused = true)]
async fn parameters_have_at_most_800_bytes_and_an_idempotency_key_255() {
    let app = App::start(&dataset("", "p = { type = 'string', param = 'p' }")).await;
    let send = async |value, key| {
        let route = format!("d/requests?param.p={}", "x".repeat(value));
        app.post(&route, &[("idempotency-key", &"k".repeat(key))], ONE_ROW).await
    };
    // `{"p":""}` is eight bytes.
    assert_refused(&send(793, 255).await, 400, "parameters_too_large", "800");
    assert_refused(&send(792, 256).await, 400, "invalid_parameter", "255");
    assert_refused(&send(792, 0).await, 400, "invalid_parameter", "255");
    assert_nothing_stored(&app).await;
    send(792, 255).await.accepted();
    app.process().await;
    assert_eq!(app.stores.items().await["a/1"]["p"], "x".repeat(792));
}

#[tokio::test(start_paused = true)]
async fn dynamodbs_limits_reject_only_the_row() {
    let app = App::start(DATASET).await;
    let x = |bytes| "x".repeat(bytes);
    let deep = |levels: usize| (1..levels).fold(json!(1), |inner, _| json!([inner]));
    let rows = json!([
        {"id": x(2048), "ts": x(1024)},
        {"id": x(2049), "ts": 1},
        {"id": "sort", "ts": x(1025)},
        {"id": "deep", "ts": 1, "v": deep(32)},
        {"id": "deeper", "ts": 1, "v": deep(33)},
        {"id": "large", "ts": 1, "v": x(409_400)},
        {"id": "larger", "ts": 1, "v": x(409_600)},
        {"id": "name", "ts": 1, "v": {x(65_536): 1}},
    ]);
    let id = post_and_process(&app, &[], rows.to_string()).await;
    let codes = [
        "1 key_too_long id",
        "2 key_too_long ts",
        "4 item_too_deep v",
        "6 item_too_large v",
        "7 invalid_name v",
    ];
    assert_eq!(rejections(&app, &id).await, codes);
    for (row, limit) in
        app.rows(&id, "rejected").await.iter().zip(["2048", "1024", "32", "409600", "65535"])
    {
        assert!(row["message"].as_str().unwrap().contains(limit), "{}", row["message"]);
    }
    assert_eq!(
        item_keys(&app).await,
        ["deep/1".into(), "large/1".into(), format!("{}/{}", x(2048), x(1024))]
    );
}

#[tokio::test(start_paused = true)]
async fn numbers_count_towards_an_items_size_as_dynamodb_counts_them() {
    let app = App::start(DATASET).await;
    let numbers = json!([0, 7, 42, -42, 1.5, -1.5, 100, 0.001, 123.45, -1234.5]);
    let row = |padding| json!({"id": "a", "ts": 1, "n": numbers, "v": "x".repeat(padding)});
    let validation = app.post("d/validate", &[], row(409_600).to_string()).await.json;
    let message = validation["errors"][0]["message"].as_str().unwrap();
    let bytes: usize = message.split(' ').nth(3).unwrap().parse().unwrap();
    let most = 409_600 - (bytes - 409_600);

    // The table would refuse the first row if it were sized too small.
    let id = post_and_process(&app, &[], row(most).to_string()).await;
    assert_eq!(app.summary(&id).await, "completed: 1 written");
    let id = post_and_process(&app, &[], row(most + 1).to_string()).await;
    assert_eq!(rejections(&app, &id).await, ["0 item_too_large v"]);
}
