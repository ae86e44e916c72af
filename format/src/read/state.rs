//! The state that a reader builds up from one record to the next, which a checkpoint stores.
//!
//! None of this state changes how later text is parsed. So a reader that has returned its first
//! record can take over the state of a later record, and continue from just after that record.

use serde::{Deserialize, Serialize};

use super::table::TableState;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ReadState {
    /// The number of records so far, which is also the position of the record that is being read.
    pub records: u32,
    /// The most record-like kind of JSON value that the body has held so far.
    pub best_json: JsonKind,
    /// A record has come from one of DynamoDB's incremental exports.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_incremental: bool,
    #[serde(flatten)]
    pub table: TableState,
}

/// The kinds of JSON value, ordered by how close each comes to being a record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum JsonKind {
    /// No value has been read.
    #[default]
    Nothing,
    Other,
    /// The value is a string that holds JSON.
    Encoded,
    Object,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::json::to_json;

    #[test]
    fn a_stored_state_is_read_and_written_back_unchanged() {
        let stored = concat!(
            r#"{"records":3,"bestJson":"nothing","isCorrection":true,"corrects":{"#,
            r#""id":"019ca90e-2f01-7a3c-8d21-6f0b5c1e9a47","checksum":7},"doubts":[{"#,
            r#""code":"quoted_rows","count":1,"row":2,"line":4,"message":"m"}],"#,
            r#""repeatedColumns":["v"],"footer":{"rows":2,"fullest":2,"hasWords":false,"#,
            r#""hasProse":false,"columns":[{"sum":1.5,"section":2.0,"numbers":2,"others":0}],"#,
            r#""certain":[1],"suspectsFrom":2,"unlikeFrom":2,"isSummedUp":true,"#,
            r#""leadingTotal":[[1,9.5]]},"rowNumbers":{"example":[2,"0"],"first":0,"#,
            r#""previous":null,"hasText":false,"count":1,"lowest":0,"#,
            r#""highest":18446744073709551615,"repeats":false,"falls":false,"skips":false}}"#,
        );
        assert_eq!(to_json(&serde_json::from_str::<ReadState>(stored).unwrap()), stored);
    }
}
