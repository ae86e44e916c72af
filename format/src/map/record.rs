//! The [`Mapper`], which finds the kinds of item that a record fits, and builds an item of each.

use std::collections::BTreeSet;

use smallvec::SmallVec;
use strum::VariantArray;

use super::{
    context::{KindCache, RequestContext},
    convert::ConvertOptions,
    item::{Items, NoItem},
    item_key::ItemKey,
    mapper::{CheckedItem, ItemMapper, RequestMapping},
    row::RowInput,
    seen_rows::{SeenRow, key_hash},
    tag::Tag,
};
use crate::{
    model::{
        codes::RowCode,
        errors::RowError,
        limits::KINDS_OF_A_RECORD,
        quoting::{listed, quoted},
        warnings::{Allowed, Warning, WarningCode},
    },
    read::Record,
    schema::{Schema, TestKind},
    value::Value,
};

/// Maps the records of one request.
#[derive(Clone, Copy)]
pub struct Mapper<'a> {
    pub(super) schema: &'a Schema,
    pub(super) request: RequestMapping<'a>,
}

impl<'a> Mapper<'a> {
    pub fn new(schema: &'a Schema, context: &'a RequestContext) -> Self {
        let options = ConvertOptions {
            null_values: &schema.first_kind().null_values,
            decimal_separator: schema
                .decimal_separator_of(&context.request.sender, context.decimal_separator),
            arrival: Some(context.original_request().received_at()),
        };
        let empty_caches = || schema.all_kinds().map(|_| KindCache::default()).collect();
        let caches = context.cache.kinds.get_or_init(empty_caches);
        let allowed = schema.allowed_checks(&context.allowed);
        Self { schema, request: RequestMapping { context, caches, options, allowed, part: None } }
    }

    /// Allows the given checks, instead of those that the request's manifest allows.
    pub fn allowed_checks(mut self, once: &'a [WarningCode]) -> Self {
        self.request.allowed = self.schema.allowed_checks(once);
        self
    }

    /// Allows every check, without warnings. This is for rows that have been checked before.
    pub fn without_checks(mut self) -> Self {
        self.request.allowed = Allowed { always: WarningCode::VARIANTS, once: &[] };
        self
    }

    /// Maps a record, without working out the warnings for its receipt.
    pub fn map(self, row: u32, record: &'a Record) -> Result<Items<'a>, NoItem> {
        let mut items = Items::new();
        self.check(row, record, |kind, checked| kind.finish(checked).map(|item| items.push(item)))?;
        Ok(items)
    }

    /// Maps a record, and returns its warnings too. A row that is skipped or rejected has none. The
    /// caller must pass the rows in order.
    pub fn map_and_warn(
        self,
        row: u32,
        record: &'a Record,
    ) -> (Result<Items<'a>, NoItem>, Vec<Warning>) {
        let mut items = Items::new();
        let mut warnings = Vec::new();
        let checked = self.check(row, record, |kind, checked| {
            kind.add_warnings((row, record), &checked, &mut warnings);
            kind.finish(checked).map(|item| items.push(item))
        });
        match checked {
            Ok(()) => (Ok(items), warnings),
            Err(reason) => (Err(reason), Vec::new()),
        }
    }

    /// Returns the keys of a record's items, apart from children, even if its other fields are invalid.
    pub fn keys_of(self, record: &'a Record) -> Result<SmallVec<[ItemKey<'a>; 1]>, RowError> {
        let mut keys = SmallVec::new();
        let mut input = self.first_kind().input(record)?;
        self.for_each_kind(record, &mut input, |kind, input| {
            kind.key_of(input).map(|key| keys.push(key))
        })?;
        Ok(keys)
    }

    /// Returns the request's rank as a snapshot. If the snapshot covers one partition, this also
    /// returns the partition key, which is the same for all rows.
    pub fn as_snapshot(self, is_partition: bool) -> Result<(Tag, Option<Value>), RowError> {
        self.first_kind().as_snapshot(is_partition)
    }

    /// Returns whether the record is skipped because of a value that it has. A record that is skipped
    /// only because it lacks a value could be anything.
    pub fn is_skipped_for_a_value(self, record: &'a Record) -> bool {
        self.of_record(record).first_kind().is_skipped_for_a_value(record)
    }

    /// Returns what must be remembered of the item with this key, in order to compare other rows with
    /// it. This is `None` for a row that is skipped or rejected, because such a row replaces no other.
    pub(super) fn as_seen(self, row: u32, record: &'a Record, key: u64) -> Option<SeenRow> {
        let mut seen = None;
        let checked = self.check(row, record, |kind, checked| {
            if key_hash(&checked.item.key) == key {
                seen = Some(SeenRow(row, record.line.unwrap_or_default(), kind.content(&checked)));
            }
            Ok(())
        });
        checked.ok().and(seen)
    }

    fn of_record(mut self, record: &'a Record) -> Self {
        self.request.part = record.part.as_deref();
        self
    }

    pub(super) fn first_kind(self) -> ItemMapper<'a> {
        self.request.of_kind(self.schema.first_kind())
    }

