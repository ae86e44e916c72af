//! The model: the requests that were sent, and a simple calculation of the table that they should
//! produce.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use fastrand::Rng;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Quality {
    Good,
    /// The old settings reject the row, and the new settings accept it.
    NeedsNewSettings,
    Bad,
    Skipped,
}

/// A dataset that skips rows skips those whose `note` is in this range.
pub const SKIPPED_NOTES: std::ops::Range<u8> = 0..64;

pub struct SentRow {
    pub key: String,
    pub version: i32,
    /// A unique text, by which an item shows which row wrote it.
    pub mark: String,
    pub note: Option<u8>,
    pub quality: Quality,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Readability {
    Readable,
    /// The body was uploaded under the old settings, with its records where the new settings expect
    /// them. It can be read once it is redriven under the new settings.
    NeedsNewSettings,
    /// The JSON breaks off after the records.
    Broken,
}

pub struct SentRequest {
    pub dataset: &'static str,
    pub id: String,
    pub rows: Vec<SentRow>,
    pub body: Bytes,
    pub readability: Readability,
}

#[derive(Default)]
pub struct Model {
    pub versioned_datasets: BTreeSet<&'static str>,
    pub requests: Vec<SentRequest>,
    /// An operator has tried to discard the bad rows.
    pub bad_rows_may_be_discarded: bool,
    /// The ids of the requests whose unreadable payloads an operator has tried to discard.
    pub payloads_to_discard: BTreeSet<String>,
}

/// The order of the rows of one key: by version, then arrival, then position.
pub type Rank<'a> = (i32, &'a str, usize);

pub struct Ranked<'a> {
    pub rank: Rank<'a>,
    pub request: &'a SentRequest,
    pub row: &'a SentRow,
}

impl SentRow {
    pub fn random(random: &mut Rng, keys: usize, skips: bool, mark: String) -> Self {
        let note = random.bool().then(|| random.u8(..));
        Self {
            key: format!("k{}", random.usize(..keys)),
            version: random.i32(-2..12),
            mark,
            note,
            quality: match random.u8(..12) {
                _ if skips && note.is_some_and(|note| SKIPPED_NOTES.contains(&note)) => {
                    Quality::Skipped
                }
                0 => Quality::Bad,
                1 | 2 => Quality::NeedsNewSettings,
                _ => Quality::Good,
            },
        }
    }

    pub fn record(&self) -> Value {
        let version = if self.quality == Quality::Bad { json!("bad") } else { json!(self.version) };
        json!({"id": self.key, "ts": 1, "rev": version, "mark": self.mark, "note": self.note, "size": self.size()})
    }

    fn size(&self) -> Option<&str> {
        (self.quality == Quality::NeedsNewSettings).then_some("XL")
    }

    /// Returns the codes with which the row may be rejected.
    pub fn rejection_codes(&self) -> &'static [&'static str] {
        match self.quality {
            Quality::Good => &["retries_exhausted"],
            Quality::NeedsNewSettings => &["retries_exhausted", "invalid_time"],
            Quality::Bad => &["wrong_type"],
            Quality::Skipped => &[],
        }
    }
}

impl Readability {
    /// Returns the code with which the payload may fail.
    pub fn error_code(self) -> Option<&'static str> {
        match self {
            Self::Readable => None,
            Self::NeedsNewSettings => Some("not_records"),
            Self::Broken => Some("invalid_json"),
        }
    }
}

impl Ranked<'_> {
    /// Returns the row's key in the map that `Stores::items` returns.
    pub fn item_key(&self) -> String {
        format!("{}#{}/1", self.request.dataset, self.row.key)
    }

    /// Returns the expected item without its `edition` attribute, whose value depends on timing.
    pub fn item(&self) -> Value {
        let SentRow { key, version, mark, note, .. } = self.row;
        let pk = format!("{}#{key}", self.request.dataset);
        let mut item = json!({"pk": pk, "sk": "1", "rev": version, "mark": mark, "note": note, "size": self.row.size()});
        item.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        item
    }
}

impl Model {
    /// Returns every row that could be written, by its mark.
    pub fn ranked(&self) -> BTreeMap<&str, Ranked<'_>> {
        let mut ranked = BTreeMap::new();
        for request in self.requests.iter().filter(|sent| sent.readability != Readability::Broken) {
            let is_versioned = self.versioned_datasets.contains(request.dataset);
            let rows = request.rows.iter().enumerate();
            for (position, row) in
                rows.filter(|(_, row)| !matches!(row.quality, Quality::Bad | Quality::Skipped))
            {
                let version = if is_versioned { row.version } else { 0 };
                let rank = (version, request.id.as_str(), position);
                ranked.insert(row.mark.as_str(), Ranked { rank, request, row });
            }
        }
        ranked
    }

    /// Returns the table as it must be once all rows of the requests with these ids are written.
    pub fn table(&self, ids: &BTreeSet<String>) -> BTreeMap<String, Value> {
        let mut rows: Vec<_> =
            self.ranked().into_values().filter(|row| ids.contains(&row.request.id)).collect();
        rows.sort_by_key(|row| row.rank);
        rows.iter().map(|row| (row.item_key(), row.item())).collect()
    }
}
