//! Notices an optional column that was renamed or dropped, whose stored values would be erased.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    map::{names::resembles, row::RowInput},
    model::{
        quoting::{listed, quoted},
        warnings::{Warning, WarningCode},
    },
    schema::{Dependencies, InputRole, ItemSchema, Kind, Schema},
};

/// The names of the optional fields that a table has columns for.
pub type ColumnSet = BTreeSet<String>;

/// Which of the dataset's optional fields a table's header has columns for. A required field needs
/// no check here, because each row that lacks it is rejected.
#[derive(Clone, Serialize, Deserialize)]
pub struct OptionalColumns {
    present: ColumnSet,
    absent: Vec<AbsentColumn>,
}

/// An optional field for which the header has no column.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct AbsentColumn {
    field: String,
    column: String,
    /// This is a column that no field reads, and whose name resembles the missing column's name.
    renamed_to: Option<String>,
    is_stored: bool,
}

impl OptionalColumns {
    pub fn of(dataset: &Schema, schema: &ItemSchema, row: &RowInput<'_>) -> Self {
        let mut header = Self { present: ColumnSet::new(), absent: Vec::new() };
        let RowInput::Cells(cells, columns) = row else { return header };
        let unread =
            cells.iter().zip(&columns.roles).filter(|(_, role)| **role == InputRole::Unread);
        let mut unread = Vec::from_iter(unread.map(|(cell, _)| cell.name.as_ref()));
        unread.retain(|name| dataset.fields_of_column(name).next().is_none());
        // A column that only a condition reads, such as one that marks deletes, may come and go.
        let stored = (0..schema.fields.len()).filter(|index| schema.fields[*index].store);
        let stored = Dependencies::of(stored.chain(schema.version.iter().copied()), &schema.fields);
        let is_stored = |index| stored.has(index) || schema.key_dependencies.has(index);

        for (index, field) in schema.fields.iter().enumerate() {
            let names = field.paths().iter().filter(|path| path.steps.is_empty());
            let names = Vec::from_iter(names.map(|path| path.top.as_str()));
            let is_required = field.required && field.default.is_none();
            if names.is_empty() || is_required || matches!(field.kind, Kind::Object { .. }) {
                continue;
            }
            // A patch erases nothing by leaving a column out.
            let is_stored = is_stored(index) && !field.is_undeclared() && !schema.is_patched();
            let full_name = match &schema.name {
                Some(kind) => format!("{kind}.{}", field.name),
                None => field.name.clone(),
            };
            if !columns.has_field(index) {
                let is_like = |column: &&&str| {
                    names.iter().chain([&field.name.as_str()]).any(|name| resembles(name, column))
                };
                header.absent.push(AbsentColumn {
                    field: full_name,
                    column: names[0].into(),
                    renamed_to: unread.iter().find(is_like).map(|column| (*column).into()),
                    is_stored,
                });
            } else if is_stored {
                header.present.insert(full_name);
            }
        }
        header
    }

    /// Returns the stored optional fields that have a column, or `None` if the dataset has no
    /// optional field whose values could be erased.
    pub fn present(&self) -> Option<ColumnSet> {
        let has_optional =
            !self.present.is_empty() || self.absent.iter().any(|absent| absent.is_stored);
        has_optional.then(|| self.present.clone())
    }

    /// Returns a failed check if a column seems to have been renamed, or if the sender's `last`
    /// table had a column that this table lacks.
    pub fn failed_check(&self, last: Option<&ColumnSet>) -> Option<Warning> {
        let renamed = self
            .absent
            .iter()
            .find_map(|absent| Some((&absent.column, absent.renamed_to.as_ref()?)));
        if let Some((declared, sent)) = renamed {
            return Some(WarningCode::MissingColumn.because(format!(
                "the header lacks the column {}, whose values would be lost, and has {}, which \
                 nothing reads; restore the column's name, or have it added to the field's `from`",
                quoted(declared),
                quoted(sent)
            )));
        }

        let last = last?;
        let dropped =
            self.absent.iter().filter(|absent| absent.is_stored && last.contains(&absent.field));
        let dropped = Vec::from_iter(dropped.map(|absent| absent.column.as_str()));
        (!dropped.is_empty()).then(|| {
            WarningCode::MissingColumn.because(format!(
                "the header lacks {}, which this sender's last file had, so those values would be \
                 erased; restore the column, with empty cells if they are to go, or if it has a \
                 new name, have that added to the field's `from`",
                listed(dropped.into_iter())
            ))
        })
    }
}
