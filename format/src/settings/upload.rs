//! The columns and the parameters that a dataset reads, for the upload page and the blank workbook.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;
use utoipa::ToSchema;

use super::Dataset;
use crate::{
    read::folded,
    schema::{Field, ItemSchema, Kind, Source},
    value::number::DecimalSeparator,
};

/// A column that a dataset reads.
#[derive(Debug, Serialize, ToSchema)]
pub struct Column {
    #[schema(example = "Price")]
    pub name: String,
    /// Every row must have a value in it.
    pub required: bool,
    /// What the column holds, in words.
    #[schema(example = "A number, at least 0")]
    pub description: String,
    /// A spreadsheet must not turn what is typed in it into a number or a date.
    #[serde(skip)]
    pub is_text: bool,
}

impl Dataset {
    /// Returns the columns that the fields read, each under the first name in its `from`. The columns of
    /// the keys come first, unless the settings list the columns of a table that has no header.
    pub fn columns(&self, separator: Option<DecimalSeparator>) -> Vec<Column> {
        let unnamed = &self.layout().csv.columns;
        if !unnamed.is_empty() {
            let other = Field::new("", Kind::String, Source::Index);
            let field = |name| self.schema.fields_of_column(name).next().unwrap_or(&other);
            return unnamed.iter().map(|name| self.column(name, field(name), separator)).collect();
        }
        let mut found = Vec::new();
        for kind in &self.schema.kinds {
            for (index, field) in kind.fields.iter().enumerate() {
                let Some(path) = field.paths().iter().find(|path| path.steps.is_empty()) else {
                    continue;
                };
                if !matches!(field.kind, Kind::Object { .. }) {
                    let is_in_key = kind.key_dependencies.has(index);
                    found.push((
                        (!is_in_key, field.position),
                        self.column(&path.top, field, separator),
                    ));
                }
            }
        }
        found.sort_by_key(|(order, _)| *order);
        let mut seen = HashSet::new();
        let columns = found.into_iter().map(|(_, column)| column);
        columns.filter(|column| seen.insert(folded(&column.name))).collect()
    }

    /// Returns the names of the `param.NAME` values that the fields read, each with whether it is needed.
    pub fn parameters(&self) -> BTreeMap<&str, bool> {
        let mut parameters = BTreeMap::new();
        for kind in self.schema.all_kinds() {
            for (index, field) in kind.fields.iter().enumerate() {
                if let Source::Param(name) = &field.source {
                    *parameters.entry(name.as_str()).or_default() |= is_needed(kind, index);
                }
            }
        }
        parameters
    }

    fn column(&self, name: &str, field: &Field, separator: Option<DecimalSeparator>) -> Column {
        let needs_it = |kind: &ItemSchema| {
            kind.names.column_readers(name).iter().any(|reader| is_needed(kind, reader.field))
        };
        let is_typed =
            matches!(field.kind, Kind::Number | Kind::Integer | Kind::Timestamp(_) | Kind::Date(_));
        let is_list = field.steps.as_ref().is_some_and(|steps| steps.split.is_some());
        Column {
            name: name.into(),
            required: self.schema.kinds.iter().all(needs_it),
            description: description(field, separator),
            is_text: !is_typed || is_list,
        }
    }
}

fn is_needed(kind: &ItemSchema, index: usize) -> bool {
    let field = &kind.fields[index];
    field.default.is_none() && (field.required || kind.delete_dependencies.has(index))
}

fn description(field: &Field, separator: Option<DecimalSeparator>) -> String {
    let mut parts = vec![match &field.kind {
        Kind::Number => {
            format!("A number such as 12{}5", separator.map_or('.', DecimalSeparator::mark))
        }
        Kind::Integer => "A whole number".into(),
        Kind::Boolean => "True or false".into(),
        Kind::Timestamp(rules) if rules.parse.is_empty() => {
            "A time such as 2026-03-31T14:00:00Z".into()
        }
        Kind::Timestamp(rules) => format!("A time such as {}", rules.example()),
        Kind::Date(rules) => format!("A date such as {}", rules.example()),
        Kind::Binary => "Base64".into(),
        _ => "Text".into(),
    }];
    if let Some(steps) = &field.steps {
        parts.extend(steps.in_words());
    }
    parts.join(", ")
}
