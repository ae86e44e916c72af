//! Messages for a record that has another shape than the settings expect.

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::row::Row;
use crate::{
    model::{
        codes::{RowCode, RowError, listed, quoted},
        remedy::Remedy,
    },
    read::Format,
    schema::{Field, Path, Schema, Source},
    value::json::{Members, Node, member, pointer_of},
};

/// How deep an array of records is looked for.
const WRAPPER_LEVELS: usize = 3;

pub fn missing(field: &Field) -> RowError {
    let remedy = match &field.source {
        Source::Header(name) => Some(Remedy::Header { name: name.clone() }),
        Source::Param(name) => Some(Remedy::Parameter { name: name.clone() }),
        _ => None,
    };
    let in_http = remedy.as_ref().map(Remedy::in_http).unwrap_or_default();
    let advice = match &field.source {
        Source::Record(paths) => {
            let places = paths.iter().map(|Path { top, steps }| match steps.as_slice() {
                [] => format!("for `{top}`"),
                steps => format!("at /{top}/{}", steps.join("/")),
            });
            format!("give the record a value {}", places.collect::<Vec<_>>().join(" or "))
        }
        Source::Header(_) => format!("send the request with {in_http} among its headers"),
        Source::Envelope(steps) => format!("give the body a value at /{}", steps.join("/")),
        Source::Param(_) => format!("send the request with {in_http}"),
        Source::Meta(_) | Source::Template(_) => "send the fields that it is built from".into(),
    };
    let message = format!("`{}` is required and absent; {advice}", field.name);
    RowError { remedy: remedy.map(Box::new), ..RowCode::MissingField.because(message) }
}

/// Adds to a field's error what the rest of the record shows of its cause.
pub fn about_shape(
    mut error: RowError,
    row: &Row<'_>,
    schema: &Schema,
    index: usize,
    format: Format,
) -> RowError {
    let Source::Record(paths) = &schema.fields[index].source else { return error };
    let lacks_all = |members| paths.iter().all(|path| member(members, &path.top).is_none());
    if let (RowCode::MissingField, Row::Cells(_, columns)) = (error.code, row) {
        let name = quoted(row.column_of(index).unwrap_or(&paths[0].top));
        error.message = match columns.has_field(index) {
            true => format!("the column {name} is required, and has no value here; fill it in"),
            false => format!("the column {name} is required; add it to the header"),
        };
    }
    let rename = |found: String| {
        (format!(". It has {found}"), Some("set the field's `from` to one of those".into()))
    };
    let (more, hint) = match (error.code, row) {
        (RowCode::MissingField | RowCode::WrongType, Row::Members(members, _))
            if is_by_column(members) =>
        {
            (
                format!(
                    ". If {} are whole columns, as pandas writes them, send an object for each row \
                 (orient=\"records\")",
                    listed(names(members))
                ),
                None,
            )
        }
        (RowCode::MissingField, Row::Members(members, _)) if lacks_all(members) => {
            let pointer = records_in(members, WRAPPER_LEVELS);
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
                        ". It has {}; if the records are the objects in its array, send that array alone",
                        listed(names(members))
                    ),
                    Some(format!("set the dataset's `records` to {}{label}", quoted(&pointer))),
                ),
            }
        }
        (RowCode::MissingField, Row::Cells(cells, columns)) if !columns.has_field(index) => {
            rename(listed(cells.iter().map(|cell| cell.name.as_ref())))
        }
        _ => return error,
    };
    error.message += &more;
    RowError { hint: hint.or(error.hint), ..error }
}

fn names<'a>(members: &'a Members<'_>) -> impl ExactSizeIterator<Item = &'a str> {
    members.iter().map(|(name, _)| name.as_ref())
}

/// Whether every member is a list or an object of single values, as a column is.
fn is_by_column(members: &Members<'_>) -> bool {
    let is_column = |json: &RawValue| match Node::of(json) {
        Ok(Node::List(values)) => !values.into_iter().any(is_nested),
        Ok(Node::Map(values)) => !values.iter().any(|(_, json)| is_nested(json)),
        _ => false,
    };
    members.len() > 1 && members.iter().all(|(_, json)| is_nested(json) && is_column(json))
}

fn is_nested(json: &RawValue) -> bool {
    json.get().starts_with(['[', '{'])
}

/// A pointer to the first array of objects.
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

/// For a list or an object where one value belongs.
pub fn not_single(field: &Field, json: &RawValue) -> RowError {
    let keep = field.in_key.is_none().then_some("declare the field `json`");
    let (setting, top, steps) = match &field.source {
        Source::Record(paths) => ("from", Some(&paths[0].top), paths[0].steps.as_slice()),
        Source::Envelope(steps) => ("envelope", None, steps.as_slice()),
        _ => ("from", None, [].as_slice()),
    };
    match Node::of(json) {
        Ok(Node::Map(members)) if !members.is_empty() => {
            let inner = members.iter().find(|(_, json)| !is_nested(json)).unwrap_or(&members[0]);
            let path = top.into_iter().chain(steps).map(String::as_str).chain([inner.0.as_ref()]);
            let message = format!(
                "this is an object, with {} inside; send a single value",
                listed(names(&members))
            );
            RowCode::WrongType.because(message).hint(format!(
                "read a member by setting the field's `{setting}`, as in {}{}",
                quoted(&pointer_of(path)),
                keep.map(|keep| format!(", or {keep}")).unwrap_or_default()
            ))
        }
        _ => RowError {
            hint: keep.map(Into::into),
            ..RowCode::WrongType.because("this is a list or an object; send a single value")
        },
    }
}

pub fn wrong_cell_count(cells: usize, format: Format) -> RowError {
    RowCode::WrongCellCount.because(match format {
        Format::Xlsx => "the row has a value in a column that has no name; name the column, or empty the cell".into(),
        _ => format!(
            "the row's cells ({cells}) do not match the header's named columns; give each column one \
             cell, and put quotes around a cell that holds the delimiter"
        ),
    })
}

pub fn not_an_object(record: &Node<'_>) -> RowError {
    let text = match record {
        Node::String(text) => text.as_ref(),
        _ => "",
    };
    // A line that `bad_lines` lets through is a string, too.
    RowCode::NotAnObject.because(match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) if text.starts_with(['{', '[']) => {
            "the record is a string that holds JSON, so it was encoded twice; encode it once".into()
        }
        Err(error) if text.starts_with('{') => {
            let problem = error.to_string().replace("at line 1 column", "at column");
            format!("the record is not valid JSON ({problem}); correct it")
        }
        _ => "the record is not a JSON object; send it as {\"name\": value}".to_owned(),
    })
}
