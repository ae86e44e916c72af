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
mod item;
mod key;
mod lookup;
mod repeats;
mod row;
pub mod rules;
pub mod schema;
mod slot;
pub mod steps;
mod suspicions;
pub mod tag;
pub mod template;
mod version;

use std::borrow::Cow;

use constants::Constants;
pub use context::RequestContext;
use convert::Spelling;
pub use item::{Action, Item, KeyHash, KeyText, NoItem, key_text};
pub use lookup::WrongKey;
use row::Row;
use schema::{Needs, Schema, Source};
use slot::Slot;
use steps::Terms;
use tag::Tag;
use version::Version;
pub use version::spelled as spelled_version;

use crate::{
    model::{
        codes::{RowCode, RowError},
        warnings::Warning,
    },
    payload::Record,
    value::Value,
};

const MAX_ITEM_BYTES: usize = 409_600;

/// A row that has passed every check.
struct Checked<'a> {
    /// One for each of the schema's fields.
    slots: Vec<Slot<'a>>,
    version: Version,
    /// Its attributes are still only those that no field declares.
    item: Item<'a>,
}

/// Maps the records of one request.
#[derive(Clone, Copy)]
pub struct Mapper<'a> {
    schema: &'a Schema,
    context: &'a RequestContext,
    constants: &'a Constants,
    terms: Terms<'a>,
}

impl<'a> Mapper<'a> {
    pub fn new(schema: &'a Schema, context: &'a RequestContext) -> Self {
        let spelling = Spelling {
            null_values: &schema.null_values,
            decimal_separator: schema.decimal_separator_of(&context.request.sender),
        };
        let terms = Terms { spelling, arrival: Some(context.original_request().received_at()) };
        let constants =
            context.memory.constants.get_or_init(|| Constants::of(schema, context, terms));
        Self { schema, context, constants, terms }
    }

    /// Maps a record that was set aside.
    pub fn map(self, row: u32, record: &'a Record) -> Result<Item<'a>, NoItem> {
        Ok(self.finish(self.check(row, record)?)?)
    }

    /// Maps a record as it is first read. Rows must come in order, and only items have warnings.
    pub fn map_and_warn(
        self,
        row: u32,
        record: &'a Record,
    ) -> (Result<Item<'a>, NoItem>, Vec<Warning>) {
        match self.check(row, record) {
            Ok(checked) => {
                let warnings = self.warnings(row, &checked);
                (self.finish(checked).map_err(NoItem::from), warnings)
            }
            Err(reason) => (Err(reason), Vec::new()),
        }
    }

    /// A record's keys, whatever else is wrong with it.
    pub fn keys_of(self, record: &'a Record) -> Result<Vec<Value>, RowError> {
        let mut input = Row::of(self.schema, self.context, record)?;
        self.keys(&self.slots(&mut input, Some(&self.schema.key_needs))?)
    }

    /// The request's rank as a snapshot, and its partition key if that is the same for all rows.
    pub fn as_snapshot(self, is_partition: bool) -> Result<(Tag, Option<Value>), RowError> {
        let schema = self.schema;
        let partition = schema.keys[0].template.inputs().filter(|_| is_partition);
        let needs = Needs::of(partition.chain(schema.version.iter().copied()), &schema.fields);
        // The settings' checks have made sure that these read nothing from a record.
        let slots = self.slots(&mut Row::empty(), Some(&needs))?;
        self.obey_rules(&slots)?;
        let (origin, replay) = (self.context.original_request(), self.context.replay());
        let rank = Tag::of_snapshot(&Version::of(schema, &slots)?, origin, replay);
        Ok((rank, is_partition.then(|| key::build(schema, 0, &slots)).transpose()?))
    }

    /// `docs/settings.md` states this order.
    fn check(self, row: u32, record: &'a Record) -> Result<Checked<'a>, NoItem> {
        let schema = self.schema;
        if schema.skip_when.is_some() && record.is_null() {
            return Err(NoItem::Skipped);
        }
        let mut input = Row::of(schema, self.context, record)?;
        if self.is_skipped(&mut input) {
            return Err(NoItem::Skipped);
        }
        let is_delete = self.is_delete(&mut input)?;
        let slots = self.slots(&mut input, is_delete.then_some(&schema.delete_needs))?;
        self.obey_rules(&slots)?;
        let (keys, version) = (self.keys(&slots)?, Version::of(schema, &slots)?);
        let tag = Tag::new(&version, self.context.original_request(), row, self.context.replay());
        let (action, attributes) = match is_delete {
            true => (Action::Delete, Vec::new()),
            false => (Action::Upsert, input.into_undeclared(schema, &keys, Err)?),
        };
        let mut item = Item { action, keys, attributes, tag, stored_bytes: 0 };
        item.stored_bytes = self.measure(&item, &slots)?;
        Ok(Checked { slots, version, item })
    }

    /// One for each field. With `needs`, all others are absent.
    fn slots(self, input: &mut Row<'a>, needs: Option<&Needs>) -> Result<Vec<Slot<'a>>, RowError> {
        let schema = self.schema;
        let mut slots = Vec::with_capacity(schema.fields.len());
        for (index, field) in schema.fields.iter().enumerate() {
            let slot = match needs.is_none_or(|needs| needs.has(index)) {
                true => self.resolve(index, input, &slots),
                false => Ok(Slot::Absent),
            };
            let advised =
                |error| advice::about_shape(error, input, schema, index, self.context.format);
            slots.push(slot.map_err(|error| advised(error).in_field(&field.name))?);
        }
        Ok(slots)
    }

    fn keys(self, slots: &[Slot<'_>]) -> Result<Vec<Value>, RowError> {
        let build = |index| {
            self.constants.key(index).unwrap_or_else(|| key::build(self.schema, index, slots))
        };
        (0..self.schema.keys.len()).map(build).collect()
    }

    fn obey_rules(self, slots: &[Slot<'_>]) -> Result<(), RowError> {
        let broken = slots.iter().zip(&self.schema.fields).find_map(|(slot, field)| {
            Some(slot.typed()?.broken_rule.clone()?.in_field(&field.name))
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

    fn warnings(self, row: u32, checked: &Checked<'_>) -> Vec<Warning> {
        let (schema, memory) = (self.schema, &self.context.memory);
        let of_fields = checked.slots.iter().filter_map(|slot| slot.typed()?.warning.as_deref());
        let of_columns = memory.columns.get().and_then(|columns| columns.warning.as_ref());
        let repeated = memory.repeats.lock().compare(self, row, checked);
        let mut warnings = Vec::<Warning>::new();
        for warning in of_fields.chain(of_columns).chain(&repeated) {
            if schema.shows(warning) && warnings.iter().all(|other| other.code != warning.code) {
                warnings.push(warning.clone().at(row));
            }
        }
        warnings
    }
}
