//! What is stored beside a body so that it reads the same way at any later time.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use super::{CsvSettings, sniff};
use crate::{
    model::{
        codes::{Refusal, RequestCode, quoted},
        ids::RequestId,
        limits::PARAMETER_BYTES,
        remedy::Remedy,
        versions::{ManifestVersion, ParserVersion},
        warnings::WarningCode,
    },
    value::json::to_json,
};

pub const XLSX_TYPE: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";

/// A request's `param.NAME` values, or its declared headers.
pub type Params = BTreeMap<String, String>;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Jsonl,
    Csv,
    Xlsx,
}

/// What a format's records are made of, which is all that mapping needs to know of it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RecordStyle {
    /// Members with exact names, and values that have types of their own.
    Json,
    /// Text under column names that people typed. A row that does not fit its header is a list.
    Cells,
}

impl Format {
    pub fn record_style(self) -> RecordStyle {
        match self {
            Self::Json | Self::Jsonl => RecordStyle::Json,
            Self::Csv | Self::Xlsx => RecordStyle::Cells,
        }
    }

    /// The format that a file's name tells, with or without `.gz`. With `None`, its content decides.
    pub fn of_name(name: &str) -> Option<Self> {
        match name.to_lowercase().trim_end_matches(".gz").rsplit_once('.')?.1 {
            "csv" | "tsv" => Some(Self::Csv),
            "json" => Some(Self::Json),
            "jsonl" | "ndjson" => Some(Self::Jsonl),
            "xlsx" | "xlsm" | "xls" => Some(Self::Xlsx),
            _ => None,
        }
    }

    /// A label that API Gateway does not take for text, and so passes on unchanged.
    pub fn media_type(format: Option<Self>) -> &'static str {
        match format {
            None | Some(Self::Json) => "application/octet-stream",
            Some(Self::Jsonl) => "application/x-ndjson",
            Some(Self::Csv) => "application/csv",
            Some(Self::Xlsx) => XLSX_TYPE,
        }
    }
}

/// What a line of JSON lines that is not JSON does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BadLines {
    /// Refuses the whole body.
    #[default]
    Refuse,
    /// Is a row, and is rejected alone.
    Reject,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The items of which a snapshot is the whole.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SnapshotScope {
    Partition,
    Dataset,
}

/// The guards that an operator has lifted for one copy of a payload.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Overrides {
    pub max_deleted: bool,
    pub age: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cancelled: bool,
    /// A replay may bring back items that the table's owner has deleted or replaced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recreate: bool,
}

/// Where a request came from, if it was not sent through the API.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    pub source: Option<String>,
    pub replay_of: Option<RequestId>,
}

impl Origin {
    /// A file in the inbox cannot follow advice on headers.
    pub fn with_own_advice(&self, refusal: &Refusal) -> Refusal {
        let mut refusal = refusal.clone();
        if self.source.is_some() && refusal.remedy.as_ref().is_some_and(Remedy::is_content_type) {
            refusal.message += ". In the inbox, a name's ending such as .csv stands for that header, with the sender's `charset`";
        }
        refusal
    }
}

/// The settings of a dataset that decide where in a body its records are.
#[derive(Clone, Copy)]
pub struct Layout<'a> {
    /// A JSON Pointer to the array of records.
    pub records: Option<&'a str>,
    /// The names of a column that the header must have, which tells it from a title.
    pub key_names: &'a [String],
    pub csv: &'a CsvSettings,
    pub sheet: Option<&'a str>,
    pub bad_lines: BadLines,
    /// A body whose only records are `null` is not refused.
    pub takes_null: bool,
}

/// What a sender has said of a body.
#[derive(Default)]
pub struct Description<'a> {
    pub content_type: Option<&'a str>,
    pub content_encoding: Option<&'a str>,
    /// For CSV whose type names none. JSON that names none is UTF-8 by its standard.
    pub usual_charset: Option<&'static Encoding>,
    pub params: Params,
    pub headers: Params,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    v: ManifestVersion,
    #[serde(rename = "edition", default = "ParserVersion::first")]
    parser_version: ParserVersion,
    pub format: Format,
    /// No label has given the format, so it counts as JSON until the body's start has been seen.
    #[serde(default, skip_serializing_if = "is_default")]
    unlabelled: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charset: Option<String>,
    /// This is the sender's usual charset, which applies if an unlabelled body is a table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    table_charset: Option<String>,
    /// With the next six, the [`Layout`] as it was on arrival, since that fixes row positions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub records: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key_column: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    key_aliases: Vec<String>,
    #[serde(default, skip_serializing_if = "CsvSettings::is_empty")]
    pub csv: CsvSettings,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bad_lines: BadLines,
    #[serde(default, skip_serializing_if = "is_default")]
    pub takes_null: bool,
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub headers: Params,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<RequestId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    snapshot: Option<SnapshotScope>,
    /// The sender asked for a snapshot, and the dataset took none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub snapshot_ignored: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "waivers")]
    pub overrides: Overrides,
    /// These are the checks that an operator has lifted for this body.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed: Vec<WarningCode>,
    /// The sender says that the body has this many rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<u32>,
    /// The name of the file in the inbox.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

