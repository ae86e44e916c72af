//! Explains a field's error by the shape of the whole record, when the settings expect another.

use serde_json::value::RawValue;

use super::{
    advice::{is_nested, names},
    row::RowInput,
};
use crate::{
    model::{
        codes::RowCode,
        errors::RowError,
        quoting::{listed, quoted},
        remedy::Remedy,
    },
    read::Format,
    schema::{ItemSchema, Source},
    value::json::{Members, Node, member, pointer_of},
};

/// An array of records is searched for down to this depth.
const WRAPPER_LEVELS: usize = 3;

/// Adds to a field's error whatever the rest of the record shows about its cause.
pub fn add_to(
    mut error: RowError,
    row: &RowInput<'_>,
    schema: &ItemSchema,
    index: usize,
    format: Format,
) -> RowError {
    let Source::Record(paths) = &schema.fields[index].source else { return error };
    let lacks_all = |members| paths.iter().all(|path| member(members, &path.top).is_none());
    if let (RowCode::MissingField, RowInput::Cells(_, columns)) = (error.code, row) {
        let name = quoted(row.column_of(index).unwrap_or(&paths[0].top));
        error.message = if columns.has_field(index) {
            format!("the column {name} is required, and has no value here; fill it in")
        } else {
            format!("the column {name} is required; add it to the header")
        };
    }

    let rename = |found: String| {
        (format!(". It has {found}"), Some("set the field's `from` to one of those".into()))
    };
    let (more, hint) = match (error.code, row) {
        (RowCode::MissingField | RowCode::WrongType, RowInput::Members(members, _))
            if is_by_column(members) =>
        {
            (
                format!(
                    ". If {} are whole columns, as pandas writes them, send an object for each \
                     row (orient=\"records\")",
                    listed(names(members))
                ),
                None,
            )
        }
        (RowCode::MissingField, RowInput::Members(members, _)) if lacks_all(members) => {
            let pointer = records_in(members, WRAPPER_LEVELS)
                .filter(|_| !schema.is_child && schema.children.is_empty());
            let mut label = String::new();
            if pointer.is_some() && format != Format::Json {
                label = format!(", and have the body sent with {}", Remedy::Json.in_http());
                error.remedy = Some(Box::new(Remedy::Json));
            }
            match pointer {
                None if members.is_empty() => return error,
                None => rename(listed(names(members))),
                Some(pointer) => (
                    format!(
                        ". It has {}; if the records are the objects in its array, send that \
                         array alone",
                        listed(names(members))
                    ),
                    Some(format!("set the dataset's `records` to {}{label}", quoted(&pointer))),
                ),
            }
        }
        (RowCode::MissingField, RowInput::Cells(cells, columns)) if !columns.has_field(index) => {
            rename(listed(cells.iter().map(|cell| cell.name.as_ref())))
        }
        _ => return error,
    };
    error.message += &more;
    RowError { hint: hint.or(error.hint), ..error }
}

/// Returns whether every member looks like a column: a list or an object of single values.
fn is_by_column(members: &Members<'_>) -> bool {
    let is_column = |json: &RawValue| match Node::of(json) {
        Ok(Node::List(values)) => !values.into_iter().any(is_nested),
        Ok(Node::Map(values)) => !values.iter().any(|(_, json)| is_nested(json)),
        _ => false,
    };
    members.len() > 1 && members.iter().all(|(_, json)| is_nested(json) && is_column(json))
}

/// Returns a JSON Pointer to the first array of objects.
fn records_in(members: &Members<'_>, levels: usize) -> Option<String> {
    members.iter().find_map(|(name, json)| {
        let below = match json.get().strip_prefix('[') {
            Some(inside) => inside.trim_start().starts_with('{').then(String::new),
            None if levels > 1 && is_nested(json) => match Node::of(json) {
                Ok(Node::Map(inner)) => records_in(&inner, levels - 1),
                _ => None,
            },
            None => None,
        }?;
        Some(pointer_of([name.as_ref()]) + &below)
    })
}
