//! The summary of a body that has been read to its end.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Format, original::OriginalRequest};
use crate::model::{quoting::quoted_path, warnings::Warning};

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
    /// The body is one of DynamoDB's incremental exports.
    #[serde(default)]
    pub is_incremental: bool,
    /// The body, or its last part, is a page of a scan that has more pages.
    #[serde(default)]
    pub has_next_page: bool,
    /// If the body has parts, this is their format.
    #[serde(default)]
    pub format: Option<Format>,
    /// This has the first row and the name of each part that has rows.
    #[serde(default)]
    pub parts: Vec<(u32, Arc<str>)>,
    /// This part's envelope is not that of the first part.
    #[serde(default)]
    pub other_envelope: Option<Arc<str>>,
}

impl BodySummary {
    /// Returns false for a body that, by its kind, holds only some of its source's rows.
    pub fn may_be_a_snapshot(&self) -> bool {
        !self.is_error_file && !self.is_incremental
    }
    /// Adds the summary of the body's next part.
    pub(super) fn add_part(&mut self, name: Arc<str>, part: Self) {
        let first_row = self.total;
        for check in part.failed_checks {
            let message = format!("in {}, {}", quoted_path(&name), check.message);
            let (row, part) = (first_row + check.row, Some(Box::from(&*name)));
            Warning { row, part, message, ..check }.add_to(&mut self.failed_checks);
        }
        self.has_next_page = part.has_next_page;
        if part.total == 0 {
            return;
        }

        if first_row == 0 {
            self.envelope = part.envelope;
            self.repeated_columns = part.repeated_columns;
        } else if self.envelope.as_deref().map(RawValue::get)
            != part.envelope.as_deref().map(RawValue::get)
        {
            self.other_envelope.get_or_insert_with(|| name.clone());
        }
        self.total += part.total;
        self.footer_rows.extend(part.footer_rows.iter().map(|row| first_row + row));
        self.is_incremental |= part.is_incremental;
        self.has_semicolons |= part.has_semicolons;
        self.may_end_mid_row |= part.may_end_mid_row;
        self.parts.push((first_row, name));
    }
}
