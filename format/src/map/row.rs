//! A view of a record in which each field can look up its input.

use std::{borrow::Cow, sync::OnceLock};

use serde_json::value::RawValue;

use super::{
    advice,
    columns::{Cell, ColumnBindings},
    convert::Input,
};
use crate::{
    model::{codes::RowCode, errors::RowError},
    read::{CellKind, Content, DELETED_MEMBER, Format, Record, RecordStyle, folded},
    schema::{ItemSchema, Path},
    value::json::{Members, Node, Paths, member, non_finite},
};

/// A record's members or cells.
pub enum RowInput<'a> {
    /// The record is a JSON object. [`Paths`] caches the nested values that have been parsed.
    Members(Members<'a>, Paths<'a>),
    Cells(Vec<Cell<'a>>, Cow<'a, ColumnBindings>),
}

impl<'a> RowInput<'a> {
    /// `columns` holds what the kind's fields have found in the request's header.
    pub fn of(
        schema: &ItemSchema,
        columns: &'a OnceLock<ColumnBindings>,
        format: Format,
        record: &'a Record,
    ) -> Result<Self, RowError> {
        match &record.content {
            Content::Json(json) => Self::of_json(schema, format, json),
            Content::Ragged(cells) => Err(advice::wrong_cell_count(cells.texts().count(), format)),
            Content::Cells(cells) => {
                let cell = |(column, (name, text)): (_, (&'a str, &'a str))| Cell {
                    name: name.into(),
                    text: text.into(),
                    kind: cells.kind(column),
                };
                let cells: Vec<_> = cells.named().enumerate().map(cell).collect();
                let columns = columns.get_or_init(|| ColumnBindings::of(schema, &cells));
                Ok(Self::Cells(cells, Cow::Borrowed(columns)))
            }
        }
    }

    pub fn empty() -> Self {
        Self::Members(Members::default(), Paths::default())
    }

    /// Returns the view of a child's element. A single value is read as the member `value`.
    pub fn of_element(element: &'a RawValue) -> Result<Self, RowError> {
        let members = match Node::of(element)? {
            Node::Map(members) => members,
            Node::Null | Node::List(_) => {
                let message = "the element is neither an object nor a single value; send an object";
                return Err(RowCode::NotAnObject.because(message));
            }
            _ => vec![("value".into(), element)],
        };
        Ok(Self::Members(members, Paths::default()))
    }

    fn of_json(
        schema: &ItemSchema,
        format: Format,
        record: &'a RawValue,
    ) -> Result<Self, RowError> {
        let node = if non_finite(record).is_some() { Node::Null } else { Node::of(record)? };
        match (node, format.record_style()) {
            (Node::Map(members), RecordStyle::Json) => Ok(Self::Members(members, Paths::default())),
            (Node::Map(members), RecordStyle::Cells) => {
                let cell = |(name, json): (_, &'a RawValue)| {
                    let text = match Node::of(json)? {
                        Node::String(text) => text,
                        _ => json.get().into(),
                    };
                    Ok(Cell { name, text, kind: CellKind::Text })
                };
                let cells = members.into_iter().map(cell).collect::<Result<Vec<_>, RowError>>()?;
                let columns = ColumnBindings::of(schema, &cells);
                Ok(Self::Cells(cells, Cow::Owned(columns)))
            }
            (Node::List(cells), RecordStyle::Cells) => {
                Err(advice::wrong_cell_count(cells.len(), format))
            }
            (other, _) => Err(advice::not_an_object(&other)),
        }
    }

