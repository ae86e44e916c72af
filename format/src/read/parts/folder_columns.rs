//! Restores the columns that Spark, Athena and DuckDB move into a part's path, as in `year=2026/`.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde_json::value::RawValue;

use crate::{
    read::{Content, Record},
    value::json::{members_in_order, to_json},
};

/// Exporters write this as the folder's value for a null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

pub struct FolderColumns {
    /// The columns add about this many bytes to each row.
    pub bytes: u64,
    columns: Vec<(String, Option<String>)>,
    /// These are a table's names with the added ones. They are known from its first record on.
    names: Option<Arc<[String]>>,
}

impl FolderColumns {
    pub fn of(path: &str) -> Self {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut columns = Vec::<(String, _)>::new();
        // A folder further in wins over one of the same name further out.
        for (name, value) in path.rsplit('/').skip(1).filter_map(|folder| folder.split_once('=')) {
            let name = decoded(name);
            if !name.is_empty() && columns.iter().all(|(other, _)| *other != name) {
                columns.insert(0, (name, (value != NULL).then(|| decoded(value))));
            }
        }
        let bytes =
            columns.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, String::len));
        Self { bytes: bytes.sum::<usize>() as u64, columns, names: None }
    }

    /// Adds the columns to a record, apart from those that it has itself.
    pub fn add_to(&mut self, record: &mut Record) {
        let columns = &mut self.columns;
        match &mut record.content {
            _ if columns.is_empty() => {}
            Content::Cells(cells) => {
                let names = self.names.get_or_insert_with(|| {
                    columns.retain(|(name, _)| !cells.names.contains(name));
                    cells
                        .names
                        .iter()
                        .chain(columns.iter().map(|(name, _)| name))
                        .cloned()
                        .collect()
                });
                let texts = columns.iter().map(|(_, value)| value.as_deref().unwrap_or_default());
                cells.extend(names.clone(), texts);
            }
            Content::Json(json) if json.get().starts_with('{') => {
                let own = members_in_order(json).unwrap_or_default();
                let mut text = String::from("{");
                for (name, value) in columns {
                    if own.iter().all(|(other, _)| other != name) {
                        text.extend([&to_json(name), ":", &to_json(value), ","]);
                    }
                }
                // A record that has no member of its own is left as it is, because that is no JSON.
                if let Ok(joined) = RawValue::from_string(text + &json.get()[1..]) {
                    *json = joined;
                }
            }
            Content::Json(_) | Content::Ragged(_) => {}
        }
    }
}
