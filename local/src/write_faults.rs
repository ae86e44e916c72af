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

use crate::names::STATE_TABLE;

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
        if is_for_the_state_table(&request) {
            return false;
        }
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

fn is_for_the_state_table(request: &Value) -> bool {
    let statement = request["Statements"][0]["Statement"].as_str().unwrap_or_default();
    // A statement's first quoted name is its table.
    request["TableName"] == STATE_TABLE || statement.split('"').nth(1) == Some(STATE_TABLE)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_writes_to_a_data_table_fail() {
        let failures = |table: &str| {
            let single = json!({
                "TableName": table,
                "ExpressionAttributeNames": {"#tag": "tag"},
                "ExpressionAttributeValues": {":tag": {"S": "1"}},
            });
            let statement = format!("INSERT INTO \"{table}\" VALUE {{'sk':?}}");
            let batch =
                json!({"Statements": [{"Statement": statement, "Parameters": [{"S": "2"}]}]});
            [single, batch].map(|call| WriteFaults::new(100, 3).fails(call.to_string().as_bytes()))
        };
        assert_eq!([failures("forebay"), failures(STATE_TABLE)], [[true; 2], [false; 2]]);
    }
}
