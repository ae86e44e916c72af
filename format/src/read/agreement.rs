//! What a body's parts have shown so far, and the check that each has the first one's format and columns.

use serde::{Deserialize, Serialize};

use super::{BodySummary, Content, Format, Record, refusals::invalid_parts};
use crate::{
    model::{
        errors::Refusal,
        quoting::{listed, quoted_path},
    },
    value::json::members_in_order,
};

/// What the parts that have been read to their ends have shown.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FinishedParts {
    pub count: usize,
    pub inflated_bytes: u64,
    pub agreement: Agreement,
    pub summary: BodySummary,
}

/// The first part that had a record, which the other parts are compared with.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Agreement {
    format: Option<(String, Format)>,
    columns: Option<(String, Vec<String>)>,
}

impl Agreement {
    pub fn format(&self) -> Option<Format> {
        self.format.as_ref().map(|(_, format)| *format)
    }

    /// Compares a part with the first, by one of its records. Returns false if the record does not
    /// fit its header, so that the next one must be compared too.
    pub fn check(&mut self, part: &str, format: Format, record: &Record) -> Result<bool, Refusal> {
        let (first, expected) = self.format.get_or_insert_with(|| (part.into(), format));
        if expected.name() != format.name() {
            return Err(invalid_parts(format!(
                "the data is {}, and {} is {}; send each format by itself, and leave out files \
                 that are no data",
                format.name(),
                quoted_path(first),
                expected.name()
            )));
        }

        let columns = match &record.content {
            Content::Cells(cells) => cells.names.to_vec(),
            Content::Ragged(_) => return Ok(false),
            // Every row of a Parquet file has every column, and their order does not matter.
            Content::Json(json) if format == Format::Parquet => {
                let members = members_in_order(json).unwrap_or_default().into_iter();
                let mut names = Vec::from_iter(members.map(|(name, _)| name.into_owned()));
                names.sort_unstable();
                names
            }
            Content::Json(_) => return Ok(true),
        };
        let (first, expected) = self.columns.get_or_insert_with(|| (part.into(), columns.clone()));
        if *expected == columns {
            return Ok(true);
        }
        let differences = [
            only_in(expected, &columns).map(|names| format!("lacks {names}")),
            only_in(&columns, expected).map(|names| format!("adds {names}")),
        ];
        let differences = Vec::from_iter(differences.into_iter().flatten()).join(" and ");
        let how = if differences.is_empty() { "has them in another order" } else { &differences };
        Err(invalid_parts(format!(
            "the columns are not those of {}: it {how}; export every part with the same columns, \
             and if the parts have no header, set the dataset's `csv.columns`",
            quoted_path(first)
        )))
    }
}

fn only_in(ours: &[String], theirs: &[String]) -> Option<String> {
    let theirs = foldhash::HashSet::from_iter(theirs);
    let only = ours.iter().filter(|name| !theirs.contains(name)).map(String::as_str);
    let only = Vec::from_iter(only);
    (!only.is_empty()).then(|| listed(only.into_iter()))
}
