//! The manifest, which is stored beside a body so that the body is read in the same way at any
//! later time.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use super::{
    Container, CsvSettings,
    dynamodb::{self, Arrangement},
    format::{Format, RecordStyle, encoding_named, format_of, unsupported},
    sniff,
};
use crate::{
    model::{
        codes::RequestCode,
        errors::Refusal,
        ids::RequestId,
        limits::PARAMETER_BYTES,
        quoting::quoted,
        remedy::Remedy,
        versions::{ManifestVersion, ParserVersion},
        warnings::WarningCode,
    },
    value::{json::to_json, number::DecimalSeparator},
};

/// A request's `param.NAME` values, or its declared headers.
pub type Params = BTreeMap<String, String>;

/// What happens when a line of a JSON lines body is not valid JSON.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BadLines {
    /// The whole body is refused.
    #[default]
    Refuse,
    /// The line counts as a row, and only that row is rejected.
    Reject,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The set of items that a snapshot lists in full.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SnapshotScope {
    Partition,
    Dataset,
}

/// The safety checks that an operator has overridden for one copy of a payload.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Overrides {
    /// A snapshot may remove more items than the dataset allows (`--allow-deletes`).
    #[serde(rename = "maxDeleted")]
    pub allow_deletes: bool,
    /// Rows are written even if they are too old (`--force`).
    #[serde(rename = "age")]
    pub ignore_age: bool,
    /// A replay may bring back items that the table's owner has deleted or replaced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recreate: bool,
}

/// The place and the size of the parts of a folder from the inbox, whose payload is only their list.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct StoredParts {
    /// The parts are stored under this request's id, for its replays too.
    pub request: RequestId,
    pub bytes: u64,
}

/// A snapshot whose sender wants to see its removals before it is applied.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct SnapshotPreview {
    /// The sender has agreed to the removal of this many items.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confirmed: Option<u64>,
}

/// The file or the request that a request came from.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    pub source: Option<String>,
    pub is_from_inbox: bool,
    pub replay_of: Option<RequestId>,
}

impl Origin {
    /// Returns the refusal with extra advice for an inbox file, whose sender cannot follow advice
    /// about HTTP headers.
    pub fn with_own_advice(&self, refusal: &Refusal) -> Refusal {
        let mut refusal = refusal.clone();
        if self.is_from_inbox && refusal.remedy.as_ref().is_some_and(Remedy::is_content_type) {
            refusal.message += ". In the inbox, a name's ending such as .csv stands for that \
                header, with the sender's `charset`";
        }
        refusal
    }
}

/// The settings of a dataset that decide where in a body its records are.
#[derive(Clone, Copy)]
pub struct Layout<'a> {
    /// A JSON Pointer to the array of records.
    pub records: Option<&'a str>,
    /// The name and aliases of a key column. The header must have that column, which distinguishes
    /// the header from a title.
    pub key_names: &'a [String],
    pub csv: &'a CsvSettings,
    pub sheet: Option<&'a str>,
    pub bad_lines: BadLines,
    /// A body whose only records are `null` is not refused.
    pub takes_null: bool,
    /// The dataset finds its keys in JSON as it is, even if that looks like DynamoDB JSON.
    pub reads_typed_json: bool,
}

/// The headers and parameters with which a sender has described a body.
#[derive(Default)]
pub struct Description<'a> {
    pub content_type: Option<&'a str>,
    pub content_encoding: Option<&'a str>,
    /// The charset of CSV whose content type names none. JSON defaults to UTF-8, as its standard
    /// says.
    pub usual_charset: Option<&'static Encoding>,
    pub params: Params,
    pub headers: Params,
}

/// Everything besides a body's bytes that decides how the body is read.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    v: ManifestVersion,
    #[serde(rename = "edition", default = "ParserVersion::first")]
    parser_version: ParserVersion,
    pub format: Format,
    /// The body holds several files, and `format` is about those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<Container>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<StoredParts>,
    /// The body is the reply to a `Scan`, with its items in one array.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) is_scan: bool,
    /// No content type has given the format, so the body counts as JSON until `recognise` has seen
    /// its start.
    #[serde(default, skip_serializing_if = "is_default")]
    unlabelled: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charset: Option<String>,
    /// This is the sender's usual charset, which applies if an unlabelled body is a table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    table_charset: Option<String>,
    /// This field and the next seven are the [`Layout`] as it was on arrival. The layout is frozen
    /// because it decides the positions of the rows.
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
    #[serde(default, skip_serializing_if = "is_default")]
    reads_typed_json: bool,
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub headers: Params,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<RequestId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    snapshot: Option<SnapshotScope>,
    /// The sender asked for a snapshot, but the dataset did not accept one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub snapshot_ignored: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "waivers")]
    pub overrides: Overrides,
    /// The checks that an operator has overridden for this body.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed: Vec<WarningCode>,
    /// The sender says that the body has this many rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<u32>,
    /// The name of the file or the folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The name in `source` was given to the API, and is not one in the inbox.
    #[serde(default, skip_serializing_if = "is_default")]
    posted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<SnapshotPreview>,
    /// An added sender's own setting, as it was on arrival.
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "decimal")]
    pub decimal_separator: Option<DecimalSeparator>,
}

