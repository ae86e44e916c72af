//! One dataset's settings, and the checks that span several of them.

use std::num::NonZeroU32;

use jiff::{SignedDuration, Timestamp};
use toml::Spanned;

use super::{
    SnapshotRules, WriteMode, condition, csv,
    error::{Mistake, mistake},
    field::{FieldChecker, check_attribute_name, pointer},
    file,
    one_or_many::{self, OneOrMany},
};
use crate::{
    map::tag::TAG_PREFIX,
    model::{
        codes::RowCode,
        errors::RowError,
        ids::{DatasetName, RequestId},
        receipt::RowState,
        warnings::WarningCode,
    },
    read::{BadLines, CsvSettings, Layout},
    schema::{
        Dependencies, Field, Key, KeyType, Kind, Meta, NameIndex, Schema, Source, UnknownFields,
    },
    value::{number::Decimal, time::duration},
};

/// This limit keeps a merge's update expression under DynamoDB's 4 KB.
pub const MAX_MERGED_FIELDS: usize = 250;
/// A version must be short, because every item carries its version in its tag.
const MAX_VERSION_FIELDS: usize = 8;
/// The pointer must be short, because it is frozen in each payload's S3 metadata.
const MAX_RECORDS_POINTER_BYTES: usize = 128;

#[derive(Debug)]
pub struct Dataset {
    pub name: DatasetName,
    /// This is `None` if the dataset writes to the stack's own table.
    pub table: Option<String>,
    pub records: Option<String>,
    csv: CsvSettings,
    sheet: Option<String>,
    pub inbox: bool,
    bad_lines: BadLines,
    key_names: Vec<String>,
    pub schema: Schema,
    pub write: WriteMode,
    /// This is how long tombstones are kept. It is `None` unless the schema has `delete_when`.
    pub remember_deletes: Option<SignedDuration>,
    pub snapshot: Option<SnapshotRules>,
    pub max_writes_per_second: Option<NonZeroU32>,
    pub max_retry_runs: u32,
    /// These are the ages, in ascending order, at which the scheduled run retries failed rows.
    pub retry_after: Vec<SignedDuration>,
    pub expect_every: Option<SignedDuration>,
    pub alarm_on_rejected: bool,
}

