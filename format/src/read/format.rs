//! The formats and charsets that a body can have, and the names by which senders state them.

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::sniff;
use crate::model::{codes::RequestCode, errors::Refusal, quoting::quoted};

pub const XLSX_TYPE: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";

pub const PARQUET_TYPE: &str = "application/vnd.apache.parquet";

const DYNAMODB_TYPE: &str = "application/x-dynamodb-items";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Jsonl,
    Csv,
    Xlsx,
    Parquet,
    /// DynamoDB's typed JSON, from an export or a scan.
    DynamoDb,
}

/// The structure of a format's records, which is all that mapping needs to know about the format.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RecordStyle {
    /// A record has members with exact names, and its values have their own types.
    Json,
    /// A record is text under column names that people typed. A row that does not fit its header is
    /// a list.
    Cells,
}

impl Format {
    pub fn record_style(self) -> RecordStyle {
        match self {
            Self::Json | Self::Jsonl | Self::Parquet | Self::DynamoDb => RecordStyle::Json,
            Self::Csv | Self::Xlsx => RecordStyle::Cells,
        }
    }

    /// Returns what a message calls the format. JSON lines count as JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Json | Self::Jsonl => "JSON",
            Self::Csv => "CSV",
            Self::Xlsx => "a workbook",
            Self::Parquet => "Parquet",
            Self::DynamoDb => "DynamoDB JSON",
        }
    }

    pub fn is_compressed(self) -> bool {
        matches!(self, Self::Xlsx | Self::Parquet)
    }

    /// Returns the format that a body's first bytes show, whatever its content type says.
    pub fn of_signature(start: &[u8]) -> Option<Self> {
        if sniff::is_zip(start) || sniff::is_old_office_file(start) {
            return Some(Self::Xlsx);
        }
        sniff::is_parquet(start).then_some(Self::Parquet)
    }

    /// Returns the format of UTF-8 text that has no name and no content type.
    pub fn of_text(start: &[u8]) -> Self {
        if sniff::is_table(start, encoding_rs::UTF_8) { Self::Csv } else { Self::Json }
    }

    /// Returns the format that a file's extension indicates, with or without `.gz`. If this returns
    /// `None`, the file's content decides.
    pub fn of_name(name: &str) -> Option<Self> {
        match name.to_lowercase().trim_end_matches(".gz").rsplit_once('.')?.1 {
            "csv" | "tsv" => Some(Self::Csv),
            "json" => Some(Self::Json),
            "jsonl" | "ndjson" => Some(Self::Jsonl),
            "parquet" => Some(Self::Parquet),
            "xlsx" | "xlsm" | "xls" => Some(Self::Xlsx),
            _ => None,
        }
    }

    /// Returns a media type for the format that API Gateway does not treat as text, so that it
    /// passes the body on unchanged.
    pub fn media_type(format: Option<Self>) -> &'static str {
        match format {
            None | Some(Self::Json) => "application/octet-stream",
            Some(Self::Jsonl) => "application/x-ndjson",
            Some(Self::Csv) => "application/csv",
            Some(Self::Xlsx) => XLSX_TYPE,
            Some(Self::Parquet) => PARQUET_TYPE,
            Some(Self::DynamoDb) => DYNAMODB_TYPE,
        }
    }
}

/// Returns the format that a media type names, or `None` for an uninformative type such as curl's
/// default.
pub(super) fn format_of(media: &mime::Mime) -> Result<Option<Format>, Refusal> {
    match (media.type_().as_str(), media.subtype().as_str()) {
        // Windows labels every .csv file as Excel's.
        (_, "csv" | "x-csv" | "tab-separated-values" | "vnd.ms-excel") => Ok(Some(Format::Csv)),
        (_, "x-ndjson" | "ndjson" | "jsonl" | "x-jsonl" | "jsonlines" | "x-jsonlines") => {
            Ok(Some(Format::Jsonl))
        }
        (_, "vnd.apache.parquet" | "x-parquet" | "parquet") => Ok(Some(Format::Parquet)),
        _ if media.essence_str() == XLSX_TYPE => Ok(Some(Format::Xlsx)),
        _ if media.essence_str() == DYNAMODB_TYPE => Ok(Some(Format::DynamoDb)),
        _ if media.essence_str().ends_with("json") => Ok(Some(Format::Json)),
        ("multipart" | "image" | "audio" | "video", _) | (_, "xml" | "html" | "pdf") => {
            Err(unsupported(format!(
                "{} is not supported; send the data itself as application/json, \
                 application/x-ndjson, text/csv, Parquet, an XLSX workbook or a ZIP archive of those",
                quoted(media.essence_str())
            )))
        }
        _ => Ok(None),
    }
}

/// Returns the encoding that a charset's name refers to.
pub fn encoding_named(label: &str) -> Result<&'static Encoding, Refusal> {
    // The Encoding Standard has these code pages, but not the names that Windows users know.
    let standard = match label.to_ascii_lowercase().as_str() {
        "cp949" | "ms949" | "uhc" => "windows-949",
        "cp932" => "windows-31j",
        "cp936" => "gbk",
        "cp950" => "big5",
        _ => label,
    };
    Encoding::for_label_no_replacement(standard.as_bytes()).ok_or_else(|| {
        unsupported(format!("the charset {} is not known; save the file as UTF-8", quoted(label)))
    })
}

pub(super) fn unsupported(message: String) -> Refusal {
    RequestCode::UnsupportedMediaType.because(message)
}