impl Manifest {
    pub fn new(layout: Layout<'_>, description: Description<'_>) -> Result<Self, Refusal> {
        let Description { content_type, content_encoding, usual_charset, params, headers } =
            description;
        // Gzip is recognised by its first bytes and not by this header, because a gateway may
        // inflate a body and keep the header.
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

    /// Returns the manifest of a file that has a name but no HTTP headers.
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
        let (charset, table_charset) = match format {
            Some(Format::Csv) => (charset.or(usual_charset), None),
            Some(_) => (charset, None),
            None => (charset, usual_charset),
        };
        Self {
            v: ManifestVersion::default(),
            parser_version: ParserVersion::default(),
            format: format.unwrap_or(Format::Json),
            container: None,
            parts: None,
            is_scan: false,
            reads_typed_json: false,
            unlabelled: format.is_none(),
            charset: charset.map(name),
            table_charset: table_charset.map(name),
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
            posted: false,
            preview: None,
            decimal_separator: None,
        }
    }

    /// Freezes the current parser version and `layout` into the manifest. The body's rows must not
    /// have been numbered yet.
    pub fn frozen_with(mut self, layout: Layout<'_>) -> Self {
        let is_table = self.format.record_style() == RecordStyle::Cells;
        // Before parser version 3, an inbox file with an unknown extension was recorded as JSON.
        self.unlabelled |= self.parser_version() < 3
            && self.format == Format::Json
            && self.source.as_deref().is_some_and(|name| Format::of_name(name).is_none());
        self.v = ManifestVersion::default();
        self.parser_version = ParserVersion::default();
        self.records =
            if self.format == Format::Json { layout.records.map(Into::into) } else { None };

        // The settings that a workbook needs are frozen for every body, because an upload may turn
        // out to be a workbook.
        let mut key_names = layout.key_names.iter().cloned();
        self.key_column = key_names.next();
        self.key_aliases = key_names.collect();
        self.sheet = layout.sheet.map(Into::into);
        let may_be_csv = self.format == Format::Csv || self.unlabelled;
        self.csv = if may_be_csv { layout.csv.clone() } else { layout.csv.for_workbook() };
        self.takes_null = layout.takes_null && !is_table;
        self.reads_typed_json = layout.reads_typed_json && !is_table;
        let has_lines = !is_table && self.records.is_none();
        self.bad_lines = if has_lines { layout.bad_lines } else { BadLines::default() };
        self
    }

    /// Decides the format from the `start` of the body. A workbook, Parquet or a ZIP archive is
    /// recognised whatever its content type says. The format of parts stays open.
    pub fn recognise(&mut self, start: &[u8]) {
        let is_workbook = |container: &Container| {
            *container == Container::Zip && self.format == Format::Xlsx && self.container.is_none()
        };
        let container = Container::of_signature(start).filter(|found| !is_workbook(found));
        self.container = container.filter(|_| self.parser_version() >= 3);
        if self.container.is_none() {
            self.recognise_file(start);
        }
    }

    /// Turns the manifest of a body of parts into that of one part.
    pub(super) fn recognise_part(&mut self, name: &str, start: &[u8]) {
        self.container = None;
        if self.unlabelled {
            let format = Format::of_name(name);
            (self.format, self.unlabelled) = (format.unwrap_or(Format::Json), format.is_none());
            if format == Some(Format::Csv) {
                self.charset = self.charset.take().or(self.table_charset.take());
            }
        }
        if self.format != Format::Json {
            self.records = None;
        }
        self.recognise_file(start);
    }

    fn recognise_file(&mut self, start: &[u8]) {
        let is_unlabelled = std::mem::take(&mut self.unlabelled);
        let table_charset = self.table_charset.take();
        let encoding = self.charset.as_deref().and_then(|label| encoding_named(label).ok());
        if let Some(format) = Format::of_signature(start).filter(|_| self.parser_version() >= 2) {
            self.format = format;
            self.records = None;
            self.charset = None;
        } else if is_unlabelled && sniff::is_table(start, encoding.unwrap_or(UTF_8)) {
            self.format = Format::Csv;
            self.records = None;
            self.charset = self.charset.take().or(table_charset);
        } else if self.may_be_dynamodb_json()
            && let Some(found) =
                dynamodb::arrangement_of(&sniff::text_at(start, encoding.unwrap_or(UTF_8)))
        {
            self.format = Format::DynamoDb;
            self.is_scan = found == Arrangement::Scan;
        }
    }

