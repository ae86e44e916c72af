//! Works out which paths a seed reached, from its calls and its receipts.

use std::collections::BTreeSet;

use forebay_tests::{
    faults::{Actor, Fault},
    journal::Entry,
};
use serde_json::Value;

pub enum Detector {
    Call(fn(&Entry) -> bool),
    Receipt(fn(&Value) -> bool),
}

// These are the numbers of seeds, counted from seed 0, within which a path must be reached.
const COMMON: u64 = super::QUICK_SEEDS;
const UNCOMMON: u64 = 100;
const RARE: u64 = 2_000;

/// Each path's name, the number of seeds that must reach it, and the test that detects it.
pub const PATHS: &[(&str, u64, Detector)] = &[
    ("a row is deleted", COMMON, Detector::Receipt(|it| it["rows"]["deleted"].as_u64() > Some(0))),
    (
        "a row is unchanged",
        COMMON,
        Detector::Receipt(|it| it["rows"]["unchanged"].as_u64() > Some(0)),
    ),
    (
        "a snapshot removes an item",
        COMMON,
        Detector::Receipt(|it| it["snapshot"]["removed"].as_u64() > Some(0)),
    ),
    (
        "a snapshot has a rejected row",
        COMMON,
        Detector::Receipt(|it| it["snapshot"].is_object() && it["rows"]["rejected"] != 0),
    ),
    (
        "a snapshot is held",
        COMMON,
        Detector::Receipt(|it| it["error"]["code"] == "too_many_deletes"),
    ),
    (
        "a snapshot lacks a key",
        COMMON,
        Detector::Receipt(|it| it["warnings"].to_string().contains("key cannot be read")),
    ),
    (
        "a scope grows after the guard",
        RARE,
        Detector::Receipt(|it| it["warnings"].to_string().contains("scope grew")),
    ),
    (
        "a write lands after its writer gave up",
        COMMON,
        Detector::Call(|it| {
            matches!(it.fault, Fault::LandsLate(_))
                && !it.call.rows.is_empty()
                && has_status(it, 200)
        }),
    ),
    (
        "a run is killed",
        COMMON,
        Detector::Call(|it| matches!(it.fault, Fault::KillBefore | Fault::KillAfter)),
    ),
    ("a reply is lost", COMMON, Detector::Call(|it| it.fault == Fault::LostReply)),
    (
        "a retry deletes",
        UNCOMMON,
        Detector::Call(|it| it.call.actor == Actor::Retry && it.call.operation == "DeleteItem"),
    ),
    (
        "a replay moves a watermark",
        UNCOMMON,
        Detector::Call(|it| value(it, ":to").is_some_and(|rank| !rank.ends_with("#0"))),
    ),
    (
        "a watermark is raised while a writer is registered",
        COMMON,
        Detector::Call(|it| value(it, ":to").is_some() && answer_has(it, "writers")),
    ),
    (
        "two runs race for a watermark",
        RARE,
        Detector::Call(|it| value(it, ":to").is_some() && has_status(it, 400)),
    ),
    (
        "a scope scan is resumed",
        COMMON,
        Detector::Call(|it| {
            it.call.operation == "GetObject"
                && it.call.keys[0].starts_with("surveys/")
                && has_status(it, 200)
        }),
    ),
    (
        "a delete recheck removes an item",
        UNCOMMON,
        Detector::Call(|it| {
            let is_removal = it.call.json["ConditionExpression"] == "#tag < :tag";
            // A snapshot's rank names no row, so its tag contains `##`.
            is_removal
                && value(it, ":tag").is_some_and(|tag| !tag.contains("##"))
                && has_status(it, 200)
        }),
    ),
];

fn value<'e>(entry: &'e Entry, name: &str) -> Option<&'e str> {
    entry.call.json["ExpressionAttributeValues"][name]["S"].as_str()
}

fn has_status(entry: &Entry, status: u16) -> bool {
    entry.answer.as_ref().is_some_and(|answer| answer.status == status)
}

fn answer_has(entry: &Entry, text: &str) -> bool {
    entry.answer.as_ref().is_some_and(|answer| String::from_utf8_lossy(&answer.body).contains(text))
}

pub fn paths_in(entries: &[Entry], receipts: &[Value]) -> BTreeSet<&'static str> {
    let reached = PATHS.iter().filter(|(.., detector)| match detector {
        Detector::Call(receipt_shows) => entries.iter().any(receipt_shows),
        Detector::Receipt(receipt_shows) => receipts.iter().any(receipt_shows),
    });
    reached.map(|path| path.0).collect()
}
