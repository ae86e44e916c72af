//! A record as named inputs: which field reads which, and which are left over.

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::value::RawValue;

use super::{
    RequestContext, advice,
    convert::{Input, Terms, absent_or_error_cell, absent_or_not_finite},
    names::are_spellings,
    slot::Slot,
    suspicions,
    tag::TAG_PREFIX,
};
use crate::{
    model::codes::{RowCode, RowError, quoted},
    read::{CellKind, Content, Format, Record, RecordStyle},
    schema::{Path, Role, Schema, UnknownFields},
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
    pub roles: Vec<Role>,
}

impl<'a> Row<'a> {
    pub fn of(
        schema: &Schema,
        context: &'a RequestContext,
        record: &'a Record,
    ) -> Result<Self, RowError> {
        match &record.content {
            Content::Json(json) => Self::of_json(schema, context.format, json),
            Content::Ragged(cells) => {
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

    /// The same, if that is a text cell or a JSON string.
    pub fn text(&mut self, schema: &Schema, index: usize) -> Option<Cow<'_, str>> {
        match self.input(schema, index).ok()?? {
            Input::Text(text) => Some(text.into()),
            Input::Json(json) if json.get().starts_with('"') => match Node::of(json) {
                Ok(Node::String(text)) => Some(text),
                _ => None,
            },
            Input::Json(_) | Input::Cell(..) => None,
        }
    }

    /// Whether the record has the field's member or column, even if that is null or blank.
    pub fn has(&mut self, schema: &Schema, index: usize) -> bool {
        match self {
            Self::Members(members, opened) => schema.fields[index].paths().iter().any(|path| {
                member(members, &path.top)
                    .is_some_and(|top| !matches!(opened.follow(top, &path.steps), Ok(None)))
            }),
            Self::Cells(_, columns) => columns.has_field(index),
        }
    }

    /// The header's name for a field's column.
    pub fn column_of(&self, index: usize) -> Option<&str> {
        let Self::Cells(cells, columns) = self else { return None };
        let first = columns.of_fields[index].as_ref().ok()?.values().next();
        first.map(|column| cells[*column].name.as_ref())
    }

    /// Gives an error its field, and the sender's own name for that.
    pub fn about_field(&self, error: RowError, schema: &Schema, index: usize) -> RowError {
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

    /// The same, for an error that has its field already.
    pub fn with_column(&self, error: RowError, schema: &Schema) -> RowError {
        match schema.fields.iter().position(|field| error.field.as_ref() == Some(&field.name)) {
            Some(index) => self.about_field(error, schema, index),
            None => error,
        }
    }

    /// Finds the fields that a JSON record lacks, while it has a member that is spelled nearly so.
    pub fn respelled_members(&mut self, schema: &Schema, slots: &[Slot<'_>]) -> Vec<RowError> {
        let mut errors = Vec::new();
        for (index, field) in schema.fields.iter().enumerate() {
            if field.default.is_none() && (field.required || slots[index].typed().is_some()) {
                continue;
            }
            let Self::Members(members, opened) = self else { break };
            let mut found = None;
            for path in field.paths() {
                match follow_spellings(members, opened, path, schema) {
                    Followed::There => {
                        found = None;
                        break;
                    }
                    Followed::Respelled(names) => found = Some(names),
                    Followed::Missing => {}
                }
            }
            if let Some((declared, sent)) = found {
                let message = format!(
                    "the record has {} and lacks {}, whose value would be erased; spell it as that",
                    quoted(&sent),
                    quoted(declared)
                );
                let error =
                    RowCode::MissingColumn.because(message).hint("add it to the field's `from`");
                errors.push(self.about_field(error, schema, index));
            }
        }
        errors
    }

    /// What is to be stored of the inputs that no field and no key accounts for. `on_error` decides
    /// whether a wrong or doubtful one ends that.
    pub fn into_undeclared(
        self,
        schema: &Schema,
        keys: &[Value],
        mut on_error: impl FnMut(RowError) -> Result<(), RowError>,
    ) -> Result<Vec<Attribute<'a>>, RowError> {
        let mut attributes = Vec::new();
        let mut add = |name: Cow<'a, str>, role, input: Input<'_>| {
            if let (Role::Unread, Input::Cell(text, CellKind::Number)) = (role, input)
                && let Some(doubt) = suspicions::of_number_cell(text, false)
            {
                on_error(doubt.in_field(&name))?;
            }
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

/// Where following a field's path through a record ends.
enum Followed<'p> {
    There,
    /// This has the declared name of the step that is missing, and the record's name for it.
    Respelled((&'p str, String)),
    Missing,
}

fn follow_spellings<'a, 'p>(
    members: &Members<'a>,
    opened: &mut Paths<'a>,
    path: &'p Path,
    schema: &Schema,
) -> Followed<'p> {
    let like = |declared: &'p str, members: &Members<'_>, depth: usize| {
        // A member that another field reads is no misspelling.
        let is_read = |name: &str| {
            let mut paths = schema.fields.iter().flat_map(|field| field.paths());
            paths.any(|other| match depth {
                0 => other.top == name,
                _ => other.steps.get(depth - 1).is_some_and(|step| step == name),
            })
        };
        let names = members.iter().filter(|(_, json)| json.get() != "null").map(|(name, _)| name);
        let sent = names.filter(|name| are_spellings(declared, name)).find(|name| !is_read(name));
        sent.map_or(Followed::Missing, |sent| Followed::Respelled((declared, sent.to_string())))
    };
    let Some(top) = member(members, &path.top) else { return like(&path.top, members, 0) };
    for (at, step) in path.steps.iter().enumerate() {
        if opened.follow(top, &path.steps[..=at]).is_ok_and(|found| found.is_none()) {
            let siblings = opened.members_at(top, &path.steps[..at]);
            return siblings.map_or(Followed::Missing, |siblings| like(step, siblings, at + 1));
        }
    }
    Followed::There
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
    let terms = Terms { null_values: &schema.null_values, ..Terms::default() };
    let value = match input {
        Input::Cell(text, CellKind::Error) => return absent_or_error_cell(text, terms),
        Input::Text(text) | Input::Cell(text, _) => Value::String(text.into()),
        Input::Json(json) => match non_finite(json) {
            Some(word) => return absent_or_not_finite(word, terms),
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
        Self { of_fields, roles }
    }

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
