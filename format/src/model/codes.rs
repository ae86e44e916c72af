//! Every error code. Clients and stored objects rely on them: add codes, never rename one.

use serde::{Deserialize, Serialize};
use strum::{EnumMessage, EnumString, IntoStaticStr, VariantArray};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

/// The methods that all kinds of code share. Each wire name is written out, so that renaming a
/// variant cannot change it.
pub trait Code: Copy + Into<&'static str> + EnumMessage + VariantArray {
    fn all() -> impl Iterator<Item = Self> + Clone {
        Self::VARIANTS.iter().copied()
    }

    fn as_str(self) -> &'static str {
        self.into()
    }

    fn meaning(self) -> &'static str {
        self.get_message().unwrap_or_default()
    }

    /// Returns the code and its meaning as an entry of a Markdown list.
    fn explained(self) -> String {
        format!("- `{}`: {}", self.as_str(), self.meaning())
    }
}

/// Returns the general meaning of a code that is given as text, or nothing if the code is unknown.
pub fn meaning_of<C: Code>(code: &str) -> &'static str {
    C::all().find(|known| known.as_str() == code).map_or("", C::meaning)
}

/// Returns the OpenAPI schema of a kind of code. utoipa's derive would list the Rust names instead
/// of the wire names.
pub(super) fn schema_of<C: Code>() -> RefOr<Schema> {
    let meanings: Vec<_> = C::all().map(C::explained).collect();
    let codes = ObjectBuilder::new().schema_type(Type::String);
    codes.description(Some(meanings.join("\n"))).enum_values(Some(C::all().map(C::as_str))).into()
}

/// Why a whole request was refused.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    EnumMessage,
    EnumString,
    IntoStaticStr,
    VariantArray,
    Serialize,
    Deserialize,
)]
#[serde(into = "&str", try_from = "&str")]
pub enum RequestCode {
    #[strum(serialize = "empty_body", message = "The body is empty")]
    EmptyBody,
    #[strum(serialize = "invalid_json", message = "The body is not valid JSON or JSON lines")]
    InvalidJson,
    #[strum(serialize = "invalid_csv", message = "The body is not valid CSV")]
    InvalidCsv,
    #[strum(
        serialize = "invalid_workbook",
        message = "The workbook is damaged, lacks its sheet or was never calculated"
    )]
    InvalidWorkbook,
    #[strum(
        serialize = "invalid_parquet",
        message = "The Parquet file is damaged, cut off or encrypted"
    )]
    InvalidParquet,
    #[strum(
        serialize = "invalid_zip",
        message = "The ZIP archive is damaged, cut off or encrypted"
    )]
    InvalidZip,
    #[strum(
        serialize = "invalid_parts",
        message = "A part is missing, extra, changed, or unlike the others"
    )]
    InvalidParts,
    #[strum(serialize = "invalid_gzip", message = "The gzip data is damaged or cut short")]
    InvalidGzip,
    #[strum(serialize = "invalid_encoding", message = "The body is not text in its charset")]
    InvalidEncoding,
    #[strum(
        serialize = "invalid_parameter",
        message = "A query parameter, header or field is wrong"
    )]
    InvalidParameter,
    #[strum(serialize = "parameters_too_large", message = "The `param.` values are too long")]
    ParametersTooLarge,
    #[strum(
        serialize = "missing_credentials",
        message = "There is neither a token nor a signature"
    )]
    MissingCredentials,
    #[strum(serialize = "invalid_token", message = "The token is not known")]
    InvalidToken,
    #[strum(serialize = "invalid_signature", message = "The signature is wrong or too old")]
    InvalidSignature,
    #[strum(serialize = "dataset_forbidden", message = "The sender may not use this dataset")]
    DatasetForbidden,
    #[strum(serialize = "unknown_dataset", message = "There is no such dataset")]
    UnknownDataset,
    #[strum(serialize = "unknown_request", message = "The sender has no such request")]
    UnknownRequest,
    #[strum(serialize = "unknown_route", message = "There is no such route")]
    UnknownRoute,
    #[strum(serialize = "method_not_allowed", message = "The route does not take this method")]
    MethodNotAllowed,
    #[strum(serialize = "body_too_large", message = "The body is too large")]
    BodyTooLarge,
    #[strum(serialize = "inflated_too_large", message = "The body is too large once inflated")]
    InflatedTooLarge,
    #[strum(serialize = "record_too_large", message = "A record or the envelope is too large")]
    RecordTooLarge,
    #[strum(serialize = "file_too_large", message = "The error file is too large for one reply")]
    FileTooLarge,
    #[strum(
        serialize = "unsupported_media_type",
        message = "The type, charset or encoding is not supported"
    )]
    UnsupportedMediaType,
    #[strum(
        serialize = "not_records",
        message = "The body holds no records where the dataset expects them"
    )]
    NotRecords,
    #[strum(serialize = "nesting_too_deep", message = "The JSON is nested too deeply")]
    NestingTooDeep,
    #[strum(
        serialize = "idempotency_key_reused",
        message = "The key was used for a different request"
    )]
    IdempotencyKeyReused,
    #[strum(serialize = "snapshot_forbidden", message = "The sender may not ask for a snapshot")]
    SnapshotForbidden,
    #[strum(serialize = "snapshot_too_large", message = "The snapshot has too many rows")]
    SnapshotTooLarge,
    #[strum(
        serialize = "unavailable",
        message = "A store did not answer, so send the request again"
    )]
    Unavailable,
    #[strum(
        serialize = "not_confirmable",
        message = "The request is no preview that can be confirmed"
    )]
    NotConfirmable,
    /// This code and those below it appear only on a receipt, or in the answer to a dry run.
    #[strum(
        serialize = "too_many_deletes",
        message = "The snapshot would remove too much, and is held"
    )]
    TooManyDeletes,
    #[strum(serialize = "not_confirmed", message = "The sender has not confirmed the preview")]
    NotConfirmed,
    #[strum(
        serialize = "wrong_request",
        message = "The error file is not of this sender's request"
    )]
    WrongRequest,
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
    #[strum(serialize = "repeated_key", message = "Too many keys are repeated")]
    RepeatedKey,
    #[strum(serialize = "possible_footer", message = "Too many rows look like totals or notes")]
    PossibleFooter,
    #[strum(serialize = "snapshot_ignored", message = "The dataset takes no such snapshot")]
    SnapshotIgnored,
}

