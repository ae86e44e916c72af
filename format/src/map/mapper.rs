//! The [`ItemMapper`], and how it reads the fields, the keys and the version of one item.

use super::{
    constants::Constants,
    context::{KindCache, RequestContext},
    convert::{ConvertOptions, Input, PatchInput, TypedValue},
    item::Item,
    item_key::ItemKey,
    key,
    row::RowInput,
    shape_advice,
    slot::FieldSlot,
    steps,
    version::Version,
};
use crate::{
    model::{
        errors::{IF_ABSENT, RowError},
        warnings::Allowed,
    },
    read::{Format, Record},
    schema::{Dependencies, Field, ItemSchema, Kind, Source},
    value::Value,
};

/// An item that has passed every check.
pub(super) struct CheckedItem<'a> {
    /// There is one slot for each of the schema's fields.
    pub slots: Vec<FieldSlot<'a>>,
    /// A patch leaves the attributes of these fields alone, even if the fields have defaults.
    pub unnamed: Vec<usize>,
    pub version: Version,
    /// At this stage, the item has only the attributes that no field declares.
    pub item: Item<'a>,
    /// The row has failed these checks, but the operator allows them.
    pub failed_checks: Vec<RowError>,
}

/// What the mappers of all of a request's kinds share.
#[derive(Clone, Copy)]
pub(super) struct RequestMapping<'a> {
    pub context: &'a RequestContext,
    pub caches: &'a [KindCache],
    pub options: ConvertOptions<'a>,
    pub allowed: Allowed<'a>,
    /// This is the name of the part that has the record.
    pub part: Option<&'a str>,
}

impl<'a> RequestMapping<'a> {
    pub fn of_kind(self, schema: &'a ItemSchema) -> ItemMapper<'a> {
        let Self { context, caches, options, allowed, part } = self;
        let convert_constants = || Constants::of(schema, context.values(), options);
        let constants = caches[schema.index].constants.get_or_init(convert_constants);
        ItemMapper {
            schema,
            context,
            caches,
            constants,
            options,
            allowed,
            part,
            from_parent: &[],
            position: 0,
        }
    }
}

/// Maps the records of one request to items of one kind.
#[derive(Clone, Copy)]
pub(super) struct ItemMapper<'a> {
    pub schema: &'a ItemSchema,
    pub context: &'a RequestContext,
    pub caches: &'a [KindCache],
    pub constants: &'a Constants,
    pub options: ConvertOptions<'a>,
    pub allowed: Allowed<'a>,
    pub part: Option<&'a str>,
    /// For a child, this has the value of each field that reads the parent, by the field's index.
    pub from_parent: &'a [Result<FieldSlot<'a>, RowError>],
    /// For a child, this is its position in its list.
    pub position: usize,
}

impl<'a> ItemMapper<'a> {
    pub(super) fn of_kind(self, schema: &'a ItemSchema) -> Self {
        let Self { context, caches, options, allowed, part, .. } = self;
        RequestMapping { context, caches, options, allowed, part }.of_kind(schema)
    }

