//! Constants and helpers that the tests of several topics share.

use std::str::FromStr;

use aws_sdk_dynamodb::types::AttributeValue;
use bigdecimal::BigDecimal;
use forebay_tests::{App, DATASET, Reply, faults::Fault};
use serde_json::{Value, value::RawValue};

pub const CSV: &[(&str, &str)] = &[("content-type", "text/csv")];
pub const NDJSON: &[(&str, &str)] = &[("content-type", "application/x-ndjson")];
pub const ONE_ROW: &str = r#"{"id":"a","ts":1}"#;

/// Returns the settings of the usual dataset `d`, with `settings` added and `fields` declared.
pub fn dataset(settings: &str, fields: &str) -> String {
    format!("{DATASET}{settings}\n[datasets.d.fields]\n{fields}\n")
}

/// Posts a body to the dataset `d`, runs `process`, and returns the request's id.
pub async fn post_and_process(
    app: &App,
    headers: &[(&str, &str)],
    body: impl Into<bytes::Bytes>,
) -> String {
    let id = app.post("d/requests", headers, body).await.accepted();
    app.process().await;
    id
}

/// Returns each rejected row of a request as `position code field`.
pub async fn rejections(app: &App, id: &str) -> Vec<String> {
    let describe = |row: &Value| {
        let (code, field) = (row["code"].as_str().unwrap(), row["field"].as_str().unwrap_or("-"));
        format!("{} {code} {field}", row["row"])
    };
    app.rows(id, "rejected").await.iter().map(describe).collect()
}

/// Returns options that select every request.
pub fn all_requests() -> forebay_core::RunOptions {
    forebay_core::RunOptions::within(std::time::Duration::from_secs(180))
}

/// Returns options that select every request, and let a replay recreate deleted items.
pub fn all_requests_recreating_items() -> forebay_core::RunOptions {
    let mut run = all_requests();
    run.recreate = true;
    run
}

/// Returns options that select only the given request.
pub fn only_request(request: &str) -> forebay_core::RunOptions {
    let mut run = all_requests();
    run.selection.request = Some(request.parse().unwrap());
    run
}

/// Lets the given number of seconds pass on the simulated clock.
pub async fn wait(seconds: u64) {
    tokio::time::sleep(std::time::Duration::from_secs(seconds)).await;
}

pub async fn item_keys(app: &App) -> Vec<String> {
    app.stores.items().await.into_keys().collect()
}

/// Asserts that the reply has this status and code, and that its `detail` contains `words`.
#[track_caller]
pub fn assert_refused(reply: &Reply, status: u16, code: &str, words: &str) {
    assert_eq!(reply.problem(), (status, code), "{}", reply.text);
    assert!(reply.json["detail"].as_str().unwrap().contains(words), "{}", reply.text);
}

/// Asserts that the bucket and the data table are empty, and that the state table holds only counts
/// of refusals.
pub async fn assert_nothing_stored(app: &App) {
    assert_eq!(app.stores.keys("").await, [""; 0]);
    assert_eq!(app.stores.count(&app.stores.variables["FOREBAY_TABLE"]).await, 0);
    for item in app.stores.scan(&app.stores.variables["FOREBAY_STATE_TABLE"]).await {
        assert_eq!(item["pk"].as_s().unwrap(), "refusals");
    }
}

pub fn decimal(text: &str) -> BigDecimal {
    BigDecimal::from_str(text).unwrap()
}

/// Returns whether an attribute equals this JSON value.
///
/// The comparison uses neither floats nor Forebay's own parser, so it cannot share their errors.
pub fn equals_json(attribute: &AttributeValue, json: &RawValue) -> bool {
    let text = json.get();
    match attribute {
        AttributeValue::Null(_) => text == "null",
        AttributeValue::Bool(value) => text == value.to_string(),
        AttributeValue::S(value) => serde_json::from_str::<String>(text).is_ok_and(|s| s == *value),
        AttributeValue::N(value) => BigDecimal::from_str(text).is_ok_and(|n| n == decimal(value)),
        AttributeValue::L(list) => serde_json::from_str::<Vec<&RawValue>>(text).is_ok_and(|sent| {
            sent.len() == list.len()
                && list.iter().zip(sent).all(|(item, json)| equals_json(item, json))
        }),
        AttributeValue::M(map) => serde_json::from_str::<Object>(text).is_ok_and(|sent| {
            let is_equal = |(name, json): (&String, &&RawValue)| {
                map.get(name).is_some_and(|value| equals_json(value, json))
            };
            sent.len() == map.len() && sent.iter().all(is_equal)
        }),
        _ => false,
    }
}

pub type Object<'a> = std::collections::HashMap<String, &'a RawValue>;

/// Returns the default table's items by partition key, each without its keys and its tag.
pub async fn stored_records(app: &App) -> std::collections::HashMap<String, AttributeValue> {
    let items = app.stores.scan(&app.stores.variables["FOREBAY_TABLE"]).await;
    let as_record = |mut item: forebay_tests::Item| {
        let key = item["pk"].as_s().unwrap().clone();
        item.retain(|name, _| !["pk", "sk", "_forebay_d"].contains(&name.as_str()));
        (key, AttributeValue::M(item))
    };
    items.into_iter().map(as_record).collect()
}

pub const WORKBOOK: &[(&str, &str)] = &[("content-type", forebay_tests::workbooks::XLSX)];

/// Injects the fault `kill` into the store call whose number is `target`, counting from 1.
pub fn kill_at(app: &App, target: usize, kill: &Fault) {
    let (mut calls, fault) = (0, kill.clone());
    app.faults.set(move |_| {
        calls += 1;
        if calls == target { fault.clone() } else { Fault::None }
    });
}

/// Kills the caller after its write to the data table whose number is `target`, counting from 1.
pub fn kill_after_write(app: &App, target: usize) {
    let mut writes = 0;
    app.faults.set(move |call| {
        writes += usize::from(!call.rows.is_empty());
        if writes == target { Fault::KillAfter } else { Fault::None }
    });
}