impl Code for RequestCode {}
impl utoipa::ToSchema for RequestCode {}
impl utoipa::PartialSchema for RequestCode {
    fn schema() -> RefOr<Schema> {
        schema_of::<Self>()
    }
}

impl RequestCode {
    /// Returns the HTTP status of a refusal with this code.
    pub fn status(self) -> u16 {
        use RequestCode::*;
        match self {
            EmptyBody | InvalidJson | InvalidCsv | InvalidGzip | InvalidEncoding => 400,
            InvalidWorkbook | InvalidParquet | InvalidZip | InvalidParts => 400,
            InvalidParameter | ParametersTooLarge => 400,
            MissingCredentials | InvalidToken | InvalidSignature => 401,
            DatasetForbidden | SnapshotForbidden => 403,
            UnknownDataset | UnknownRequest | UnknownRoute => 404,
            MethodNotAllowed => 405,
            FileTooLarge => 406,
            BodyTooLarge | InflatedTooLarge | RecordTooLarge | SnapshotTooLarge => 413,
            UnsupportedMediaType => 415,
            NotRecords | NestingTooDeep | IdempotencyKeyReused | TooManyDeletes => 422,
            WrongRequest | MissingColumn | UnnamedColumn | MixedFormats | QuotedRows => 422,
            HeaderUnsure | SeveralSheets | WrongRowCount | RepeatedKey | PossibleFooter => 422,
            SnapshotIgnored | NotConfirmed => 422,
            NotConfirmable => 409,
            Unavailable => 503,
        }
    }

    pub fn is_only_on_receipts(self) -> bool {
        self >= Self::TooManyDeletes
    }
}

