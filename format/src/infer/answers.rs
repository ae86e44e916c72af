//! What the user has said about a sample, in addition to the sample itself.

use std::{collections::BTreeMap, num::NonZeroU32};

use crate::{
    model::errors::RefusedBody,
    read::{BadLines, CsvSettings, Description, Layout, Manifest},
};

pub const RECORDS: &str = "records";
pub const SHEET: &str = "sheet";
pub const COLUMNS: &str = "columns";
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
    pub(super) fn manifest(
        &self,
        content_type: &str,
        body: &[u8],
    ) -> Result<Manifest, RefusedBody> {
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
        };
        let description =
            Description { content_type: Some(content_type), ..Description::default() };
        let mut manifest = Manifest::new(layout, description)?;
        manifest.recognise(body);
        Ok(manifest)
    }
}
