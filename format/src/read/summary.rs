//! The summary of a body that has been read to its end.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::original::OriginalRequest;
use crate::model::warnings::Warning;

/// The facts about a body that are known only after all of it has been read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BodySummary {
    /// The number of records, not counting the footer rows that `skip_last_rows` drops.
    pub total: u32,
    /// The JSON around the records. This is `None` unless the `records` pointer leads into the
    /// body.
    pub envelope: Option<Box<RawValue>>,
    /// The structural checks that the body has failed.
    #[serde(rename = "doubts")]
    pub failed_checks: Vec<Warning>,
    /// The positions of the rows that look like totals or notes, in order.
    pub footer_rows: Vec<u32>,
    /// The column names that occur more than once in the header.
    pub repeated_columns: Vec<String>,
    /// The body is CSV whose delimiter is a semicolon.
    pub has_semicolons: bool,
    /// The last record may be truncated, because neither a line break nor an array's closing
    /// bracket follows it.
    #[serde(rename = "hasOpenEnd")]
    pub may_end_mid_row: bool,
    /// The body is a resubmitted error file. It holds only some of its source's rows, so it is
    /// never a snapshot.
    #[serde(rename = "isCorrection")]
    pub is_error_file: bool,
    /// The request whose rows this error file corrects. Error files from release 0.2.0 name no
    /// request.
    pub corrects: Option<OriginalRequest>,
}