impl Dataset {
    pub(super) fn check(
        name: &Spanned<DatasetName>,
        dataset: file::Dataset,
        senders: &file::Senders,
        file_text: &str,
    ) -> Result<Self, Mistake> {
        check_questions(&dataset)?;
        let write = write_mode(&dataset)?;
        check_table(name, &dataset)?;
        let remember_deletes = condition::remember_deletes(&dataset)?;

        let declared_names: Vec<_> = dataset.fields.keys().cloned().collect();
        // An error about a field points at the field's declaration, or else at the dataset.
        let span_of_field = |field: &str| {
            let declared = declared_names.iter().find(|declared| declared.get_ref() == field);
            declared.map_or(name.span(), Spanned::span)
        };
        let mut fields = FieldChecker::check(
            dataset.fields,
            dataset.unknown_fields == UnknownFields::Keep,
            dataset.currency.as_ref(),
            senders,
            file_text,
        )?;
        let keys = [Some(dataset.partition_key), dataset.sort_key].into_iter().flatten();
        let keys = keys.map(|key| check_key(key, &mut fields)).collect::<Result<Vec<_>, _>>()?;
        let version = dataset
            .version
            .map_or(Ok(Vec::new()), |setting| check_version(&setting, &mut fields))?;
        let skip_when = (dataset.skip_when.as_ref())
            .map(|setting| condition::check(setting, &mut fields, &dataset.null_values))
            .transpose()?;
        let delete_when = dataset
            .delete_when
            .as_ref()
            .map(|setting| condition::check_delete_when(setting, &mut fields, &dataset.null_values))
            .transpose()?;

        let mut fields = fields.checked;
        for key in &keys {
            let Some(index) = fields.iter().position(|field| field.name == key.name) else {
                continue;
            };
            if fields[index].store && !key.template.inputs().any(|input| input == index) {
                return mistake(
                    span_of_field(&key.name),
                    format!(
                        "`{}` is both a key attribute and another field; rename the field or set \
                         `store = false`",
                        key.name
                    ),
                );
            }
            // The key attribute already holds this field's value.
            fields[index].store = false;
        }
        if write == WriteMode::Merge
            && fields.iter().filter(|field| field.store).count() > MAX_MERGED_FIELDS
        {
            return mistake(
                name.span(),
                format!(
                    "a merge stores at most {MAX_MERGED_FIELDS} fields; gather some in a `json` \
                     field"
                ),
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
        } else if let Some(field) =
            fields.iter().find(|field| matches!(field.source, Source::Envelope(_)))
        {
            return mistake(
                span_of_field(&field.name),
                "`envelope` reads the body around the records; set the dataset's `records`, or \
                 use `from`",
            );
        }

        let key_inputs = || keys.iter().flat_map(|key| key.template.inputs());
        let schema = Schema {
            key_dependencies: Dependencies::of(key_inputs(), &fields),
            delete_dependencies: Dependencies::of(
                key_inputs().chain(version.iter().copied()),
                &fields,
            ),
            keys,
            names: NameIndex::of(&fields),
            fields,
            version,
            skip_when,
            delete_when,
            unknown_fields: dataset.unknown_fields,
            null_values: dataset.null_values,
            decimal_separator: dataset.decimal_separator,
            decimal_separators: (senders.iter())
                .filter_map(|(name, sender)| {
                    Some((name.get_ref().clone(), sender.decimal_separator?))
                })
                .collect(),
            tag_attribute: format!("{TAG_PREFIX}{name}"),
            ignored_warnings: dataset
                .ignore_warnings
                .iter()
                .map(warning_code)
                .collect::<Result<_, _>>()?,
        };
        if !dataset.shared_keys {
            check_keys_hold_sender(name, &schema, senders)?;
        }

        Ok(Self {
            name: name.get_ref().clone(),
            table: dataset.table.map(Spanned::into_inner),
            records: records.map(Spanned::into_inner),
            csv: csv::check(dataset.csv)?,
            sheet: dataset.sheet.map(csv::check_sheet).transpose()?,
            inbox: dataset.inbox,
            bad_lines: dataset.bad_lines,
            key_names: schema.key_names(),
            snapshot: dataset
                .snapshot
                .map(|setting| SnapshotRules::check(setting, &schema))
                .transpose()?,
            schema,
            write,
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

    /// Returns the optional row states that this dataset's settings make possible.
    pub fn optional_row_states(&self) -> impl Iterator<Item = RowState> + use<> {
        let deleted = self.schema.delete_when.as_ref().map(|_| RowState::Deleted);
        let unchanged = self.snapshot.as_ref().map(|_| RowState::Unchanged);
        let skipped = self.schema.skip_when.as_ref().map(|_| RowState::Skipped);
        [deleted, unchanged, skipped].into_iter().flatten()
    }

    pub fn layout(&self) -> Layout<'_> {
        Layout {
            records: self.records.as_deref(),
            key_names: &self.key_names,
            csv: &self.csv,
            sheet: self.sheet.as_deref(),
            bad_lines: self.bad_lines,
            takes_null: self.schema.skip_when.is_some(),
        }
    }
}

/// Fails at the first `question` that `forebay init` has left in the dataset's settings.
fn check_questions(dataset: &file::Dataset) -> Result<(), Mistake> {
    let of_fields = dataset.fields.values().flat_map(|field| field.question.values());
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

fn expected_gap(text: &Spanned<String>) -> Result<SignedDuration, Mistake> {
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

fn write_mode(dataset: &file::Dataset) -> Result<WriteMode, Mistake> {
    match (&dataset.write, &dataset.table) {
        (None, None) => Ok(WriteMode::Replace),
        (None, Some(table)) => mistake(
            table.span(),
            "an existing table needs `write`; set \"merge\" if others write its items too, or \
             \"replace\"",
        ),
        (Some(write), _)
            if *write.get_ref() == WriteMode::Merge
                && dataset.unknown_fields == UnknownFields::Keep =>
        {
            mistake(
                write.span(),
                "a merge owns only its declared fields; set `unknown_fields` to \"drop\" or \
                 \"reject\"",
            )
        }
        (Some(write), _) => Ok(*write.get_ref()),
    }
}

fn check_table(name: &Spanned<DatasetName>, dataset: &file::Dataset) -> Result<(), Mistake> {
    const STACK_KEYS: &str =
        "the stack's table has the string keys `pk` and `sk`; use those, or name your own `table`";
    let partition = &dataset.partition_key;
    let sort = dataset.sort_key.as_ref();
    if let Some(sort) = sort.filter(|sort| sort.name == partition.name) {
        return mistake(sort.name.span(), "the two keys have one name; give each its own");
    }
    let Some(table) = &dataset.table else {
        let Some(sort) = sort else {
            return mistake(
                name.span(),
                "the stack's table has a sort key; add one, such as sort_key = { name = \"sk\", \
                 value = \"ITEM\" }",
            );
        };
        let wrong = [(partition, "pk"), (sort, "sk")]
            .into_iter()
            .find(|(key, name)| key.name.get_ref() != name || key.kind != KeyType::String);
        return wrong.map_or(Ok(()), |(key, _)| mistake(key.name.span(), STACK_KEYS));
    };

    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    if !(3..=255).contains(&table.get_ref().len()) || !table.get_ref().bytes().all(allowed) {
        return mistake(
            table.span(),
            "a table's name is 3 to 255 letters, digits, `_`, `-` or `.`; give the name, not an \
             ARN",
        );
    }
    Ok(())
}

fn check_key(key: file::Key, fields: &mut FieldChecker<'_>) -> Result<Key, Mistake> {
    check_attribute_name(key.name.get_ref(), &key.name)?;
    let template = fields.template(&key.value)?;
    if key.value.get_ref().is_empty() {
        return mistake(
            key.value.span(),
            "a key cannot be empty; write fixed text or a field, such as \"{id}\"",
        );
    }
    fields.check_key_template(&template, &key.value, key.kind)?;
    let one_number = match template.parts.as_slice() {
        [] => Decimal::from_json(&template.prefix).is_ok(),
        [(_, suffix)] => template.prefix.is_empty() && suffix.is_empty(),
        _ => false,
    };
    if key.kind == KeyType::Number && !one_number {
        return mistake(
            key.value.span(),
            "a number key is one field or one number; write it like \"{id}\", or make the key a \
             string",
        );
    }
    for input in template.inputs() {
        fields.require(input);
    }
    Ok(Key { name: key.name.into_inner(), kind: key.kind, template })
}

fn check_version(
    setting: &Spanned<OneOrMany<String>>,
    fields: &mut FieldChecker<'_>,
) -> Result<Vec<usize>, Mistake> {
    let names = one_or_many::each(setting);
    if !(1..=MAX_VERSION_FIELDS).contains(&names.len()) {
        return mistake(
            setting.span(),
            format!(
                "a version has 1 to {MAX_VERSION_FIELDS} fields; name those that rank the rows"
            ),
        );
    }
    // As text, 10 sorts before 9, so a text version must be written as a list to show that this
    // order is intended.
    let takes_text = fields.file_text[setting.span()].starts_with('[');
    let check = |name: &Spanned<String>| {
        let index = fields.single(name.get_ref(), name)?;
        let remedy = match fields.checked[index].kind {
            Kind::String if !takes_text => format!(", or write [\"{name}\"] to compare it as text"),
            Kind::Boolean | Kind::Json => String::new(),
            _ => {
                fields.require(index);
                return Ok(index);
            }
        };
        mistake(
            name.span(),
            format!("`{name}` has no order; declare it a number, a date or a timestamp{remedy}"),
        )
    };
    names.iter().map(check).collect()
}

/// Refuses a dataset that several senders use, unless its keys include the sender.
fn check_keys_hold_sender(
    name: &Spanned<DatasetName>,
    schema: &Schema,
    senders: &file::Senders,
) -> Result<(), Mistake> {
    let is_sender = |field: &Field| matches!(field.source, Source::Meta(Meta::Sender));
    let mut own = senders.iter().filter(|(_, sender)| sender.datasets.contains(name));
    match (own.next(), own.next()) {
        (Some((first, _)), Some((second, _)))
            if !schema.key_dependencies.fields(&schema.fields).any(is_sender) =>
        {
            mistake(
                name.span(),
                format!(
                    "`{first}` and `{second}` both send to `{name}`, whose keys do not hold the \
                     sender, so each could overwrite and delete the other's items; put a field \
                     with `meta = \"sender\"` in a key, or if they are meant to share items, set \
                     `shared_keys = true`"
                ),
            )
        }
        _ => Ok(()),
    }
}
