//! The checks for input that is legal and probably a mistake, and how an owner allows such input.
//!
//! Input that fails a check rejects its row, or stops its request, under the check's code. Only if
//! the owner allows it for one request does it become a warning on the receipt.

use serde::{Deserialize, Serialize};
use strum::{EnumMessage, EnumString, IntoStaticStr, VariantArray};
use utoipa::{
    ToSchema,
    openapi::{RefOr, Schema},
};

use super::{
    codes::{Code, RequestCode, schema_of},
    errors::{Refusal, RowError},
    remedy::Remedy,
};

/// Something that a reader of the receipt should know, although it has changed no status.
// The message may quote the sender's text, so it is never logged.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Warning {
    // The code is a string, so that a receipt with a later release's code can still be read.
    #[schema(value_type = WarningCode)]
    pub code: String,
    /// The number of rows that the warning applies to.
    #[schema(example = 2)]
    pub count: u64,
    /// The position of the first such row, counted from 0.
    #[schema(example = 17)]
    pub row: u32,
    /// That row's line in the file. It is absent if the warning is about the whole body.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(example = 19)]
    pub line: Option<u32>,
    /// The part that has that row, if the request has parts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, value_type = Option<String>)]
    pub part: Option<Box<str>>,
    /// The cause in that row, and the remedy.
    pub message: String,
    /// The change to the request that the message asks for, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub remedy: Option<Remedy>,
}

/// Names a check.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    EnumMessage,
    EnumString,
    IntoStaticStr,
    VariantArray,
    Serialize,
    Deserialize,
)]
#[serde(into = "&str", try_from = "&str")]
pub enum WarningCode {
    #[strum(serialize = "repeated_key", message = "Rows share a key and a version, and differ")]
    RepeatedKey,
    #[strum(
        serialize = "suspicious_key",
        message = "Text in a key has outer white space, or looks damaged by a tool"
    )]
    SuspiciousKey,
    #[strum(
        serialize = "suspicious_number",
        message = "A number may have grouped digits, or has been rounded by a spreadsheet"
    )]
    SuspiciousNumber,
    #[strum(serialize = "leading_zeros", message = "A number has leading zeros, as a code does")]
    LeadingZeros,
    #[strum(
        serialize = "suspicious_time",
        message = "A time seems to be in another unit or century"
    )]
    SuspiciousTime,
    #[strum(serialize = "possible_footer", message = "A row looks like a total or a note")]
    PossibleFooter,
    #[strum(serialize = "missing_column", message = "A declared column was renamed or dropped")]
    MissingColumn,
    #[strum(serialize = "unnamed_column", message = "A first column has values and no name")]
    UnnamedColumn,
    #[strum(
        serialize = "mixed_formats",
        message = "Numbers or dates are not written as the settings say"
    )]
    MixedFormats,
    #[strum(serialize = "quoted_rows", message = "A quoted cell holds what look like whole rows")]
    QuotedRows,
    #[strum(serialize = "header_unsure", message = "More than one row could be the header")]
    HeaderUnsure,
    #[strum(serialize = "several_sheets", message = "More than one sheet could be the table")]
    SeveralSheets,
    #[strum(serialize = "wrong_row_count", message = "The body has not the stated number of rows")]
    WrongRowCount,
    #[strum(serialize = "snapshot_cut_off", message = "The snapshot seems to have lost its end")]
    SnapshotCutOff,
    #[strum(serialize = "snapshot_ignored", message = "The dataset takes no such snapshot")]
    SnapshotIgnored,
    #[strum(
        serialize = "snapshot_incomplete",
        message = "The snapshot could not remove the items that it lacks"
    )]
    SnapshotIncomplete,
    #[strum(
        serialize = "not_recreated",
        message = "A replay left alone items that the table's owner has deleted or written"
    )]
    NotRecreated,
}

impl Code for WarningCode {}
impl ToSchema for WarningCode {}
impl utoipa::PartialSchema for WarningCode {
    fn schema() -> RefOr<Schema> {
        schema_of::<Self>()
    }
}

impl WarningCode {
    /// Returns a warning about the whole body. [`Warning::at`] attaches it to a row.
    pub fn because(self, message: String) -> Warning {
        Warning {
            code: self.as_str().into(),
            count: 1,
            row: 0,
            line: None,
            part: None,
            message,
            remedy: None,
        }
    }

    /// Returns advice on how the dataset's owner can allow input that has failed this check.
    pub fn how_to_allow(self) -> String {
        let code = self.as_str();
        format!(
            "run `forebay redrive --request ID --allow {code}`, or list \"{code}\" in \
             `ignore_warnings`"
        )
    }

    /// Returns every code, as a user types it.
    pub fn names() -> impl Iterator<Item = &'static str> {
        Self::all().map(Code::as_str)
    }
}

impl RowError {
    /// Returns the check that the row has failed, or `None` for an error that cannot be allowed.
    pub fn failed_check(&self) -> Option<WarningCode> {
        self.code.as_str().parse().ok()
    }
}

/// The checks that the dataset's owner has overridden.
#[derive(Clone, Copy)]
pub struct Allowed<'a> {
    /// The checks in the dataset's `ignore_warnings`.
    pub always: &'a [WarningCode],
    /// The checks that were passed to `redrive --allow`.
    pub once: &'a [WarningCode],
}

impl Allowed<'_> {
    pub fn has(self, code: WarningCode) -> bool {
        self.always.contains(&code) || self.once.contains(&code)
    }

    /// Returns whether a receipt shows the warning. It does not if the settings always allow it.
    pub fn receipt_shows(self, warning: &Warning) -> bool {
        !self.always.iter().any(|code| warning.is(*code))
    }

    /// Returns the refusal that stops the request, if the failed check is one that stops requests
    /// and has not been overridden.
    pub fn refuse_unless_allowed(self, failed: &Warning) -> Result<(), Refusal> {
        match (failed.code.parse::<WarningCode>(), failed.code.parse::<RequestCode>()) {
            (Ok(check), Ok(code)) if !self.has(check) => {
                let message = format!(
                    "{}. If the body is right as it is, the dataset's owner can {}",
                    failed.message,
                    check.how_to_allow()
                );
                Err(Refusal { code, message, remedy: failed.remedy.clone() })
            }
            _ => Ok(()),
        }
    }
}

impl Warning {
    pub fn at(self, row: u32, line: Option<u32>) -> Self {
        Self { row, line, ..self }
    }

    /// Places the warning at a row that is in this part, if its request has parts.
    pub fn in_part(self, part: Option<&str>) -> Self {
        Self { part: part.map(Into::into), ..self }
    }

    pub fn is(&self, code: WarningCode) -> bool {
        self.code == code.as_str()
    }

    /// Merges this warning into a list that has one entry for each code. The entry keeps the
    /// earliest row, so the order of merging makes no difference.
    pub fn add_to(&self, list: &mut Vec<Self>) {
        match list.binary_search_by(|other| other.code.cmp(&self.code)) {
            Err(index) => list.insert(index, self.clone()),
            Ok(index) => {
                let sum = &mut list[index];
                let count = sum.count + self.count;
                if self.row < sum.row {
                    sum.clone_from(self);
                }
                sum.count = count;
            }
        }
    }
}
