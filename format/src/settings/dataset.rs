//! One dataset's settings, and the checks that span several of them.

use std::num::NonZeroU32;

use jiff::{SignedDuration, Timestamp};
use toml::Spanned;

use super::{
    SnapshotRules, condition, csv,
    error::{Mistake, mistake},
    file,
    item::DatasetSettings,
    kinds,
    one_or_many::OneOrMany,
    source::pointer,
};
use crate::{
    model::{
        codes::RowCode,
        errors::RowError,
        ids::{DatasetName, RequestId},
        receipt::RowState,
        warnings::WarningCode,
    },
    read::{BadLines, CsvSettings, Layout},
    schema::{Field, ItemSchema, Meta, Schema, Source},
    value::time::duration,
};

/// The pointer must be short, because it is frozen in each payload's S3 metadata.
const MAX_RECORDS_POINTER_BYTES: usize = 128;

#[derive(Debug)]
pub struct Dataset {
    pub name: DatasetName,

    pub records: Option<String>,
    csv: CsvSettings,
    sheet: Option<String>,
    pub inbox: Option<super::Inbox>,
    reads_typed_json: bool,
    bad_lines: BadLines,
    key_names: Vec<String>,
    pub schema: Schema,
    /// For this long, a delete or a patch's null beats older rows. It is `None` if there are neither.
    pub remember_deletes: Option<SignedDuration>,
    pub snapshot: Option<SnapshotRules>,
    pub max_writes_per_second: Option<NonZeroU32>,
    pub max_retry_runs: u32,
    /// These are the ages, in ascending order, at which the scheduled run retries failed rows.
    pub retry_after: Vec<SignedDuration>,
    pub expect_every: Option<SignedDuration>,
    pub alarm_on_rejected: bool,
    pub upload: file::UploadWords,
    /// The keys keep senders apart, or senders are meant to share items.
    pub takes_added_senders: bool,
}

impl Dataset {
    pub(super) fn check(
        name: &Spanned<DatasetName>,
        dataset: file::Dataset,
        senders: &file::Senders,
        file_text: &str,
    ) -> Result<Self, Mistake> {
        check_questions(&dataset)?;
        let kinds = kinds::check(DatasetSettings { name, dataset: &dataset, senders, file_text })?;
        let has_removals = kinds.iter().any(|kind| kind.delete_when.is_some() || kind.is_patched());
        let remember_deletes = condition::remember_deletes(&dataset, has_removals)?;
        if let Some(values) =
            dataset.unchanged_values.as_ref().filter(|_| !kinds.iter().any(ItemSchema::is_patched))
        {
            return mistake(
                values.span(),
                "only a patch can leave an attribute unchanged; set `write = \"patch\"`, or remove \
                 `unchanged_values`",
            );
        }

        let records = dataset.records.filter(|records| !records.get_ref().is_empty());
        if let Some(records) = &records {
            pointer(records)?;
            if records.get_ref().len() > MAX_RECORDS_POINTER_BYTES {
                return mistake(
                    records.span(),
                    format!("`records` has over {MAX_RECORDS_POINTER_BYTES} bytes; shorten it"),
                );
            }
        }

        let schema = Schema {
            kinds,
            decimal_separator: dataset.decimal_separator,
            decimal_separators: (senders.iter())
                .filter_map(|(name, sender)| {
                    Some((name.get_ref().clone(), sender.decimal_separator?))
                })
                .collect(),

            ignored_warnings: dataset
                .ignore_warnings
                .iter()
                .map(warning_code)
                .collect::<Result<_, _>>()?,
        };
        if !dataset.shared_keys {
            schema.kinds.iter().try_for_each(|kind| check_keys_hold_sender(name, kind, senders))?;
        }

        Ok(Self {
            name: name.get_ref().clone(),

            records: records.map(Spanned::into_inner),
            csv: csv::check(dataset.csv)?,
            sheet: dataset.sheet.map(csv::check_sheet).transpose()?,
            inbox: dataset.inbox,
            reads_typed_json: schema.reads_typed_json(),
            bad_lines: dataset.bad_lines,
            key_names: schema.key_names(),
            upload: dataset.upload,
            takes_added_senders: dataset.shared_keys || schema.kinds.iter().all(keys_hold_sender),
            snapshot: dataset
                .snapshot
                .map(|setting| SnapshotRules::check(setting, schema.first_kind()))
                .transpose()?,
            schema,
            remember_deletes,
            max_writes_per_second: dataset.max_writes_per_second,
            max_retry_runs: dataset.max_retry_runs.map_or(7, NonZeroU32::get),
            retry_after: dataset.retry_after.as_ref().map_or(Ok(Vec::new()), retry_ages)?,
            expect_every: dataset.expect_every.as_ref().map(expected_gap).transpose()?,
            alarm_on_rejected: dataset.alarm_on_rejected.unwrap_or(true),
        })
    }

