//! What a seed's calls and receipts show that it reached.

use std::collections::BTreeSet;

use forebay_tests::{
    faults::{Actor, Fault},
    journal::Entry,
};
use serde_json::Value;

pub enum Sign {
    Call(fn(&Entry) -> bool),
    Receipt(fn(&Value) -> bool),
}

/// So many seeds from 0 must reach such a path.
const COMMON: u64 = super::QUICK_SEEDS;
const UNCOMMON: u64 = 100;
const RARE: u64 = 2_000;

/// Each path's name, the seeds that it takes to reach, and its sign.
pub const PATHS: &[(&str, u64, Sign)] = &[
    ("a row is deleted", COMMON, Sign::Receipt(|it| it["rows"]["deleted"].as_u64() > Some(0))),
    ("a row is unchanged", COMMON, Sign::Receipt(|it| it["rows"]["unchanged"].as_u64() > Some(0))),
    (
        "a snapshot removes an item",
        COMMON,
        Sign::Receipt(|it| it["snapshot"]["removed"].as_u64() > Some(0)),
    ),
    (
        "a snapshot has a rejected row",
        COMMON,
        Sign::Receipt(|it| it["snapshot"].is_object() && it["rows"]["rejected"] != 0),
    ),
    ("a snapshot is held", COMMON, Sign::Receipt(|it| it["error"]["code"] == "too_many_deletes")),
    (
        "a snapshot lacks a key",
        COMMON,
        Sign::Receipt(|it| it["warnings"].to_string().contains("key cannot be read")),
    ),
    (
        "a scope grows after the guard",
        RARE,
        Sign::Receipt(|it| it["warnings"].to_string().contains("scope grew")),
    ),
    (
        "a write lands after its writer gave up",
        COMMON,
        Sign::Call(|it| {
            matches!(it.fault, Fault::LandsLate(_))
                && !it.call.rows.is_empty()
                && has_status(it, 200)
        }),
    ),
    (
        "a run is killed",
        COMMON,
        Sign::Call(|it| matches!(it.fault, Fault::KillBefore | Fault::KillAfter)),
    ),
    ("a reply is lost", COMMON, Sign::Call(|it| it.fault == Fault::LostReply)),
    (
        "a retry deletes",
        UNCOMMON,
        Sign::Call(|it| it.call.actor == Actor::Retry && it.call.operation == "DeleteItem"),
    ),
    (
        "a replay moves a floor",
        UNCOMMON,
        Sign::Call(|it| value(it, ":to").is_some_and(|rank| !rank.ends_with("#0"))),
    ),
    (
        "a floor is raised over a ticket",
        COMMON,
        Sign::Call(|it| value(it, ":to").is_some() && answer_has(it, "writers")),
    ),
    (
        "two runs race for a floor",
        RARE,
        Sign::Call(|it| value(it, ":to").is_some() && has_status(it, 400)),
    ),
    (
        "a survey is taken up again",
        COMMON,
        Sign::Call(|it| {
            it.call.operation == "GetObject"
                && it.call.keys[0].starts_with("surveys/")
                && has_status(it, 200)
        }),
    ),
    (
        "a second look removes an item",
        UNCOMMON,
        Sign::Call(|it| {
            let is_removal = it.call.json["ConditionExpression"] == "#tag < :tag";
            // A snapshot's rank has no row.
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
    let reached = PATHS.iter().filter(|(.., sign)| match sign {
        Sign::Call(shows) => entries.iter().any(shows),
        Sign::Receipt(shows) => receipts.iter().any(shows),
    });
    reached.map(|path| path.0).collect()
}
