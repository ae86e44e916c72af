//! Turns a record into an item, or says why it cannot be one. Nothing here does I/O.
//!
//! The work for a row is in proportion to its own record. What a request's rows share is converted
//! once, in `constants` and `row`, and items borrow it.

mod advice;
pub mod condition;
mod constants;
mod context;
mod convert;
mod diagnosis;
mod failed_checks;
pub mod inspection;
mod item;
mod key;
mod lookup;
pub mod names;
mod repeats;
mod row;
pub mod rules;
mod slot;
pub mod steps;
mod suspicions;
pub mod tag;
mod version;

use std::borrow::Cow;

use strum::VariantArray;

use crate::{
    model::{
        codes::{IF_ABSENT, RowCode, RowError},
        warnings::{Allowed, Warning, WarningCode},
    },
    read::Record,
    schema::{Needs, Schema, Source},
    value::Value,
};
use constants::Constants;
pub use context::{OtherRows, RequestContext};
use convert::Terms;
pub use item::{Action, Item, KeyDigest, KeyHash, KeyText, NoItem, key_text};
pub use lookup::WrongKey;
use row::Row;
use slot::Slot;
pub use suspicions::is_invisible;
use tag::Tag;
use version::Version;
pub use version::spelled as version_as_text;

const MAX_ITEM_BYTES: usize = 409_600;

/// A row that has passed every check.
struct Checked<'a> {
    /// One for each of the schema's fields.
    slots: Vec<Slot<'a>>,
    version: Version,
    /// Its attributes are still only those that no field declares.
    item: Item<'a>,
    /// It has failed these checks, and the owner allows them.
    failed_checks: Vec<RowError>,
}

/// Maps the records of one request.
#[derive(Clone, Copy)]
pub struct Mapper<'a> {
    schema: &'a Schema,
    context: &'a RequestContext,
    constants: &'a Constants,
    terms: Terms<'a>,
    allowed: Allowed<'a>,
}

impl<'a> Mapper<'a> {
    pub fn new(schema: &'a Schema, context: &'a RequestContext) -> Self {
        let terms = Terms {
            null_values: &schema.null_values,
            decimal_separator: schema.decimal_separator_of(&context.request.sender),
            arrival: Some(context.original_request().received_at()),
        };
        let constants =
            context.memory.constants.get_or_init(|| Constants::of(schema, context, terms));
        Self { schema, context, constants, terms, allowed: schema.allowing(&context.allowed) }
    }

    /// Lifts these checks, in place of those that the request's manifest lifts.
    pub fn allowing(self, once: &'a [WarningCode]) -> Self {
        Self { allowed: self.schema.allowing(once), ..self }
    }

    /// Lifts every check without a warning, for rows that have been through them before.
    pub fn without_checks(self) -> Self {
        Self { allowed: Allowed { always: WarningCode::VARIANTS, once: &[] }, ..self }
    }

