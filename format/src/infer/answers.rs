//! What the user has said about a sample, in addition to the sample itself.

use std::{collections::BTreeMap, num::NonZeroU32};

use super::writer::field_topic;
use crate::read::{BadLines, Body, CsvSettings, Description, Layout, Manifest, ReadError};

pub const RECORDS: &str = "records";
pub const SHEET: &str = "sheet";
pub const COLUMNS: &str = "columns";
/// This topic, and the next two, are about one column of a file that goes to an existing table.
pub const TYPE: &str = "type";
pub const NAME: &str = "name";
pub const SPLIT: &str = "split";
/// As the answer about columns, this says that the table's first row is its header.
pub const HEADER: &str = "";

/// The user's answers to questions about the sample.
#[derive(Debug, Clone, Default)]
pub struct Answers {
    pub header_line: Option<NonZeroU32>,
    /// `records`, `sheet` and `columns` may be answered before they are asked.
    pub by_topic: BTreeMap<String, String>,
}

impl Answers {
    pub fn set_type(&mut self, column: &str, kind: &str) {
        self.by_topic.insert(field_topic(column, TYPE), kind.into());
    }

    pub(super) fn of_column(&self, column: &str, topic: &str) -> Option<&str> {
        self.by_topic.get(&field_topic(column, topic)).map(String::as_str)
    }

    pub(super) fn manifest(
        &self,
        content_type: &str,
        body: &dyn Body,
    ) -> Result<Manifest, ReadError> {
        let columns = self.by_topic.get(COLUMNS).filter(|names| *names != HEADER);
        let csv = &CsvSettings {
            header_line: self.header_line,
            headerless: columns.is_some(),
            columns: columns
                .iter()
                .flat_map(|names| names.split(','))
                .map(|name| name.trim().into())
                .collect(),
            ..CsvSettings::default()
        };
        let layout = Layout {
            records: None,
            key_names: &[],
            csv,
            sheet: self.by_topic.get(SHEET).map(String::as_str),
            bad_lines: BadLines::Refuse,
            takes_null: false,
            reads_typed_json: false,
        };
        let description =
            Description { content_type: Some(content_type), ..Description::default() };
        let mut manifest = Manifest::new(layout, description)?;
        manifest.recognise_body(body)?;
        Ok(manifest)
    }
}
