//! Tests of the checks on numbers and times.

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::{loading::*, support::*};

const NUMBER: &str = "n = { type = 'number' }";

/// Returns these numbers in the form in which the harness shows stored numbers.
fn numbers<const N: usize>(digits: [&str; N]) -> Value {
    let number =
        |digits: &str| digits.parse::<i32>().map_or(json!({"N": digits}), |number| json!(number));
    digits.into_iter().map(number).collect()
}

#[tokio::test(start_paused = true)]
async fn an_integer_that_may_have_grouped_digits_is_rejected() {
    let integer = "n = { type = 'integer' }";
    let body = "id,n\na,25.000\nb,25.0\nc,25.00\nd,1250.000\n";
    let loaded = load(&keyed_by_id("", integer), CSV, body).await;
    loaded.assert_rejects(&["2 suspicious_number"], &["25000", "`decimal_separator`"]);
    assert_eq!(loaded.column("n"), json!([25, 25, 1250]));
    let rounded =
        load(&keyed_by_id("", integer), CSV, "id,n\na,4.00638E+12\nb,1e+05\nc,1.5e3\n").await;
    rounded.assert_rejects(&["2 suspicious_number"], &["rounded"]);
    for (mark, n) in [(",", 25_000), (".", 25)] {
        let settings = keyed_by_id(&format!("decimal_separator = '{mark}'"), integer);
        load(&settings, CSV, "id,n\na,25.000\n").await.assert_clean(json!([{"id": "a", "n": n}]));
    }
}

#[tokio::test(start_paused = true)]
async fn an_ambiguous_number_stops_a_file_that_shows_signs_of_the_other_decimal_separator() {
    let settings = keyed_by_id("", NUMBER);
    let semicolons = load(&settings, CSV, "id;n\na;1.234\n").await;
    semicolons.assert_stopped("mixed_formats", &["\"1.234\"", "line 2", "`decimal_separator`"]);
    let commas = load(&settings, CSV, "id,n\na,1.234\nb,\"12,5\"\n").await;
    commas.assert_stopped("mixed_formats", &["\"12,5\"", "line 3"]);
    let european = keyed_by_id("decimal_separator = ','", NUMBER);
    let points = load(&european, CSV, "id,n\na,\"1,299\"\nb,19.90\n").await;
    points.assert_stopped("mixed_formats", &["\"1,299\"", "\"19.90\""]);
    let json = load(&european, &[], r#"[{"id":"a","n":"1,299"},{"id":"b","n":"19.90"}]"#).await;
    json.assert_stopped("mixed_formats", &["\"1,299\""]);
}

#[tokio::test(start_paused = true)]
async fn a_number_with_three_decimals_passes_if_nothing_suggests_the_other_separator() {
    for (settings, body, expected) in [
        ("", "id,n\na,1.234\nb,2\n", ["1.234", "2"]),
        ("", "id;n\na;1.234\nb;19.9\n", ["1.234", "19.9"]),
        ("", "id;n\na;0.125\nb;2\n", ["0.125", "2"]),
        ("decimal_separator = ','", "id;n\na;1.234\nb;1,299\n", ["1234", "1.299"]),
    ] {
        let loaded = load(&keyed_by_id(settings, NUMBER), CSV, body).await;
        assert_eq!(loaded.assert_passes().column("n"), numbers(expected), "{body}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_column_of_dates_must_use_one_order_of_day_and_month() {
    let settings = keyed_by_id("", "day = { type = 'date', parse = '%d/%m/%Y' }");
    let mixed = load(&settings, CSV, "id,day\na,03/04/2026\nb,12/31/2026\n").await;
    mixed.assert_stopped("mixed_formats", &["\"03/04/2026\"", "\"12/31/2026\"", "`parse`"]);

    let right = load(&settings, CSV, "id,day\na,03/04/2026\nb,31/12/2026\n").await;
    assert_eq!(right.assert_passes().column("day"), json!(["2026-04-03", "2026-12-31"]));
    let mistyped = load(&settings, CSV, "id,day\na,03/04/2026\nb,32/13/2026\n").await;
    mistyped.assert_rejects(&["3 invalid_time"], &[]);
}

#[tokio::test(start_paused = true)]
async fn a_version_far_in_the_future_is_rejected() {
    let at = |hours| jiff::Timestamp::now() + SignedDuration::from_hours(hours);
    let body = format!("id,at\na,{}\nb,{}\nc,{}\n", at(24 * 365 * 36), at(14), at(-24 * 365));
    let (version, field) = ("version = 'at'", "at = { type = 'timestamp' }");
    let loaded = load(&keyed_by_id(version, field), CSV, &body).await;
    assert_eq!(
        loaded.assert_rejects(&["2 rule_broken"], &["`max_ahead`"]).column("id"),
        json!(["b", "c"])
    );

    load(&keyed_by_id("", field), CSV, &body).await.assert_passes();
    let far = "at = { type = 'timestamp', max_ahead = '20000d' }";
    load(&keyed_by_id(version, far), CSV, &body).await.assert_passes();
}

#[tokio::test(start_paused = true)]
async fn seconds_that_are_read_as_milliseconds_are_rejected() {
    let field = |more| {
        keyed_by_id("", &format!("at = {{ type = 'timestamp', parse = 'epoch_millis'{more} }}"))
    };
    let body = "id,at\na,1772359200\nb,1772359200000\nc,-86400000\nd,15638400123\n";
    let loaded = load(&field(""), CSV, body).await;
    loaded.assert_rejects(&["2 suspicious_time"], &["1772359200", "epoch_seconds", "`min`"]);
    load(&field(", min = '1900-01-01T00:00:00Z'"), CSV, body).await.assert_passes();
}

#[tokio::test(start_paused = true)]
async fn a_date_without_separators_is_not_read_as_epoch_seconds() {
    let settings = keyed_by_id("", "at = { type = 'timestamp', parse = 'epoch_seconds' }");
    let loaded = load(&settings, CSV, "id,at\na,20260301\nb,1772359200\nc,20217600\n").await;
    loaded.assert_rejects(&["2 suspicious_time"], &["%Y%m%d"]);
}

#[tokio::test(start_paused = true)]
async fn a_year_of_two_digits_is_not_put_far_in_the_future() {
    let field =
        |more| keyed_by_id("", &format!("day = {{ type = 'date', parse = '%d/%m/%y'{more} }}"));
    let body = "id,day\na,25/12/65\nb,25/12/85\nc,25/12/29\n";
    load(&field(""), CSV, body)
        .await
        .assert_rejects(&["2 suspicious_time"], &["2065", "`first_year`"]);
    let stated = load(&field(", first_year = 1930"), CSV, body).await;
    assert_eq!(
        stated.assert_passes().column("day"),
        json!(["1965-12-25", "1985-12-25", "2029-12-25"])
    );
}

#[tokio::test(start_paused = true)]
async fn leading_zeros_are_rejected_unless_they_are_padding() {
    let body = "id,n\na,01067\nb,0\nc,0.5\nd,-0.25\n";
    let loaded = load(&keyed_by_id("", NUMBER), CSV, body).await;
    loaded.assert_rejects(&["2 leading_zeros"], &["\"01067\"", "`zero_padded = true`"]);
    let padded =
        load(&keyed_by_id("", "n = { type = 'number', zero_padded = true }"), CSV, body).await;
    assert_eq!(padded.assert_passes().column("n"), numbers(["1067", "0", "0.5", "-0.25"]));
}