    /// Maps a record, and leaves out what its receipt would say of it.
    pub fn map(self, row: u32, record: &'a Record) -> Result<Item<'a>, NoItem> {
        Ok(self.finish(self.check(row, record)?)?)
    }

    /// Rows must come in order, and only items have warnings.
    pub fn map_and_warn(
        self,
        row: u32,
        record: &'a Record,
    ) -> (Result<Item<'a>, NoItem>, Vec<Warning>) {
        match self.check(row, record) {
            Ok(checked) => {
                let warnings = self.warnings(row, record, &checked);
                (self.finish(checked).map_err(NoItem::from), warnings)
            }
            Err(reason) => (Err(reason), Vec::new()),
        }
    }

    /// A record's keys, whatever else is wrong with it.
    pub fn keys_of(self, record: &'a Record) -> Result<Vec<Value>, RowError> {
        let mut input = Row::of(self.schema, self.context, record)?;
        let slots = self.slots(&mut input, Some(&self.schema.key_needs))?;
        self.admit_values(&slots, &input)?;
        self.keys(&slots)
    }

    /// The request's rank as a snapshot, and its partition key if that is the same for all rows.
    pub fn as_snapshot(self, is_partition: bool) -> Result<(Tag, Option<Value>), RowError> {
        let schema = self.schema;
        let partition = schema.keys[0].template.inputs().filter(|_| is_partition);
        let needs = Needs::of(partition.chain(schema.version.iter().copied()), &schema.fields);
        // The settings' checks have made sure that these read nothing from a record.
        let slots = self.slots(&mut Row::empty(), Some(&needs))?;
        self.obey_rules(&slots, &Row::empty())?;
        self.admit_values(&slots, &Row::empty())?;
        let (origin, replay) = (self.context.original_request(), self.context.replay());
        let rank = Tag::of_snapshot(&self.version(&slots, &Row::empty())?, origin, replay);
        Ok((rank, is_partition.then(|| key::build(schema, 0, &slots)).transpose()?))
    }

    /// `docs/reference/settings.md` states this order.
    fn check(self, row: u32, record: &'a Record) -> Result<Checked<'a>, NoItem> {
        let schema = self.schema;
        if schema.skip_when.is_some() && record.is_null() {
            return Err(NoItem::Skipped);
        }
        let mut input = Row::of(schema, self.context, record);
        let is_skipped = input.as_mut().map_or(Ok(false), |input| self.is_skipped(input));
        if is_skipped == Ok(true) {
            return Err(NoItem::Skipped);
        }
        // Whatever else is wrong with a footer, this is the cause.
        let mut failed_checks = Vec::from_iter(self.as_footer(row));
        failed_checks.iter().try_for_each(|doubt| self.admit(doubt))?;
        let mut input = input?;
        is_skipped?;

        let is_delete = self.is_delete(&mut input)?;
        let slots = self.slots(&mut input, is_delete.then_some(&schema.delete_needs))?;
        self.obey_rules(&slots, &input)?;
        failed_checks.extend(self.admit_values(&slots, &input)?);
        let keys = self.keys(&slots).map_err(|error| input.with_column(error, schema))?;
        let version = self.version(&slots, &input)?;
        let tag = self.tag(&version, row, record);
        let mut item =
            Item::new(if is_delete { Action::Delete } else { Action::Upsert }, keys, tag);
        if !is_delete {
            let mut note = |error: RowError| {
                if error.check().is_none() {
                    return Err(error);
                }
                self.admit(&error).map(|()| failed_checks.push(error))
            };
            input.respelled_members(schema, &slots).into_iter().try_for_each(&mut note)?;
            item.attributes = input.into_undeclared(schema, &item.keys, note)?;
        }
        item.stored_bytes = self.measure(&item, &slots)?;
        let mut checked = Checked { slots, version, item, failed_checks };
        if let Some(doubt) = self.replaced(row, &checked) {
            self.admit(&doubt)?;
            checked.failed_checks.push(doubt);
        }
        Ok(checked)
    }

    /// Gives the checks that the values have failed, if the owner allows them all.
    fn admit_values(self, slots: &[Slot<'_>], input: &Row<'_>) -> Result<Vec<RowError>, RowError> {
        let failed_checks =
            slots.iter().enumerate().filter_map(|(at, slot)| self.doubt_of(at, slot, input));
        failed_checks.map(|doubt| self.admit(&doubt).map(|()| doubt)).collect()
    }

    fn version(self, slots: &[Slot<'_>], input: &Row<'_>) -> Result<Version, RowError> {
        Version::of(self.schema, slots, self.terms.arrival)
            .map_err(|error| input.with_column(error, self.schema))
    }

    fn tag(self, version: &Version, row: u32, record: &Record) -> Tag {
        let (request, replay) = (self.context.original_request(), self.context.replay());
        match self.context.corrects {
            Some(original) => Tag::of_resubmitted_row(
                version,
                (original, record.original_row),
                (request, row),
                replay,
            ),
            None => Tag::new(version, request, row, replay),
        }
    }

    /// One for each field. With `needs`, all others are absent.
    fn slots(self, input: &mut Row<'a>, needs: Option<&Needs>) -> Result<Vec<Slot<'a>>, RowError> {
        let schema = self.schema;
        let mut slots = Vec::with_capacity(schema.fields.len());
        for index in 0..schema.fields.len() {
            let slot = match needs.is_none_or(|needs| needs.has(index)) {
                true => self.resolve(index, input, &slots),
                false => Ok(Slot::Absent),
            };
            slots.push(slot.map_err(|error| self.advised(error, input, index))?);
        }
        Ok(slots)
    }

    fn keys(self, slots: &[Slot<'_>]) -> Result<Vec<Value>, RowError> {
        let build = |index| {
            self.constants.key(index).unwrap_or_else(|| key::build(self.schema, index, slots))
        };
        (0..self.schema.keys.len()).map(build).collect()
    }

    /// Fits the error of the field with this index to the record and to the field.
    fn advised(self, error: RowError, input: &Row<'_>, index: usize) -> RowError {
        let mut error = advice::about_shape(error, input, self.schema, index, self.context.format);
        let field = &self.schema.fields[index];
        // A required field that counted as absent would only reject its row again.
        error.hint.take_if(|hint| hint == IF_ABSENT && field.required && field.default.is_none());
        input.about_field(error, self.schema, index)
    }

    fn obey_rules(self, slots: &[Slot<'_>], input: &Row<'_>) -> Result<(), RowError> {
        let broken = slots.iter().enumerate().find_map(|(index, slot)| {
            Some(input.about_field(*slot.typed()?.broken_rule.clone()?, self.schema, index))
        });
        broken.map_or(Ok(()), Err)
    }

    fn resolve(
        self,
        index: usize,
        input: &mut Row<'a>,
        earlier: &[Slot<'a>],
    ) -> Result<Slot<'a>, RowError> {
        if let Some(constant) = self.constants.field(index) {
            return constant;
        }
        let field = &self.schema.fields[index];
        let slot = match &field.source {
            Source::Template(template) => {
                Slot::filled(self.schema, field, template, earlier, self.terms)?
            }
            _ => match input.input(self.schema, index)? {
                Some(found) => steps::read(field, found, self.terms)?.into(),
                None => Slot::Absent,
            },
        };
        match slot {
            Slot::Absent => self.constants.when_absent(field, index),
            slot => Ok(slot),
        }
    }

    /// The size of the whole item, if DynamoDB takes it.
    fn measure(self, item: &Item<'_>, slots: &[Slot<'_>]) -> Result<usize, RowError> {
        let schema = self.schema;
        let keys = schema.keys.iter().zip(&item.keys);
        let keys = keys.map(|(key, value)| key.name.len() + value.stored_bytes());
        let declared = (schema.fields.iter().zip(slots).filter(|(field, _)| field.store))
            .filter_map(|(field, slot)| Some((field.name.as_str(), slot.stored_bytes()?)));
        let attributes = declared.chain(
            item.attributes.iter().map(|(name, value)| (name.as_ref(), value.stored_bytes())),
        );
        let bytes =
            keys.chain(attributes.clone().map(|(name, bytes)| name.len() + bytes)).sum::<usize>()
                + schema.tag_attribute.len()
                + item.tag.as_str().len();
        if bytes <= MAX_ITEM_BYTES {
            return Ok(bytes);
        }
        let error = RowCode::ItemTooLarge.because(format!(
            "the item has {bytes} bytes, and DynamoDB takes {MAX_ITEM_BYTES}; shorten this field, its largest"
        ));
        Err(error.in_field(attributes.max_by_key(|(_, bytes)| *bytes).unwrap_or_default().0))
    }

    fn finish(
        self,
        Checked { mut slots, mut item, .. }: Checked<'a>,
    ) -> Result<Item<'a>, RowError> {
        if item.action == Action::Delete {
            return Ok(item);
        }
        let fields = &self.schema.fields;
        let mut attributes = Vec::with_capacity(fields.len() + item.attributes.len());
        // From the end, because a template reads the fields before it.
        while let Some(slot) = slots.pop() {
            let field = &fields[slots.len()];
            if field.store
                && let Some(value) = slot.into_value(self.schema, field, &slots)?
            {
                attributes.push((Cow::from(&field.name), value));
            }
        }
        attributes.reverse();
        attributes.append(&mut item.attributes);
        Ok(Item { attributes, ..item })
    }
}
