//! Takes one item through every stage of mapping, in order.

use std::borrow::Cow;

use super::{
    item::{Action, Item, MAX_ITEM_BYTES},
    item_key::ItemKey,
    key,
    mapper::{CheckedItem, ItemMapper},
    rank_entry,
    row::RowInput,
    slot::FieldSlot,
    tag::Tag,
    version::Version,
};
use crate::{
    model::{codes::RowCode, errors::RowError},
    read::{DELETED_MEMBER, Record},
    schema::Dependencies,
    value::Value,
};

impl<'a> ItemMapper<'a> {
    /// Returns the item's key, even if its other fields are invalid.
    pub(super) fn key_of(self, input: &mut RowInput<'a>) -> Result<ItemKey<'a>, RowError> {
        let slots = self.slots(input, Some(&self.schema.key_dependencies))?;
        self.check_values(&slots, input)?;
        self.key(&slots)
    }

    /// Returns the request's rank as a snapshot. If the snapshot covers one partition, this also
    /// returns the partition key, which is the same for all rows.
    pub(super) fn as_snapshot(self, is_partition: bool) -> Result<(Tag, Option<Value>), RowError> {
        let schema = self.schema;
        let mut wanted = schema.version.clone();
        if is_partition {
            wanted.extend(schema.keys[0].template.inputs());
        }
        let needs = Dependencies::of(wanted, &schema.fields);

        // The settings were checked to ensure that these fields read nothing from a record.
        let slots = self.slots(&mut RowInput::empty(), Some(&needs))?;
        self.check_rules(&slots, &RowInput::empty())?;
        self.check_values(&slots, &RowInput::empty())?;

        let version = self.version(&slots, &RowInput::empty())?;
        let rank =
            Tag::of_snapshot(&version, self.context.original_request(), self.context.replay());
        let partition_key = if is_partition { Some(key::build(schema, 0, &slots)?) } else { None };
        Ok((rank, partition_key))
    }

    /// Runs every check on an item that is not a child, and on its children.
    pub(super) fn check_with_children(
        self,
        (row, record): (u32, &Record),
        input: &mut RowInput<'a>,
    ) -> Result<CheckedItem<'a>, RowError> {
        let mut checked = self.check(input, |version| self.tag(version, row, record))?;
        self.add_children(&mut checked, input)?;
        if let Some(failed_check) = self.replacement_check(row, &checked) {
            self.reject_unless_allowed(&failed_check)?;
            checked.failed_checks.push(failed_check);
        }
        Ok(checked)
    }

    /// Runs every check on one item, in the order that `docs/reference/settings.md` documents.
    pub(super) fn check(
        self,
        input: &mut RowInput<'a>,
        tag_of: impl FnOnce(&Version) -> Tag,
    ) -> Result<CheckedItem<'a>, RowError> {
        let schema = self.schema;
        let is_delete = self.is_delete(input)?;
        if !is_delete && input.is_an_exported_delete() {
            return Err(exported_delete());
        }
        let slots = self.slots(input, is_delete.then_some(&schema.delete_dependencies))?;
        self.check_rules(&slots, input)?;
        let mut failed_checks = self.check_values(&slots, input)?;
        let key = self.key(&slots).map_err(|error| input.with_column(error, schema))?;
        let version = self.version(&slots, input)?;

        let action = if is_delete { Action::DeleteByRow } else { Action::Upsert };
        let mut item = Item::new(action, key, tag_of(&version));
        if !is_delete {
            let mut on_error = |error: RowError| {
                if error.failed_check().is_none() {
                    return Err(error);
                }
                self.reject_unless_allowed(&error)?;
                failed_checks.push(error);
                Ok(())
            };
            for error in input.misspelled_members(schema, &slots) {
                on_error(error)?;
            }
            item.attributes =
                input.undeclared(schema, self.context.format, &item.key.values, on_error)?;
        }
        let mut unnamed = Vec::new();
        if schema.is_patched() && !is_delete {
            unnamed = self.sort_out_patch(&mut item, &slots, input)?;
        }
        item.stored_bytes = self.measure(&item, &slots)?;

        Ok(CheckedItem { slots, unnamed, version, item, failed_checks })
    }

    fn tag(self, version: &Version, row: u32, record: &Record) -> Tag {
        let request = self.context.original_request();
        let replay = self.context.replay();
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

    /// Returns the size of the whole item, or an error if it is too large for DynamoDB.
    fn measure(self, item: &Item<'_>, slots: &[FieldSlot<'_>]) -> Result<usize, RowError> {
        let schema = self.schema;
        let keys = schema.keys.iter().zip(&item.key.values);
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
        let mut ranks = 0;
        if schema.is_patched() {
            let names = attributes.clone().count() + item.removed.len();
            ranks = rank_entry::stored_bytes(schema, &item.tag, names);
        }
        let bytes = bytes + ranks;
        if bytes <= MAX_ITEM_BYTES {
            return Ok(bytes);
        }
        let of_ranks = if ranks > 0 {
            format!(", {ranks} of them for its attributes' ranks")
        } else {
            String::new()
        };
        let error = RowCode::ItemTooLarge.because(format!(
            "the item has {bytes} bytes{of_ranks}, and DynamoDB takes {MAX_ITEM_BYTES}; shorten this \
             field, its largest"
        ));
        Err(error.in_field(attributes.max_by_key(|(_, bytes)| *bytes).unwrap_or_default().0))
    }

    /// Moves the values of the stored fields into the item.
    pub(super) fn finish(
        self,
        CheckedItem { mut slots, unnamed, mut item, .. }: CheckedItem<'a>,
    ) -> Result<Item<'a>, RowError> {
        if item.action == Action::DeleteByRow {
            return Ok(item);
        }
        let fields = &self.schema.fields;
        let mut attributes = Vec::with_capacity(fields.len() + item.attributes.len());
        // The slots are consumed from the end, because a template still reads the slots before it.
        while let Some(slot) = slots.pop() {
            let field = &fields[slots.len()];
            if field.store
                && unnamed.binary_search(&slots.len()).is_err()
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

/// A deleted item's record has only its key, so writing it would empty the item.
fn exported_delete() -> RowError {
    RowCode::ReservedField
        .because("the export says that this item was deleted, and the dataset does not delete it; leave it out")
        .hint(format!("set `delete_when = {{ field = \"{DELETED_MEMBER}\", is_set = true }}`"))
        .in_field(DELETED_MEMBER)
}
