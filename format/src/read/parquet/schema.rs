//! Turns a file's schema into the tree of objects, lists and values that a row's JSON has.

use std::ops::Range;

use parquet::{
    basic::{ConvertedType, LogicalType, Repetition},
    schema::types::Type,
};

use super::{
    refusals::{damaged, invalid},
    spelling::Spelling,
};
use crate::{
    model::{errors::Refusal, limits::NESTING_LEVELS},
    value::json::to_json,
};

pub struct Field {
    /// The field is null in an entry whose definition level is lower than this.
    pub definition: i16,
    /// These are the positions of the columns that hold the field.
    pub columns: Range<usize>,
    pub shape: Shape,
}

pub enum Shape {
    Value(Spelling),
    /// Each member comes with its name as JSON.
    Object(Vec<(String, Field)>),
    /// The number is the repetition level of each further element.
    List(i16, Box<Field>),
    Map(i16, Box<[Field; 2]>),
    /// The field is read as usual, and then replaced by a placeholder that names its type.
    Unstorable(&'static str, Box<Field>),
}

/// The levels at one place of the schema.
#[derive(Clone, Copy, Default)]
struct Place {
    definition: i16,
    repetition: i16,
    depth: usize,
}

impl Place {
    fn repeated(self) -> Self {
        Self { definition: self.definition + 1, repetition: self.repetition + 1, ..self }
    }
}

/// Numbers the columns in the order in which the file has them.
struct Builder {
    columns: usize,
}

impl Field {
    pub fn of_file(root: &Type) -> Result<Self, Refusal> {
        if root.is_primitive() {
            return Err(damaged("its schema has no columns"));
        }
        let mut builder = Builder { columns: 0 };
        let shape = builder.object(root, Place::default())?;
        Ok(Self { definition: 0, columns: 0..builder.columns, shape })
    }
}

fn repetition_of(field: &Type) -> Repetition {
    let info = field.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}

impl Builder {
    fn field(&mut self, field: &Type, place: Place) -> Result<Field, Refusal> {
        match repetition_of(field) {
            Repetition::REQUIRED => self.value(field, place),
            Repetition::OPTIONAL => {
                self.value(field, Place { definition: place.definition + 1, ..place })
            }
            Repetition::REPEATED => {
                let element = self.value(field, place.repeated())?;
                let columns = element.columns.clone();
                let shape = Shape::List(place.repetition + 1, element.into());
                Ok(Field { definition: place.definition, columns, shape })
            }
        }
    }

    /// Builds a field whose own repetition is already counted in `place`.
    fn value(&mut self, field: &Type, place: Place) -> Result<Field, Refusal> {
        // A repeated group is two levels of JSON.
        if place.depth * 2 >= NESTING_LEVELS - 2 {
            return Err(invalid("the Parquet file's columns are nested too deeply; flatten them"));
        }
        let (first, definition) = (self.columns, place.definition);
        let shape = self.shape(field, Place { depth: place.depth + 1, ..place })?;
        let built = Field { definition, columns: first..self.columns, shape };
        let unstorable = match (&built.shape, field.get_basic_info().logical_type_ref()) {
            (_, Some(LogicalType::Variant(_))) => "VARIANT",
            (Shape::Map(_, entry), _) if !matches!(entry[0].shape, Shape::Value(_)) => {
                "MAP with nested keys"
            }
            _ => return Ok(built),
        };
        Ok(Field {
            definition,
            columns: built.columns.clone(),
            shape: Shape::Unstorable(unstorable, built.into()),
        })
    }

    fn shape(&mut self, field: &Type, place: Place) -> Result<Shape, Refusal> {
        if field.is_primitive() {
            self.columns += 1;
            return Ok(Shape::Value(Spelling::of(field)));
        }
        let repeated = match field.get_fields() {
            [only] if repetition_of(only) == Repetition::REPEATED => only,
            _ => return self.object(field, place),
        };
        let inner = place.repeated();
        let members = if repeated.is_group() { repeated.get_fields() } else { &[] };
        // Old writers made the repeated group itself the element, and the format tells them by these names.
        let is_a_wrapper = |member: &Type| {
            repetition_of(member) != Repetition::REPEATED
                && repeated.name() != "array"
                && repeated.name().strip_suffix("_tuple") != Some(field.name())
        };
        let element = match (field.get_basic_info().converted_type(), members) {
            (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [key, value]) => {
                let entry = [self.field(key, inner)?, self.field(value, inner)?];
                return Ok(Shape::Map(inner.repetition, entry.into()));
            }
            (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [key]) => self.field(key, inner)?,
            (ConvertedType::LIST, [element]) if is_a_wrapper(element) => {
                self.field(element, inner)?
            }
            (ConvertedType::LIST, _) => self.value(repeated, inner)?,
            _ => return self.object(field, place),
        };
        Ok(Shape::List(inner.repetition, element.into()))
    }

    fn object(&mut self, group: &Type, place: Place) -> Result<Shape, Refusal> {
        let members = group
            .get_fields()
            .iter()
            .map(|member| Ok((to_json(&member.name()), self.field(member, place)?)));
        members.collect::<Result<_, _>>().map(Shape::Object)
    }
}
