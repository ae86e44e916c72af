//! Matches the columns of a table's header to the fields that read them.

use std::{borrow::Cow, collections::BTreeMap};

use crate::{
    model::{codes::RowCode, errors::RowError, quoting::quoted},
    read::CellKind,
    schema::{InputRole, ItemSchema},
};

/// A cell of a row, with the name of its column.
pub struct Cell<'a> {
    pub name: Cow<'a, str>,
    pub text: Cow<'a, str>,
    pub kind: CellKind,
}

/// Which columns each field reads. Names are compared once for the header, and not for each row.
#[derive(Debug, Clone)]
pub struct ColumnBindings {
    /// For each field, this maps a position in its `from` to the index of the matching column. It
    /// is an error if two columns match one name.
    pub of_fields: Vec<Result<BTreeMap<usize, usize>, RowError>>,
    /// There is one role for each column.
    pub roles: Vec<InputRole>,
}

impl ColumnBindings {
    pub fn of(schema: &ItemSchema, cells: &[Cell<'_>]) -> Self {
        let mut of_fields = vec![Ok(BTreeMap::new()); schema.fields.len()];
        let mut roles = Vec::new();
        for (column, Cell { name, .. }) in cells.iter().enumerate() {
            let readers = schema.names.column_readers(name);
            roles.push(schema.names.role(name, readers));
            for reader in readers.iter().filter(|reader| reader.is_whole) {
                if let Ok(columns) = &mut of_fields[reader.field]
                    && let Some(other) = columns.insert(reader.position, column)
                {
                    of_fields[reader.field] = Err(both_match(&cells[other], &cells[column]));
                }
            }
        }
        Self { of_fields, roles }
    }

    /// Returns whether at least one column matches the field at `index`.
    pub fn has_field(&self, index: usize) -> bool {
        !self.of_fields[index].as_ref().is_ok_and(BTreeMap::is_empty)
    }
}

fn both_match(first: &Cell<'_>, second: &Cell<'_>) -> RowError {
    RowCode::DuplicateName.because(format!(
        "the columns {} and {} both match this field; rename one",
        quoted(&first.name),
        quoted(&second.name)
    ))
}