/// Why one row is rejected or waits for a retry.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    EnumMessage,
    EnumString,
    IntoStaticStr,
    VariantArray,
    Serialize,
    Deserialize,
)]
#[serde(into = "&str", try_from = "&str")]
pub enum RowCode {
    #[strum(serialize = "not_an_object", message = "The record is not a JSON object")]
    NotAnObject,
    #[strum(serialize = "wrong_cell_count", message = "The row's cells do not match the header")]
    WrongCellCount,
    #[strum(serialize = "missing_field", message = "A key, version or required field is absent")]
    MissingField,
    #[strum(serialize = "wrong_type", message = "A value is not of its field's type")]
    WrongType,
    #[strum(
        serialize = "invalid_time",
        message = "A time or date cannot be read or stored exactly"
    )]
    InvalidTime,
    #[strum(
        serialize = "ambiguous_value",
        message = "A value has two readings, and no setting decides"
    )]
    AmbiguousValue,
    #[strum(serialize = "invalid_text", message = "A string holds half of a surrogate pair")]
    InvalidText,
    #[strum(serialize = "unknown_field", message = "The dataset rejects undeclared fields")]
    UnknownField,
    #[strum(
        serialize = "reserved_field",
        message = "A field has the name of a key attribute or a tag"
    )]
    ReservedField,
    #[strum(serialize = "empty_key", message = "A part of the key is empty")]
    EmptyKey,
    #[strum(serialize = "key_too_long", message = "A key is longer than DynamoDB allows")]
    KeyTooLong,
    #[strum(
        serialize = "separator_in_key",
        message = "A value holds the separator that follows it in a key"
    )]
    SeparatorInKey,
    #[strum(serialize = "number_too_precise", message = "A number has over 38 significant digits")]
    NumberTooPrecise,
    #[strum(serialize = "number_out_of_range", message = "A number is outside DynamoDB's range")]
    NumberOutOfRange,
    #[strum(serialize = "invalid_name", message = "A name is empty or longer than DynamoDB allows")]
    InvalidName,
    #[strum(
        serialize = "duplicate_name",
        message = "An object gives one name two different values"
    )]
    DuplicateName,
    #[strum(serialize = "item_too_deep", message = "A value is nested deeper than DynamoDB allows")]
    ItemTooDeep,
    #[strum(serialize = "item_too_large", message = "The item is larger than DynamoDB allows")]
    ItemTooLarge,
    #[strum(
        serialize = "refused_by_table",
        message = "DynamoDB refused this item and takes others"
    )]
    RefusedByTable,
    #[strum(serialize = "throttled", message = "The write stayed throttled while others passed")]
    Throttled,
    #[strum(serialize = "write_failed", message = "The write timed out or met a server error")]
    WriteFailed,
    #[strum(serialize = "retries_exhausted", message = "Every retry run failed to write the row")]
    RetriesExhausted,
    #[strum(serialize = "too_old", message = "The row is older than `remember_deletes`")]
    TooOld,
    #[strum(
        serialize = "rule_broken",
        message = "A value breaks a rule of its field, or is not in its `map`"
    )]
    RuleBroken,
    #[strum(serialize = "error_cell", message = "A workbook's cell shows an error, such as #N/A")]
    ErrorCell,
    #[strum(
        serialize = "cancelled",
        message = "The request was cancelled before the row was written"
    )]
    Cancelled,
    #[strum(serialize = "repeated_key", message = "A later row has the same key and other values")]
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
    #[strum(serialize = "possible_footer", message = "The row looks like a total or a note")]
    PossibleFooter,
    #[strum(serialize = "missing_column", message = "A declared member is spelled another way")]
    MissingColumn,
    #[strum(serialize = "unknown_kind", message = "The record fits no kind of item")]
    UnknownKind,
    #[strum(
        serialize = "too_many_items",
        message = "The record gives too many items, or too large ones"
    )]
    TooManyItems,
    #[strum(serialize = "duplicate_child", message = "Two children of the record have one key")]
    DuplicateChild,
    #[strum(serialize = "wrong_parent", message = "A child's key is not under its parent's")]
    WrongParent,
    #[strum(
        serialize = "too_many_attributes",
        message = "A patch, or its item, has too many names"
    )]
    TooManyAttributes,
}

impl Code for RowCode {}
impl utoipa::ToSchema for RowCode {}
impl utoipa::PartialSchema for RowCode {
    fn schema() -> RefOr<Schema> {
        schema_of::<Self>()
    }
}

impl RowCode {
    /// Returns whether the error is caused by the row's content, and not by what happened to the
    /// row afterwards.
    pub fn is_the_senders_fault(self) -> bool {
        use RowCode::*;
        !matches!(
            self,
            RefusedByTable | Throttled | WriteFailed | RetriesExhausted | TooOld | Cancelled
        )
    }
}

impl AsRef<str> for RowCode {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}