    pub(super) fn input(self, record: &'a Record) -> Result<RowInput<'a>, RowError> {
        RowInput::of(
            self.schema,
            &self.caches[self.schema.index].columns,
            self.context.format,
            record,
        )
    }

    pub(super) fn version(
        self,
        slots: &[FieldSlot<'_>],
        input: &RowInput<'_>,
    ) -> Result<Version, RowError> {
        Version::of(self.schema, slots, self.options.arrival)
            .map_err(|error| input.with_column(error, self.schema))
    }

    /// Returns one slot for each field. If `needs` is given, the fields outside it are not read,
    /// and their slots are absent.
    pub(super) fn slots(
        self,
        input: &mut RowInput<'a>,
        needs: Option<&Dependencies>,
    ) -> Result<Vec<FieldSlot<'a>>, RowError> {
        let schema = self.schema;
        let mut slots = Vec::with_capacity(schema.fields.len());
        for index in 0..schema.fields.len() {
            let is_needed = needs.is_none_or(|needs| needs.has(index));
            let slot =
                if is_needed { self.resolve(index, input, &slots) } else { Ok(FieldSlot::Absent) };
            slots.push(slot.map_err(|error| self.with_advice(error, input, index))?);
        }
        Ok(slots)
    }

    pub(super) fn key(self, slots: &[FieldSlot<'_>]) -> Result<ItemKey<'a>, RowError> {
        let build = |index| {
            self.constants.key(index).unwrap_or_else(|| key::build(self.schema, index, slots))
        };
        let values = (0..self.schema.keys.len()).map(build).collect::<Result<_, _>>()?;
        Ok(ItemKey { kind: self.schema, values })
    }

    /// Adapts the error of the field at `index`, so that its advice suits the record and the field.
    pub(super) fn with_advice(
        self,
        error: RowError,
        input: &RowInput<'_>,
        index: usize,
    ) -> RowError {
        let mut error = shape_advice::add_to(error, input, self.schema, index, self.context.format);
        let field = &self.schema.fields[index];
        // This hint suggests treating the value as absent, but then a required field would only
        // reject the row again.
        if field.required && field.default.is_none() && error.hint.as_deref() == Some(IF_ABSENT) {
            error.hint = None;
        }
        input.about_field(error, self.schema, index)
    }

    /// Returns the error of the first field whose value breaks a rule.
    pub(super) fn check_rules(
        self,
        slots: &[FieldSlot<'_>],
        input: &RowInput<'_>,
    ) -> Result<(), RowError> {
        let broken = slots.iter().enumerate().find_map(|(index, slot)| {
            Some(input.about_field(*slot.typed()?.broken_rule.clone()?, self.schema, index))
        });
        broken.map_or(Ok(()), Err)
    }

    /// DynamoDB's own NULL is a value, which a field that stores values as they are must keep.
    fn keeps_null(self, field: &Field) -> bool {
        self.context.format == Format::DynamoDb
            && matches!(field.kind, Kind::Json)
            && field.in_key.is_none()
            && !self.schema.is_patched()
    }

    /// Returns the value of the field at `index`. `earlier` holds the fields before it.
    pub(super) fn resolve(
        self,
        index: usize,
        input: &mut RowInput<'a>,
        earlier: &[FieldSlot<'a>],
    ) -> Result<FieldSlot<'a>, RowError> {
        if let Some(constant) = self.constants.field(index) {
            return constant;
        }
        let field = &self.schema.fields[index];
        let slot = match &field.source {
            Source::Template(template) => {
                FieldSlot::from_template(self.schema, field, template, earlier, self.options)?
            }
            Source::Members(map) => FieldSlot::from_members(self.schema, map, earlier)?,
            Source::Parent(_) => {
                self.from_parent[index].as_ref().map_err(Clone::clone)?.as_borrowed()
            }
            Source::Index => {
                let position = self.position.to_string();
                steps::read(field, Input::Text(&position), self.options.plain())?.into()
            }
            Source::FileName => match self.part.or(self.context.source.as_deref()) {
                Some(name) => steps::read(field, Input::Text(name), self.options.plain())?.into(),
                None => FieldSlot::Absent,
            },
            _ => match input.input(self.schema, index)? {
                Some(found) if PatchInput::of(self.schema, found)? == PatchInput::Value => {
                    steps::read(field, found, self.options)?.into()
                }
                _ => FieldSlot::Absent,
            },
        };
        match slot {
            FieldSlot::Absent if self.keeps_null(field) && input.is_null(self.schema, index) => {
                Ok(Some(TypedValue::from(Value::Null)).into())
            }
            FieldSlot::Absent => self.constants.when_absent(field, index),
            slot => Ok(slot),
        }
    }
}
