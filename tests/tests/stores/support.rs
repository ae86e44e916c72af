//! What several topics share.

use std::str::FromStr;

use aws_sdk_dynamodb::types::AttributeValue;
use bigdecimal::BigDecimal;
use forebay_tests::{App, DATASET, Reply, faults::Fault};
use serde_json::{Value, value::RawValue};

pub const CSV: &[(&str, &str)] = &[("content-type", "text/csv")];
pub const LINES: &[(&str, &str)] = &[("content-type", "application/x-ndjson")];
pub const ONE: &str = r#"{"id":"a","ts":1}"#;

/// The usual dataset with more settings, and these fields declared.
pub fn dataset(settings: &str, fields: &str) -> String {
    format!("{DATASET}{settings}\n[datasets.d.fields]\n{fields}\n")
}

/// Posts to the dataset `d`, processes, and gives the request's id.
pub async fn run(app: &App, headers: &[(&str, &str)], body: impl Into<bytes::Bytes>) -> String {
    let id = app.post("d/requests", headers, body).await.accepted();
    app.process().await;
    id
}

/// Each rejected row as `position code field`.
pub async fn rejections(app: &App, id: &str) -> Vec<String> {
    let describe = |row: &Value| {
        let (code, field) = (row["code"].as_str().unwrap(), row["field"].as_str().unwrap_or("-"));
        format!("{} {code} {field}", row["row"])
    };
    app.rows(id, "rejected").await.iter().map(describe).collect()
}

pub fn everything() -> forebay_core::RunOptions {
    forebay_core::RunOptions::within(std::time::Duration::from_secs(180))
}

/// For a replay that may bring back items.
pub fn recreating() -> forebay_core::RunOptions {
    let mut run = everything();
    run.recreate = true;
    run
}

pub fn only(request: &str) -> forebay_core::RunOptions {
    let mut run = everything();
    run.selection.request = Some(request.parse().unwrap());
    run
}

pub async fn wait(seconds: u64) {
    tokio::time::sleep(std::time::Duration::from_secs(seconds)).await;
}

pub async fn item_keys(app: &App) -> Vec<String> {
    app.stores.items().await.into_keys().collect()
}

#[track_caller]
pub fn assert_refused(reply: &Reply, status: u16, code: &str, words: &str) {
    assert_eq!(reply.problem(), (status, code), "{}", reply.text);
    assert!(reply.json["detail"].as_str().unwrap().contains(words), "{}", reply.text);
}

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

/// Whether an attribute is this JSON, judged without a float and without Forebay's own reader.
pub fn holds(attribute: &AttributeValue, json: &RawValue) -> bool {
    let text = json.get();
    match attribute {
        AttributeValue::Null(_) => text == "null",
        AttributeValue::Bool(value) => text == value.to_string(),
        AttributeValue::S(value) => serde_json::from_str::<String>(text).is_ok_and(|s| s == *value),
        AttributeValue::N(value) => BigDecimal::from_str(text).is_ok_and(|n| n == decimal(value)),
        AttributeValue::L(list) => serde_json::from_str::<Vec<&RawValue>>(text).is_ok_and(|sent| {
            sent.len() == list.len() && list.iter().zip(sent).all(|(item, json)| holds(item, json))
        }),
        AttributeValue::M(map) => serde_json::from_str::<Object>(text).is_ok_and(|sent| {
            let is_held = |(name, json): (&String, &&RawValue)| {
                map.get(name).is_some_and(|value| holds(value, json))
            };
            sent.len() == map.len() && sent.iter().all(is_held)
        }),
        _ => false,
    }
}

pub type Object<'a> = std::collections::HashMap<String, &'a RawValue>;

/// The default table's items as the records that they hold: by partition key, without keys or tags.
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

/// Gives this fault to the call with that number, from 1.
pub fn kill_at(app: &App, target: usize, kill: &Fault) {
    let (mut calls, fault) = (0, kill.clone());
    app.faults.set(move |_| {
        calls += 1;
        if calls == target { fault.clone() } else { Fault::None }
    });
}