impl Manifest {
    pub fn new(layout: Layout<'_>, description: Description<'_>) -> Result<Self, Refusal> {
        let Description { content_type, content_encoding, usual_charset, params, headers } =
            description;
        // Gzip itself is known by its first bytes: a gateway may inflate a body and keep the header.
        let known = |encoding: &str| {
            ["", "gzip", "x-gzip", "identity"]
                .iter()
                .any(|name| encoding.trim().eq_ignore_ascii_case(name))
        };
        if let Some(encoding) = content_encoding.filter(|encoding| !known(encoding)) {
            return Err(unsupported(format!(
                "the content encoding {} is not supported; send the body plain or as gzip",
                quoted(encoding)
            )));
        }
        check_size(&params, &headers)?;
        let media_type = content_type
            .and_then(|text| text.trim().trim_end_matches(';').parse::<mime::Mime>().ok());
        let charset = media_type.as_ref().and_then(|media| media.get_param(mime::CHARSET));
        let format = media_type.as_ref().map_or(Ok(None), format_of)?;
        let charset = charset.map(|label| encoding_named(label.as_str())).transpose()?;
        let manifest = Self::without_layout(format, charset, usual_charset);
        Ok(Self { params, headers, ..manifest }.frozen_with(layout))
    }

    /// For a file that comes with nothing but its name.
    pub fn of_file(
        layout: Layout<'_>,
        format: Option<Format>,
        usual_charset: Option<&'static Encoding>,
    ) -> Self {
        Self::without_layout(format, None, usual_charset).frozen_with(layout)
    }

    fn without_layout(
        format: Option<Format>,
        charset: Option<&'static Encoding>,
        usual_charset: Option<&'static Encoding>,
    ) -> Self {
        let name = |encoding: &'static Encoding| encoding.name().into();
        Self {
            v: ManifestVersion::default(),
            parser_version: ParserVersion::default(),
            format: format.unwrap_or(Format::Json),
            unlabelled: format.is_none(),
            charset: charset.or(usual_charset.filter(|_| format == Some(Format::Csv))).map(name),
            table_charset: usual_charset.filter(|_| format.is_none()).map(name),
            records: None,
            key_column: None,
            key_aliases: Vec::new(),
            csv: CsvSettings::default(),
            sheet: None,
            bad_lines: BadLines::default(),
            takes_null: false,
            params: Params::new(),
            headers: Params::new(),
            replay_of: None,
            snapshot: None,
            snapshot_ignored: false,
            overrides: Overrides::default(),
            allowed: Vec::new(),
            rows: None,
            source: None,
        }
    }

    /// For a body whose rows have no positions yet: it is to be read by today's rules and settings.
    pub fn frozen_with(mut self, layout: Layout<'_>) -> Self {
        let is_table = self.format.record_style() == RecordStyle::Cells;
        // Earlier releases took an inbox file with any other name for JSON.
        self.unlabelled |= self.parser_version() < 3
            && self.format == Format::Json
            && self.source.as_deref().is_some_and(|name| Format::of_name(name).is_none());
        self.v = ManifestVersion::default();
        self.parser_version = ParserVersion::default();
        self.records = layout.records.filter(|_| self.format == Format::Json).map(Into::into);
        // What a workbook needs is pinned for any body, since an upload may turn out to be one.
        let mut key_names = layout.key_names.iter().cloned();
        (self.key_column, self.key_aliases) = (key_names.next(), key_names.collect());
        self.sheet = layout.sheet.map(Into::into);
        let may_be_csv = self.format == Format::Csv || self.unlabelled;
        self.csv = if may_be_csv { layout.csv.clone() } else { layout.csv.of_rows_only() };
        self.takes_null = layout.takes_null && !is_table;
        let has_lines = !is_table && self.records.is_none();
        self.bad_lines = if has_lines { layout.bad_lines } else { BadLines::default() };
        self
    }

