//! The errors for a record or a value whose shape differs from what the settings expect.

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::{
    model::{
        codes::RowCode,
        errors::RowError,
        quoting::{listed, quoted},
        remedy::Remedy,
    },
    read::Format,
    schema::{Field, Path, Source},
    value::json::{Members, Node, pointer_of},
};

/// Returns the error for a required field that has no value.
pub fn missing(field: &Field) -> RowError {
    let remedy = match &field.source {
        Source::Header(name) => Some(Remedy::Header { name: name.clone() }),
        Source::Param(name) => Some(Remedy::Parameter { name: name.clone() }),
        _ => None,
    };
    let in_http = remedy.as_ref().map(Remedy::in_http).unwrap_or_default();
    let advice = match &field.source {
        Source::Record(paths) | Source::Parent(paths) => {
            let places = paths.iter().map(|Path { top, steps }| match steps.as_slice() {
                [] => format!("for `{top}`"),
                steps => format!("at /{top}/{}", steps.join("/")),
            });
            format!("give the record a value {}", places.collect::<Vec<_>>().join(" or "))
        }
        Source::Header(_) => format!("send the request with {in_http} among its headers"),
        Source::Envelope(steps) => format!("give the body a value at /{}", steps.join("/")),
        Source::Param(_) => format!("send the request with {in_http}"),
        Source::FileName => {
            "put the file in the inbox or in a ZIP archive, where it has a name".into()
        }
        Source::Meta(_) | Source::Index | Source::Template(_) | Source::Members(_) => {
            "send the fields that it is built from".into()
        }
    };
    let message = format!("`{}` is required and absent; {advice}", field.name);
    RowError { remedy: remedy.map(Box::new), ..RowCode::MissingField.because(message) }
}

pub fn names<'a>(members: &'a Members<'_>) -> impl ExactSizeIterator<Item = &'a str> {
    members.iter().map(|(name, _)| name.as_ref())
}

pub fn is_nested(json: &RawValue) -> bool {
    json.get().starts_with(['[', '{'])
}

/// Returns the error for a list or an object where a single value is expected.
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
        Format::Xlsx => {
            "the row has a value in a column that has no name; name the column, or empty the cell"
                .into()
        }
        _ => format!(
            "the row's cells ({cells}) do not match the header's named columns; give each column \
             one cell, and put quotes around a cell that holds the delimiter"
        ),
    })
}

pub fn not_an_object(record: &Node<'_>) -> RowError {
    let text = match record {
        Node::String(text) => text.as_ref(),
        _ => "",
    };
    // A line of invalid JSON that `bad_lines` lets through also arrives as a string.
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
