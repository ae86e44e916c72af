//! Takes one record through every stage of mapping, in order, and builds its item.

use std::borrow::Cow;

use super::{
    item::{Action, Item, MAX_ITEM_BYTES, NoItem},
    key,
    mapper::{CheckedRow, Mapper},
    row::RowInput,
    seen_rows::SeenRow,
    slot::FieldSlot,
    tag::Tag,
    version::Version,
};
use crate::{
    model::{codes::RowCode, errors::RowError, warnings::Warning},
    read::Record,
    schema::Dependencies,
    value::Value,
};

impl<'a> Mapper<'a> {
    /// Maps a record, without working out the warnings for its receipt.
    pub fn map(self, row: u32, record: &'a Record) -> Result<Item<'a>, NoItem> {
        Ok(self.finish(self.check(row, record)?)?)
    }

    /// Maps a record, and returns its warnings too. A row that is skipped or rejected has none. The
    /// caller must pass the rows in order.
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

    /// Returns a record's keys, even if its other fields are invalid.
    pub fn keys_of(self, record: &'a Record) -> Result<Vec<Value>, RowError> {
        let mut input = RowInput::of(self.schema, self.context, record)?;
        let slots = self.slots(&mut input, Some(&self.schema.key_dependencies))?;
        self.check_values(&slots, &input)?;
        self.keys(&slots)
    }

    /// Returns the request's rank as a snapshot. If the snapshot covers one partition, this also
    /// returns the partition key, which is the same for all rows.
    pub fn as_snapshot(self, is_partition: bool) -> Result<(Tag, Option<Value>), RowError> {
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

    /// Returns what must be remembered of a row in order to compare other rows with it. This is
    /// `None` for a row that is skipped or rejected, because such a row replaces no other.
    pub fn as_seen(self, row: u32, record: &'a Record) -> Option<SeenRow> {
        let checked = self.check(row, record).ok()?;
        Some(SeenRow(row, record.line.unwrap_or_default(), self.content(&checked)))
    }

    /// Runs every check on a row, in the order that `docs/reference/settings.md` documents.
    fn check(self, row: u32, record: &'a Record) -> Result<CheckedRow<'a>, NoItem> {
        let schema = self.schema;
        if schema.skip_when.is_some() && record.is_null() {
            return Err(NoItem::Skipped);
        }
        let mut input = RowInput::of(schema, self.context, record);
        let is_skipped = input.as_mut().map_or(Ok(false), |input| self.is_skipped(input));
        if is_skipped == Ok(true) {
            return Err(NoItem::Skipped);
        }

        // If the row is a footer, that explains all of its other errors, so it is reported first.
        let mut failed_checks = Vec::from_iter(self.footer_check(row));
        for failed_check in &failed_checks {
            self.reject_unless_allowed(failed_check)?;
        }
        let mut input = input?;
        is_skipped?;

        let is_delete = self.is_delete(&mut input)?;
        let slots = self.slots(&mut input, is_delete.then_some(&schema.delete_dependencies))?;
        self.check_rules(&slots, &input)?;
        failed_checks.extend(self.check_values(&slots, &input)?);

        let keys = self.keys(&slots).map_err(|error| input.with_column(error, schema))?;
        let version = self.version(&slots, &input)?;
        let tag = self.tag(&version, row, record);
        let action = if is_delete { Action::DeleteByRow } else { Action::Upsert };
        let mut item = Item::new(action, keys, tag);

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
            item.attributes = input.into_undeclared(schema, &item.keys, on_error)?;
        }
        item.stored_bytes = self.measure(&item, &slots)?;

        let mut checked = CheckedRow { slots, version, item, failed_checks };
        if let Some(failed_check) = self.replacement_check(row, &checked) {
            self.reject_unless_allowed(&failed_check)?;
            checked.failed_checks.push(failed_check);
        }
        Ok(checked)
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
            "the item has {bytes} bytes, and DynamoDB takes {MAX_ITEM_BYTES}; shorten this field, \
             its largest"
        ));
        Err(error.in_field(attributes.max_by_key(|(_, bytes)| *bytes).unwrap_or_default().0))
    }

    /// Moves the values of the stored fields into the item.
    fn finish(
        self,
        CheckedRow { mut slots, mut item, .. }: CheckedRow<'a>,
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
