//! Implements `--fail-writes`, by choosing the writes that the local DynamoDB answers with a 500.
//!
//! Rows are chosen at random. A chosen row fails all of its immediate retries, so the percentage is
//! the share of rows that are set aside. Each retry run chooses again. At 100% the probe that
//! checks whether the table takes writes fails too, which simulates an outage.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use serde_json::Value;

pub struct WriteFaults {
    percent: u8,
    tries: u32,
    /// The number of single writes that will still fail for each row, by the row's tag.
    failures_left: Mutex<HashMap<String, u32>>,
}

impl WriteFaults {
    /// Makes `percent` of rows fail their next `tries` writes.
    pub fn new(percent: u8, tries: u32) -> Self {
        Self { percent, tries, failures_left: Mutex::default() }
    }

    /// Returns whether the DynamoDB call with this body is to fail.
    pub(crate) fn fails(&self, body: &[u8]) -> bool {
        let request: Value = serde_json::from_slice(body).unwrap_or_default();
        let mut failures_left = self.failures_left.lock().unwrap_or_else(PoisonError::into_inner);
        let mut must_fail = |tag: &str| {
            let draw = || if fastrand::u8(..100) < self.percent { self.tries } else { 0 };
            *failures_left.entry(tag.into()).or_insert_with(draw) > 0
        };

        if let Some(statements) = request["Statements"].as_array() {
            let tags: Vec<_> = statements
                .iter()
                .filter_map(|statement| statement["Parameters"].as_array()?.last()?["S"].as_str())
                .collect();
            // Every row of the batch is decided here, so `any` would not do. If the batch fails,
            // the decisions also apply to the single writes that follow.
            let fails = tags.iter().filter(|tag| must_fail(tag)).count() > 0;
            if !fails {
                for tag in tags {
                    failures_left.remove(tag);
                }
            }
            return fails;
        }

        if request["ExpressionAttributeNames"].get("#tag").is_none() {
            return false;
        }
        let Some(tag) = request["ExpressionAttributeValues"][":tag"]["S"].as_str() else {
            return self.percent == 100;
        };
        let fails = must_fail(tag);
        if let Some(left @ 2..) = failures_left.remove(tag) {
            failures_left.insert(tag.into(), left - 1);
        }
        fails
    }
}