    fn may_be_dynamodb_json(&self) -> bool {
        let is_json = matches!(self.format, Format::Json | Format::Jsonl) && self.records.is_none();
        self.format == Format::DynamoDb
            || (is_json && !self.reads_typed_json && self.parser_version() >= 3)
    }

    /// Takes the column names of a headerless table from the current settings. S3's metadata has no
    /// space for the names. They do not affect row positions, so a replay can correct them.
    pub fn name_columns(&mut self, layout: Layout<'_>) {
        if self.csv.headerless {
            self.csv.columns.clone_from(&layout.csv.columns);
        }
    }

    pub(super) fn lacks_column_names(&self) -> bool {
        let is_table = self.format.record_style() == RecordStyle::Cells;
        is_table && self.csv.headerless && self.csv.columns.is_empty()
    }

    pub(super) fn key_names(&self) -> Vec<String> {
        self.key_column.iter().chain(&self.key_aliases).cloned().collect()
    }

    pub fn origin(&self) -> Origin {
        let is_from_inbox = self.is_from_inbox();
        Origin { source: self.source.clone(), is_from_inbox, replay_of: self.replay_of }
    }

    pub fn is_from_inbox(&self) -> bool {
        self.source.is_some() && !self.posted
    }

    /// Records the name of a file in the inbox.
    pub fn name_inbox_file(&mut self, name: &str) {
        self.source = Some(shortened(name, PARAMETER_BYTES));
    }

    /// Records the name that a sender has given its body, in the space that the parameters leave.
    pub fn name_posted_file(&mut self, name: &str) {
        let used = to_json(&self.params).len() + to_json(&self.headers).len();
        self.source = Some(shortened(name, PARAMETER_BYTES.saturating_sub(used)));
        self.posted = true;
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

    /// Returns whether the sender described both bodies in the same way. The frozen settings are
    /// not compared, because they do not come from the sender.
    pub fn describes_as(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|manifest| {
            // A sender signs each resend again, with a new timestamp.
            let headers = manifest.headers.iter().filter(|(name, _)| *name != "webhook-timestamp");
            let charset = manifest.charset.as_deref().unwrap_or("UTF-8");
            (manifest.format, charset, &manifest.params, Vec::from_iter(headers), manifest.rows)
        });
        ours == theirs
            && self.snapshot.is_some() == other.snapshot.is_some()
            && self.preview.is_some() == other.preview.is_some()
    }

    /// Encodes the manifest for S3's metadata. It uses base64, because metadata is an HTTP header
    /// and parameters may be any text.
    pub fn to_metadata(&self) -> String {
        let mut stored = self.clone();
        stored.csv.columns.clear();
        BASE64_STANDARD.encode(to_json(&stored))
    }

    pub fn from_metadata(text: &str) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        Ok(serde_json::from_slice(&BASE64_STANDARD.decode(text)?)?)
    }
}

/// Returns the name, or as much of its end as fits in this many bytes of S3's metadata.
fn shortened(name: &str, bytes: usize) -> String {
    let first = name.ceil_char_boundary(name.len().saturating_sub(bytes));
    let mut ends = name[first..].char_indices().map(|(at, _)| &name[first + at..]);
    let end = ends.find(|end| to_json(end).len() <= bytes).unwrap_or_default();
    if end.len() < name.len() { format!("…{end}") } else { name.into() }
}

fn check_size(params: &Params, headers: &Params) -> Result<(), Refusal> {
    let (what, header_bytes) = if headers.is_empty() {
        ("the parameters", 0)
    } else {
        ("the parameters and the headers that fields read", to_json(headers).len())
    };
    let bytes = to_json(params).len() + header_bytes;
    if bytes <= PARAMETER_BYTES {
        return Ok(());
    }
    Err(RequestCode::ParametersTooLarge.because(format!(
        "{what} take {bytes} bytes, and the limit is {PARAMETER_BYTES}; put long values in the body"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_keeps_its_end() {
        assert_eq!(shortened("a.csv", PARAMETER_BYTES), "a.csv");
        let short = shortened(&format!("{}.csv", "a".repeat(PARAMETER_BYTES)), PARAMETER_BYTES);
        // The quotes of the JSON string take two of the bytes, and the extension takes four.
        assert_eq!(short, format!("…{}.csv", "a".repeat(PARAMETER_BYTES - 6)));
    }
}