    /// Runs every check on a row, and passes each of its items to `accept`.
    fn check(
        self,
        row: u32,
        record: &'a Record,
        mut accept: impl FnMut(ItemMapper<'a>, CheckedItem<'a>) -> Result<(), RowError>,
    ) -> Result<(), NoItem> {
        if self.schema.has_skip_when() && record.is_null() {
            return Err(NoItem::Skipped);
        }
        let first = self.of_record(record).first_kind();
        let mut input = first.input(record);
        let is_skipped = input.as_mut().map_or(Ok(false), |input| first.is_skipped(input));
        if is_skipped == Ok(true) {
            return Err(NoItem::Skipped);
        }

        // If the row is a footer, that explains all of its other errors, so it is reported first.
        let mut footer = first.footer_check(row);
        if let Some(failed_check) = &footer {
            first.reject_unless_allowed(failed_check)?;
        }
        let mut input = input?;
        is_skipped?;

        Ok(self.for_each_kind(record, &mut input, |kind, input| {
            let mut checked = kind.check_with_children((row, record), input)?;
            checked.failed_checks.extend(footer.take());
            accept(kind, checked)
        })?)
    }

    /// Calls `visit` for each kind that the record fits, and fails if there is none. `input` is the
    /// first kind's view of the record.
    pub(super) fn for_each_kind(
        self,
        record: &'a Record,
        input: &mut RowInput<'a>,
        mut visit: impl FnMut(ItemMapper<'a>, &mut RowInput<'a>) -> Result<(), RowError>,
    ) -> Result<(), RowError> {
        let mut fitting = 0;
        let mapper = self.of_record(record);
        for schema in &self.schema.kinds {
            let kind = mapper.request.of_kind(schema);
            // JSON is parsed once for all kinds, but each kind matches columns to its own fields.
            if schema.index > 0 && matches!(input, RowInput::Cells(..)) {
                *input = kind.input(record)?;
            }
            if kind.fits(input)? {
                fitting += 1;
                visit(kind, input)?;
            }
        }
        match fitting {
            0 => Err(mapper.unknown_kind(record)),
            1..=KINDS_OF_A_RECORD => Ok(()),
            _ => Err(RowCode::TooManyItems
                .because(format!(
                    "the record fits over {KINDS_OF_A_RECORD} kinds of item; split it"
                ))
                .hint("narrow the kinds' `when`")),
        }
    }

    /// Returns the error for a record that fits no kind, in terms of the first field that routes it.
    fn unknown_kind(self, record: &'a Record) -> RowError {
        let tests = self.schema.kinds.iter().flat_map(|kind| {
            kind.when.iter().flat_map(|when| &when.0).map(move |test| (kind, test))
        });
        let hint = "add a kind for such records and redrive them, or skip them with `skip_when`";
        let error = |message: String| RowCode::UnknownKind.because(message).hint(hint);
        let Some((schema, test)) = tests.clone().next() else { return error(String::new()) };
        let name = &schema.fields[test.field].name;

        let kind = self.request.of_kind(schema);
        let slots =
            kind.input(record).and_then(|mut input| kind.slots(&mut input, Some(&test.needs)));
        let found = match &slots {
            Ok(slots) => slots[test.field]
                .text()
                .map_or("has no value".into(), |text| format!("is {}", quoted(text))),
            Err(unreadable) => return unreadable.clone(),
        };
        let listing = tests.filter(|(kind, test)| {
            test.kind == TestKind::In && kind.fields[test.field].name == *name
        });
        let known =
            BTreeSet::from_iter(listing.flat_map(|(_, test)| &test.values).map(String::as_str));
        let remedy = if known.is_empty() {
            "correct it".into()
        } else {
            format!("send one of {}", listed(known.into_iter()))
        };
        error(format!("the record fits no kind of item, and its `{name}` {found}; {remedy}"))
            .in_field(name)
    }
}
