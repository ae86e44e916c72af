//! A record as named inputs: which field reads which, and which are left over.

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::value::RawValue;

use super::{
    RequestContext, advice,
    convert::{Input, Spelling, absent_or_error_cell, absent_or_not_finite},
    schema::{Kind, Path, Role, Schema, UnknownFields},
    tag::TAG_PREFIX,
};
use crate::{
    model::{
        codes::{RowCode, RowError, listed, quoted},
        warnings::{Warning, WarningCode},
    },
    payload::{CellKind, Content, Format, Record, RecordStyle},
    value::{
        Value, check_name,
        json::{Members, Node, Paths, member, non_finite},
    },
};

/// A name and a value, either of which may be shared by all rows of the request.
pub type Attribute<'a> = (Cow<'a, str>, Cow<'a, Value>);

/// A column's name, and what the row has under it.
pub struct Cell<'a> {
    pub name: Cow<'a, str>,
    text: Cow<'a, str>,
    kind: CellKind,
}

pub enum Row<'a> {
    Members(Members<'a>, Paths<'a>),
    Cells(Vec<Cell<'a>>, Cow<'a, Columns>),
}

/// How a header meets a schema. Names are compared here, once, and never for a row.
#[derive(Debug, Clone)]
pub struct Columns {
    /// For each field, its columns by the position of their names in its `from`.
    of_fields: Vec<Result<BTreeMap<usize, usize>, RowError>>,
    roles: Vec<Role>,
    /// It applies to every row.
    pub warning: Option<Warning>,
}

impl<'a> Row<'a> {
    pub fn of(
        schema: &Schema,
        context: &'a RequestContext,
        record: &'a Record,
    ) -> Result<Self, RowError> {
        match &record.content {
            Content::Json(json) => Self::of_json(schema, context.format, json),
            Content::Misfit(cells) => {
                Err(advice::wrong_cell_count(cells.texts().count(), context.format))
            }
            Content::Cells(cells) => {
                let cell = |(column, (name, text)): (_, (&'a str, &'a str))| Cell {
                    name: name.into(),
                    text: text.into(),
                    kind: cells.kind(column),
                };
                let cells: Vec<_> = cells.named().enumerate().map(cell).collect();
                let columns = context.memory.columns.get_or_init(|| Columns::of(schema, &cells));
                Ok(Self::Cells(cells, Cow::Borrowed(columns)))
            }
        }
    }

    pub fn empty() -> Self {
        Self::Members(Members::default(), Paths::default())
    }

    fn of_json(schema: &Schema, format: Format, record: &'a RawValue) -> Result<Self, RowError> {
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
                let columns = Columns::of(schema, &cells);
                Ok(Self::Cells(cells, Cow::Owned(columns)))
            }
            (Node::List(cells), RecordStyle::Cells) => {
                Err(advice::wrong_cell_count(cells.len(), format))
            }
            (other, _) => Err(advice::not_an_object(&other)),
        }
    }

    /// What a field whose source is the record finds there: the first of its paths with a value.
    pub fn input(&mut self, schema: &Schema, index: usize) -> Result<Option<Input<'_>>, RowError> {
        match self {
            Self::Members(members, opened) => {
                for Path { top, steps } in schema.fields[index].paths() {
                    let found = member(members, top).map(|top| opened.follow(top, steps));
                    if let Some(json) =
                        found.transpose()?.flatten().filter(|json| json.get() != "null")
                    {
                        return Ok(Some(Input::Json(json)));
                    }
                }
                Ok(None)
            }
            Self::Cells(cells, columns) => {
                let columns = columns.of_fields[index].as_ref().map_err(Clone::clone)?;
                let own = columns.values().map(|column| &cells[*column]);
                let filled = own
                    .reduce(|first, next| if first.text.trim().is_empty() { next } else { first });
                Ok(filled.map(|cell| Input::of_cell(&cell.text, cell.kind)))
            }
        }
    }

    /// What is to be stored of the inputs that no field and no key accounts for. `on_error` decides
    /// whether a wrong one ends that.
    pub fn into_undeclared(
        self,
        schema: &Schema,
        keys: &[Value],
        mut on_error: impl FnMut(RowError) -> Result<(), RowError>,
    ) -> Result<Vec<Attribute<'a>>, RowError> {
        let mut attributes = Vec::new();
        let mut add = |name: Cow<'a, str>, role, input: Input<'_>| {
            let value = undeclared(schema, keys, &name, role, input);
            let value = value.or_else(|error| on_error(error.in_field(&name)).map(|()| None))?;
            attributes.extend(value.map(|value| (name, Cow::Owned(value))));
            Ok::<_, RowError>(())
        };
        match self {
            _ if schema.unknown_fields == UnknownFields::Drop => {}
            Self::Members(members, _) => {
                for (name, json) in members {
                    let role = schema.names.role(&name, schema.names.member_readers(&name));
                    add(name, role, Input::Json(json))?;
                }
            }
            Self::Cells(cells, columns) => {
                for (Cell { name, text, kind }, role) in cells.into_iter().zip(&columns.roles) {
                    add(name, *role, Input::of_cell(&text, kind))?;
                }
            }
        }
        Ok(attributes)
    }
}