    /// Settles the format by the `start` of the body. A workbook is known whatever its label.
    pub fn recognise(&mut self, start: &[u8]) {
        let is_unlabelled = std::mem::take(&mut self.unlabelled);
        let table_charset = self.table_charset.take();
        let encoding = self.charset.as_deref().and_then(|label| encoding_named(label).ok());
        if self.parser_version() >= 2 && (sniff::is_zip(start) || sniff::is_old_office_file(start))
        {
            self.format = Format::Xlsx;
            self.records = None;
            self.charset = None;
        } else if is_unlabelled && sniff::is_table(start, encoding.unwrap_or(UTF_8)) {
            self.format = Format::Csv;
            self.records = None;
            self.charset = self.charset.take().or(table_charset);
        }
    }

    /// Gives a table that has no header the names of today's settings. S3's metadata has no room for
    /// them, and they move no row, so a replay can correct them.
    pub fn name_columns(&mut self, layout: Layout<'_>) {
        if self.csv.headerless {
            self.csv.columns.clone_from(&layout.csv.columns);
        }
    }

    pub(super) fn lacks_its_columns(&self) -> bool {
        let is_table = self.format.record_style() == RecordStyle::Cells;
        is_table && self.csv.headerless && self.csv.columns.is_empty()
    }

    pub(super) fn key_names(&self) -> Vec<String> {
        self.key_column.iter().chain(&self.key_aliases).cloned().collect()
    }

    pub fn origin(&self) -> Origin {
        Origin { source: self.source.clone(), replay_of: self.replay_of }
    }

    pub fn snapshot(&self) -> Option<SnapshotScope> {
        self.snapshot
    }

    pub fn make_snapshot(&mut self, scope: SnapshotScope) {
        self.snapshot = Some(scope);
    }

    pub(super) fn parser_version(&self) -> u32 {
        self.parser_version.into()
    }

    /// Whether the sender said the same of both bodies. The pinned settings are not the sender's.
    pub fn describes_as(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|manifest| {
            // Each resend is signed anew.
            let headers = manifest.headers.iter().filter(|(name, _)| *name != "webhook-timestamp");
            let charset = manifest.charset.as_deref().unwrap_or("UTF-8");
            (manifest.format, charset, &manifest.params, Vec::from_iter(headers), manifest.rows)
        });
        ours == theirs && self.snapshot.is_some() == other.snapshot.is_some()
    }

    /// Base64, because S3 metadata is an HTTP header and parameters are any text.
    pub fn to_metadata(&self) -> String {
        let mut stored = self.clone();
        stored.csv.columns.clear();
        BASE64_STANDARD.encode(to_json(&stored))
    }

    pub fn from_metadata(text: &str) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        Ok(serde_json::from_slice(&BASE64_STANDARD.decode(text)?)?)
    }
}

fn check_size(params: &Params, headers: &Params) -> Result<(), Refusal> {
    let (what, header_bytes) = match headers.is_empty() {
        true => ("the parameters", 0),
        false => ("the parameters and the headers that fields read", to_json(headers).len()),
    };
    let bytes = to_json(params).len() + header_bytes;
    if bytes <= PARAMETER_BYTES {
        return Ok(());
    }
    Err(RequestCode::ParametersTooLarge.because(format!(
        "{what} take {bytes} bytes, and the limit is {PARAMETER_BYTES}; put long values in the body"
    )))
}

/// Gives `None` for a label that says nothing, such as the one that curl sends by default.
fn format_of(media: &mime::Mime) -> Result<Option<Format>, Refusal> {
    match (media.type_().as_str(), media.subtype().as_str()) {
        // Windows labels every .csv file as Excel's.
        (_, "csv" | "x-csv" | "tab-separated-values" | "vnd.ms-excel") => Ok(Some(Format::Csv)),
        (_, "x-ndjson" | "ndjson" | "jsonl" | "x-jsonl" | "jsonlines" | "x-jsonlines") => {
            Ok(Some(Format::Jsonl))
        }
        _ if media.essence_str() == XLSX_TYPE => Ok(Some(Format::Xlsx)),
        _ if media.essence_str().ends_with("json") => Ok(Some(Format::Json)),
        ("multipart" | "image" | "audio" | "video", _) | (_, "xml" | "html" | "pdf" | "zip") => {
            Err(unsupported(format!(
                "{} is not supported; send the data itself as application/json, application/x-ndjson, text/csv or an XLSX workbook",
                quoted(media.essence_str())
            )))
        }
        _ => Ok(None),
    }
}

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

fn unsupported(message: String) -> Refusal {
    RequestCode::UnsupportedMediaType.because(message)
}