    /// Returns the record's input for the field at `index`, from the first path that has a value.
    pub fn input(
        &mut self,
        schema: &ItemSchema,
        index: usize,
    ) -> Result<Option<Input<'_>>, RowError> {
        match self {
            Self::Members(..) => {
                self.check_one_place(schema, index)?;
                self.first_at(schema.fields[index].paths())
            }
            Self::Cells(cells, columns) => {
                let columns = columns.of_fields[index].as_ref().map_err(Clone::clone)?;
                let own = columns.values().map(|column| &cells[*column]);
                let first_filled = own
                    .reduce(|first, next| if first.text.trim().is_empty() { next } else { first });
                Ok(first_filled.map(|cell| Input::of_cell(&cell.text, cell.kind)))
            }
        }
    }

    /// Fails if a field without a source finds one value at the top of the row, and another inside `record`.
    /// A name that only a condition or `version` uses is no problem, because the inner value is still stored.
    fn check_one_place(&mut self, schema: &ItemSchema, index: usize) -> Result<(), RowError> {
        let field = &schema.fields[index];
        let (Self::Members(members, opened), [outer, inner], true) =
            (self, field.paths(), field.has_implied_source)
        else {
            return Ok(());
        };
        let mut at = |path: &Path| {
            Some(opened.follow(member(members, &path.top)?, &path.steps).ok()??.get())
        };
        let first = at(outer).filter(|json| *json != "null");
        let differ = first.is_some_and(|first| at(inner).is_some_and(|second| second != first));
        let builds_a_value = || {
            field.in_key.is_some()
                || schema.fields.iter().any(|other| other.source.inputs().contains(&index))
        };
        if !differ || (field.is_undeclared() && !builds_a_value()) {
            return Ok(());
        }
        let message = format!(
            "the row has different values at {} and {}; send only one",
            outer.pointer(),
            inner.pointer()
        );
        Err(RowCode::AmbiguousValue
            .because(message)
            .hint("give the field one of these as its `from`"))
    }

    /// Returns the input at the first of these paths that has a value.
    pub fn first_at(&mut self, paths: &[Path]) -> Result<Option<Input<'_>>, RowError> {
        match self {
            Self::Members(members, opened) => {
                for Path { top, steps } in paths {
                    let found = member(members, top).map(|top| opened.follow(top, steps));
                    if let Some(json) =
                        found.transpose()?.flatten().filter(|json| json.get() != "null")
                    {
                        return Ok(Some(Input::Json(json)));
                    }
                }
                Ok(None)
            }
            Self::Cells(cells, _) => {
                let names =
                    paths.iter().filter(|path| path.steps.is_empty()).map(|path| folded(&path.top));
                let mut found =
                    names.filter_map(|name| cells.iter().find(|cell| folded(&cell.name) == name));
                let filled = found.find(|cell| !cell.text.trim().is_empty());
                Ok(filled.map(|cell| Input::of_cell(&cell.text, cell.kind)))
            }
        }
    }

    /// Returns the record's input for a field, if that input is a text cell or a JSON string.
    pub fn text(&mut self, schema: &ItemSchema, index: usize) -> Option<Cow<'_, str>> {
        self.input(schema, index).ok()??.text()
    }

    /// Returns whether the record has the field's member or column, even if it is null or blank.
    pub fn has(&mut self, schema: &ItemSchema, index: usize) -> bool {
        match self {
            Self::Members(members, opened) => schema.fields[index].paths().iter().any(|path| {
                member(members, &path.top)
                    .is_some_and(|top| !matches!(opened.follow(top, &path.steps), Ok(None)))
            }),
            Self::Cells(_, columns) => columns.has_field(index),
        }
    }

    pub fn is_null(&mut self, schema: &ItemSchema, index: usize) -> bool {
        self.has(schema, index) && matches!(self.input(schema, index), Ok(None))
    }

    /// Returns whether the record is that of a deleted item in DynamoDB's incremental export.
    pub fn is_an_exported_delete(&self) -> bool {
        match self {
            Self::Members(members, _) => member(members, DELETED_MEMBER).is_some(),
            Self::Cells(cells, _) => {
                cells.iter().any(|cell| cell.name == DELETED_MEMBER && !cell.text.is_empty())
            }
        }
    }

    /// Returns whether a patch says anything about the field. A null in place of the object that would
    /// hold it says that it is gone.
    pub fn names(&mut self, schema: &ItemSchema, index: usize) -> bool {
        if self.has(schema, index) {
            return true;
        }
        let (Self::Members(members, opened), [path]) = (self, schema.fields[index].paths()) else {
            return false;
        };
        let Some(top) = member(members, &path.top) else { return false };
        (0..path.steps.len()).any(|depth| {
            matches!(opened.follow(top, &path.steps[..depth]), Ok(Some(json)) if json.get() == "null")
        })
    }

    /// Returns the header's name for a field's column.
    pub fn column_of(&self, index: usize) -> Option<&str> {
        let Self::Cells(cells, columns) = self else { return None };
        let first = columns.of_fields[index].as_ref().ok()?.values().next();
        first.map(|column| cells[*column].name.as_ref())
    }

    /// Adds the field's name to an error, and the sender's name for the field if that differs.
    pub fn about_field(&self, error: RowError, schema: &ItemSchema, index: usize) -> RowError {
        let field = &schema.fields[index];
        let column = match (self.column_of(index), field.paths()) {
            (Some(name), _) => Some(name.into()),
            (None, [Path { top, steps }]) if steps.is_empty() => Some(top.clone()),
            (None, [Path { top, steps }]) => Some(format!("/{top}/{}", steps.join("/"))),
            (None, _) => None,
        };
        RowError {
            column: column.filter(|name| *name != field.name),
            ..error.in_field(&field.name)
        }
    }

    /// Adds the sender's name for the field to an error that already names its field.
    pub fn with_column(&self, error: RowError, schema: &ItemSchema) -> RowError {
        match schema.fields.iter().rposition(|field| error.field.as_ref() == Some(&field.name)) {
            Some(index) => self.about_field(error, schema, index),
            None => error,
        }
    }
}
