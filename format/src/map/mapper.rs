//! The [`Mapper`], and how it reads the fields, the keys and the version of one row.

use strum::VariantArray;

use super::{
    constants::Constants, context::RequestContext, convert::ConvertOptions, item::Item, key,
    row::RowInput, shape_advice, slot::FieldSlot, steps, version::Version,
};
use crate::{
    model::{
        errors::{IF_ABSENT, RowError},
        warnings::{Allowed, WarningCode},
    },
    schema::{Dependencies, Schema, Source},
    value::Value,
};

/// A row that has passed every check.
pub(super) struct CheckedRow<'a> {
    /// There is one slot for each of the schema's fields.
    pub slots: Vec<FieldSlot<'a>>,
    pub version: Version,
    /// At this stage, the item has only the attributes that no field declares.
    pub item: Item<'a>,
    /// The row has failed these checks, but the operator allows them.
    pub failed_checks: Vec<RowError>,
}

/// Maps the records of one request.
#[derive(Clone, Copy)]
pub struct Mapper<'a> {
    pub(super) schema: &'a Schema,
    pub(super) context: &'a RequestContext,
    pub(super) constants: &'a Constants,
    pub(super) options: ConvertOptions<'a>,
    pub(super) allowed: Allowed<'a>,
}

impl<'a> Mapper<'a> {
    pub fn new(schema: &'a Schema, context: &'a RequestContext) -> Self {
        let options = ConvertOptions {
            null_values: &schema.null_values,
            decimal_separator: schema.decimal_separator_of(&context.request.sender),
            arrival: Some(context.original_request().received_at()),
        };
        let convert_constants = || Constants::of(schema, context.values(), options);
        let constants = context.cache.constants.get_or_init(convert_constants);
        Self {
            schema,
            context,
            constants,
            options,
            allowed: schema.allowed_checks(&context.allowed),
        }
    }

    /// Allows the given checks, instead of those that the request's manifest allows.
    pub fn allowed_checks(self, once: &'a [WarningCode]) -> Self {
        Self { allowed: self.schema.allowed_checks(once), ..self }
    }

    /// Allows every check, without warnings. This is for rows that have been checked before.
    pub fn without_checks(self) -> Self {
        Self { allowed: Allowed { always: WarningCode::VARIANTS, once: &[] }, ..self }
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

    pub(super) fn keys(self, slots: &[FieldSlot<'_>]) -> Result<Vec<Value>, RowError> {
        let build = |index| {
            self.constants.key(index).unwrap_or_else(|| key::build(self.schema, index, slots))
        };
        (0..self.schema.keys.len()).map(build).collect()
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
            _ => match input.input(self.schema, index)? {
                Some(found) => steps::read(field, found, self.options)?.into(),
                None => FieldSlot::Absent,
            },
        };
        match slot {
            FieldSlot::Absent => self.constants.when_absent(field, index),
            slot => Ok(slot),
        }
    }
}