fn undeclared(
    schema: &Schema,
    keys: &[Value],
    name: &str,
    role: Role,
    input: Input<'_>,
) -> Result<Option<Value>, RowError> {
    match (role, schema.unknown_fields) {
        (Role::Field, _) | (Role::HoldsField, UnknownFields::Reject) => return Ok(None),
        (Role::Unread, UnknownFields::Reject) => {
            return Err(RowCode::UnknownField
                .because(
                    "the dataset takes no field of this name; leave it out, or check its spelling",
                )
                .hint("declare it"));
        }
        _ => check_name(name)?,
    }
    let spelling = Spelling { null_values: &schema.null_values, decimal_separator: None };
    let value = match input {
        Input::Cell(text, CellKind::Error) => return absent_or_error_cell(text, spelling),
        Input::Text(text) | Input::Cell(text, _) => Value::String(text.into()),
        Input::Json(json) => match non_finite(json) {
            Some(word) => return absent_or_not_finite(word, spelling),
            None => Value::from_json(json)?,
        },
    };
    match schema.keys.iter().zip(keys).find(|(key, _)| key.name == name) {
        Some((_, built)) if built.text() == value.text() => Ok(None),
        None if !name.starts_with(TAG_PREFIX) => Ok(Some(value)),
        _ => Err(RowCode::ReservedField
            .because("Forebay sets this attribute itself; leave it out")
            .hint("store it under another name, with `from`")),
    }
}

impl Columns {
    fn of(schema: &Schema, cells: &[Cell<'_>]) -> Self {
        let (mut of_fields, mut roles) =
            (vec![Ok(BTreeMap::new()); schema.fields.len()], Vec::new());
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
        let mut columns = Self { of_fields, roles, warning: None };
        columns.warning = columns.missing_column(schema, cells);
        columns
    }

    pub fn has_field(&self, index: usize) -> bool {
        !self.of_fields[index].as_ref().is_ok_and(BTreeMap::is_empty)
    }

    /// A field without a column, beside a column without a field, is probably one renamed column.
    fn missing_column(&self, schema: &Schema, cells: &[Cell<'_>]) -> Option<Warning> {
        let lacking = (schema.fields.iter().enumerate())
            .filter(|(index, field)| {
                !matches!(field.kind, Kind::Undeclared) && !self.has_field(*index)
            })
            .filter_map(|(_, field)| Some(field.paths().first()?.top.as_str()));
        let unread = cells.iter().zip(&self.roles).filter(|(_, role)| **role == Role::Unread);
        let (lacking, unread): (Vec<_>, Vec<_>) =
            (lacking.collect(), unread.map(|(cell, _)| cell.name.as_ref()).collect());
        (!lacking.is_empty() && !unread.is_empty()).then(|| {
            WarningCode::MissingColumn.because(format!(
                "the header lacks {}, which every row then leaves out, and no field reads {}; if a \
                 column was renamed, restore its name or set the field's `from`",
                listed(lacking.into_iter()),
                listed(unread.into_iter())
            ))
        })
    }
}

fn both_match(first: &Cell<'_>, second: &Cell<'_>) -> RowError {
    RowCode::DuplicateName.because(format!(
        "the columns {} and {} both match this field; rename one",
        quoted(&first.name),
        quoted(&second.name)
    ))
}
