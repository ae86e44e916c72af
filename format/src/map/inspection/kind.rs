//! What a body's records have shown about one kind of item.

use serde::{Deserialize, Serialize};

use super::{columns::OptionalColumns, conventions::Conventions};
use crate::{
    map::{mapper::ItemMapper, row::RowInput, value_checks::has_real_fraction},
    schema::{ItemSchema, KeyType},
};

#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KindInspection {
    /// This is set once the table has had a row of this kind that is neither a delete nor skipped.
    pub header: Option<OptionalColumns>,
    pub conventions: Conventions,
    pub fields_with_fractions: Vec<usize>,
}

impl KindInspection {
    pub fn of(schema: &ItemSchema) -> Self {
        Self { conventions: Conventions::of(schema), ..Self::default() }
    }

    pub(super) fn add(
        &mut self,
        mapper: ItemMapper<'_>,
        input: &mut RowInput<'_>,
        line: Option<u32>,
    ) {
        let schema = mapper.schema;
        self.conventions.add(mapper, input, line);
        for (index, field) in schema.fields.iter().enumerate() {
            let is_open = field.in_key == Some(KeyType::String)
                && !field.paths().is_empty()
                && !self.fields_with_fractions.contains(&index);
            if is_open && input.text(schema, index).is_some_and(|text| has_real_fraction(&text)) {
                self.fields_with_fractions.push(index);
            }
        }
    }

    /// Adds what the body's next part has shown.
    pub fn extend(&mut self, later: Self) {
        self.header = self.header.take().or(later.header);
        self.conventions.extend(later.conventions);
        self.fields_with_fractions.extend(later.fields_with_fractions);
        self.fields_with_fractions.sort_unstable();
        self.fields_with_fractions.dedup();
    }
}