    /// Returns an error if a request is too old for its rows to be written, because the tombstone
    /// of a later delete may already have expired.
    pub fn too_old_error(&self, original: RequestId, now: Timestamp) -> Option<RowError> {
        let remembered = self.remember_deletes?;
        (now.duration_since(original.received_at()) > remembered).then(|| {
            RowCode::TooOld
                .because(format!(
                    "it arrived over {} days ago, so it could bring back an item whose delete is \
                     forgotten; send it again if it is still true",
                    remembered.as_hours() / 24
                ))
                .hint("pass --force to redrive or replay")
        })
    }

    /// Returns how long the rank of a delete or of a null is kept. A row may arrive at the end of
    /// `remember_deletes`, and then wait for as long again.
    pub fn removals_kept_for(&self) -> Option<SignedDuration> {
        Some(self.remember_deletes? * 2 + SignedDuration::from_hours(24))
    }

    /// Returns the optional row states that this dataset's settings make possible.
    pub fn optional_row_states(&self) -> impl Iterator<Item = RowState> + use<> {
        let deleted = self.schema.has_deletes().then_some(RowState::Deleted);
        let unchanged = self.snapshot.as_ref().map(|_| RowState::Unchanged);
        let has_only = self.schema.kinds.iter().any(|kind| kind.only.is_some());
        let skipped = (self.schema.has_skip_when() || has_only).then_some(RowState::Skipped);
        [deleted, unchanged, skipped].into_iter().flatten()
    }

    pub fn layout(&self) -> Layout<'_> {
        Layout {
            records: self.records.as_deref(),
            key_names: &self.key_names,
            csv: &self.csv,
            sheet: self.sheet.as_deref(),
            bad_lines: self.bad_lines,
            takes_null: self.schema.has_skip_when(),
            reads_typed_json: self.reads_typed_json,
        }
    }
}

/// Fails at the first `question` that `forebay init` has left in the dataset's settings.
fn check_questions(dataset: &file::Dataset) -> Result<(), Mistake> {
    let of_kinds = dataset.items.values().flat_map(|kind| kind.fields.values());
    let of_fields =
        dataset.fields.values().chain(of_kinds).flat_map(|field| field.question.values());
    match dataset.question.values().chain(of_fields).min_by_key(|text| text.span().start) {
        None => Ok(()),
        Some(text) => mistake(
            text.span(),
            format!(
                "a question is open: {text} Settle it in the settings, and delete this `question`"
            ),
        ),
    }
}

pub(super) fn expected_gap(text: &Spanned<String>) -> Result<SignedDuration, Mistake> {
    match duration(text.get_ref()) {
        Some(gap) if gap.as_mins() >= 1 => Ok(gap),
        _ => mistake(
            text.span(),
            "`expect_every` is a time of a minute or more; write it like \"26h\" or \"8d\"",
        ),
    }
}

fn retry_ages(texts: &Spanned<OneOrMany<String>>) -> Result<Vec<SignedDuration>, Mistake> {
    let age = |text: &String| duration(text).filter(|age| (1..24 * 60).contains(&age.as_mins()));
    match texts.get_ref().0.iter().map(age).collect::<Option<Vec<_>>>() {
        Some(ages) if ages.is_sorted_by(|earlier, later| earlier < later) => Ok(ages),
        _ => mistake(
            texts.span(),
            "`retry_after` lists ages, each greater than the last, from a minute to under a day; \
             write it like [\"1m\", \"10m\", \"1h\"]",
        ),
    }
}

fn warning_code(text: &Spanned<String>) -> Result<WarningCode, Mistake> {
    text.get_ref().parse().or_else(|_| {
        let codes = Vec::from_iter(WarningCode::names());
        mistake(
            text.span(),
            format!("there is no warning `{text}`; name one of {}", codes.join(", ")),
        )
    })
}

fn keys_hold_sender(schema: &ItemSchema) -> bool {
    let is_sender = |field: &Field| matches!(field.source, Source::Meta(Meta::Sender));
    schema.key_dependencies.fields(&schema.fields).any(is_sender)
}

/// Refuses a dataset that several senders use, unless its keys include the sender.
fn check_keys_hold_sender(
    name: &Spanned<DatasetName>,
    schema: &ItemSchema,
    senders: &file::Senders,
) -> Result<(), Mistake> {
    let mut own = senders.iter().filter(|(_, sender)| sender.datasets.contains(name));
    match (own.next(), own.next()) {
        (Some((first, _)), Some((second, _))) if !keys_hold_sender(schema) => mistake(
            name.span(),
            format!(
                "`{first}` and `{second}` both send to `{name}`, whose keys do not hold the \
                     sender, so each could overwrite and delete the other's items; put a field \
                     with `meta = \"sender\"` in a key, or if they are meant to share items, set \
                     `shared_keys = true`"
            ),
        ),
        _ => Ok(()),
    }
}
