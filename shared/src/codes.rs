//! Every error code. Clients and stored objects rely on them: add codes, never rename one.

use serde::{Deserialize, Serialize};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

macro_rules! codes {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $wire:literal, $meaning:literal;)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize)]
        pub(crate) enum $name {
            $(#[doc = $meaning] #[serde(rename = $wire)] $variant,)*
        }

        // The derive misses a `rename` that comes from a macro, and would list the Rust names.
        impl utoipa::ToSchema for $name {}
        impl utoipa::PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                let meanings = [$(Self::$variant.explained()),*].join("\n");
                let codes = ObjectBuilder::new().schema_type(Type::String);
                codes.description(Some(meanings)).enum_values(Some([$($wire),*])).into()
            }
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $wire,)* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning,)* }
            }

            /// As an entry of a Markdown list.
            pub fn explained(self) -> String {
                format!("- `{}`: {}", self.as_str(), self.meaning())
            }
        }
    };
}

codes! {
    /// Why a whole request was refused.
    RequestCode {
        EmptyBody = "empty_body", "The body is empty";
        InvalidJson = "invalid_json", "The body is not valid JSON or JSON lines";
        InvalidCsv = "invalid_csv", "The body is not valid CSV";
        InvalidGzip = "invalid_gzip", "The gzip data is damaged or cut short";
        InvalidEncoding = "invalid_encoding", "The body is not text in its charset";
        InvalidParameter = "invalid_parameter", "A query parameter, header or field is wrong";
        ParametersTooLarge = "parameters_too_large", "The `param.` values are too long";
        MissingCredentials = "missing_credentials", "There is neither a token nor a signature";
        InvalidToken = "invalid_token", "The token is not known";
        InvalidSignature = "invalid_signature", "The signature is wrong or too old";
        DatasetForbidden = "dataset_forbidden", "The sender may not use this dataset";
        UnknownDataset = "unknown_dataset", "There is no such dataset";
        UnknownRequest = "unknown_request", "The sender has no such request";
        UnknownRoute = "unknown_route", "There is no such route";
        MethodNotAllowed = "method_not_allowed", "The route does not take this method";
        BodyTooLarge = "body_too_large", "The body is too large";
        InflatedTooLarge = "inflated_too_large", "The body is too large once inflated";
        RecordTooLarge = "record_too_large", "A record or the envelope is too large";
        UnsupportedMediaType = "unsupported_media_type", "The type, charset or encoding is not supported";
        NotRecords = "not_records", "The body holds no records where the dataset expects them";
        NestingTooDeep = "nesting_too_deep", "The JSON is nested too deeply";
        IdempotencyKeyReused = "idempotency_key_reused", "The key was used for a different request";
        Unavailable = "unavailable", "A store did not answer, so send the request again";
    }
}

impl RequestCode {
    pub fn status(self) -> u16 {
        use RequestCode::*;
        match self {
            EmptyBody | InvalidJson | InvalidCsv | InvalidGzip | InvalidEncoding => 400,
            InvalidParameter | ParametersTooLarge => 400,
            MissingCredentials | InvalidToken | InvalidSignature => 401,
            DatasetForbidden => 403,
            UnknownDataset | UnknownRequest | UnknownRoute => 404,
            MethodNotAllowed => 405,
            BodyTooLarge | InflatedTooLarge | RecordTooLarge => 413,
            UnsupportedMediaType => 415,
            NotRecords | NestingTooDeep | IdempotencyKeyReused => 422,
            Unavailable => 503,
        }
    }

    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { code: self, message: message.into() }
    }
}

codes! {
    /// Why one row is rejected or waits for a retry.
    RowCode {
        NotAnObject = "not_an_object", "The record is not a JSON object";
        WrongCellCount = "wrong_cell_count", "The CSV row's cells do not match the header";
        MissingField = "missing_field", "A key, version or required field is absent";
        WrongType = "wrong_type", "A value is not of its field's type";
        InvalidTime = "invalid_time", "A time or date cannot be read or stored exactly";
        AmbiguousValue = "ambiguous_value", "A value has two readings, and no setting decides";
        InvalidText = "invalid_text", "A string holds half of a surrogate pair";
        UnknownField = "unknown_field", "The dataset rejects undeclared fields";
        ReservedField = "reserved_field", "A field has the name of a key attribute or a tag";
        EmptyKey = "empty_key", "A part of the key is empty";
        KeyTooLong = "key_too_long", "A key is longer than DynamoDB allows";
        SeparatorInKey = "separator_in_key", "A value holds the separator that follows it in a key";
        NumberTooPrecise = "number_too_precise", "A number has over 38 significant digits";
        NumberOutOfRange = "number_out_of_range", "A number is outside DynamoDB's range";
        InvalidName = "invalid_name", "A name is empty or longer than DynamoDB allows";
        DuplicateName = "duplicate_name", "An object gives one name two different values";
        ItemTooDeep = "item_too_deep", "A value is nested deeper than DynamoDB allows";
        ItemTooLarge = "item_too_large", "The item is larger than DynamoDB allows";
        RefusedByTable = "refused_by_table", "DynamoDB refused this item and takes others";
        Throttled = "throttled", "The write stayed throttled while others passed";
        WriteFailed = "write_failed", "The write timed out or met a server error";
        RetriesExhausted = "retries_exhausted", "Every retry run failed to write the row";
    }
}

impl RowCode {
    pub fn because(self, message: impl Into<String>) -> RowError {
        RowError { code: self, field: None, message: message.into() }
    }
}

/// Why a request, or a stored payload, cannot be read. The message may quote the sender's
/// text, so it goes to the sender and never to a log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct Refusal {
    pub code: RequestCode,
    pub message: String,
}

/// What is wrong with one row. Like a [`Refusal`], it is never logged.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RowError {
    pub code: RowCode,
    pub field: Option<String>,
    pub message: String,
}

impl RowError {
    pub fn in_field(mut self, name: &str) -> Self {
        self.field = Some(name.chars().take(256).collect());
        self
    }
}

/// A sender's text for a message: in quotes, escaped and short.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
