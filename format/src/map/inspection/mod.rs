//! The checks that need both the settings and a whole body. They finish before any row is written,
//! and do no I/O.
//!
//! An [`Inspection`] sees each record once, and keeps little of it. Its [`Conclusion`] either stops
//! the request, or tells mapping what each row needs to know about the other rows.

mod columns;
mod conventions;
mod key_filter;
mod kind;

use serde::{Deserialize, Serialize};

use super::{
    children::Element,
    context::WholeBodyFacts,
    mapper::ItemMapper,
    record::Mapper,
    row::RowInput,
    seen_rows::{LastRows, key_hash},
};
use crate::{
    model::{
        codes::RequestCode,
        errors::Refusal,
        ids::RequestRef,
        limits::REPEATED_KEYS,
        quoting::{quoted, quoted_path},
        warnings::{Warning, WarningCode},
    },
    read::{BodySummary, Content, Format, Manifest, Record, RecordStyle},
    schema::{Schema, Source},
};
pub use columns::ColumnSet;
use columns::OptionalColumns;
use key_filter::KeyFilter;
use kind::KindInspection;

/// What has been learned from a body's records so far. Adding a record twice changes nothing, so a
/// pass may resume from an earlier position.
#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inspection {
    /// This has an entry for each kind of item, by the kind's index.
    kinds: Vec<KindInspection>,
    /// This is `None` unless the body must have one row for each key.
    pub last_rows: Option<LastRows>,
    has_too_many_repeats: bool,
    #[serde(skip)]
    seen_keys: KeyFilter,
}

pub struct Conclusion {
    /// This says why the request is stopped.
    pub refusal: Option<Refusal>,
    /// The body has failed these checks, but the operator allows them for this request.
    pub warnings: Vec<Warning>,
    pub whole_body_facts: WholeBodyFacts,
    /// The sender's next table will be compared with these columns.
    pub columns: Option<ColumnSet>,
}

impl Inspection {
    /// Starts the inspection of a body of `size` bytes. `compressed` says whether that is the
    /// body's size as gzip.
    pub fn new(schema: &Schema, manifest: &Manifest, size: u64, compressed: bool) -> Self {
        let mut inspection = Self::of_a_part(schema, manifest);
        if inspection.last_rows.is_some() {
            inspection.seen_keys = match manifest.container {
                Some(_) => KeyFilter::for_parts(size),
                None => KeyFilter::for_body(size, compressed || manifest.format.is_compressed()),
            };
        }
        inspection
    }

    /// Starts the inspection of one part of a body. Any key may also occur in an earlier part, so
    /// every key is treated as a possible repeat.
    pub fn of_a_part(schema: &Schema, manifest: &Manifest) -> Self {
        let is_table_or_snapshot =
            manifest.format.record_style() == RecordStyle::Cells || manifest.snapshot().is_some();
        let has_one_row_per_key = is_table_or_snapshot
            && !schema.takes_changes()
            && !schema.ignored_warnings.contains(&WarningCode::RepeatedKey);
        Self {
            kinds: schema.all_kinds().map(KindInspection::of).collect(),
            last_rows: has_one_row_per_key.then(LastRows::default),
            ..Self::default()
        }
    }

    /// Returns whether the envelope must be known before the rows can be inspected. In the body,
    /// the envelope may come after the rows.
    pub fn needs_envelope(&self, schema: &Schema) -> bool {
        self.last_rows.is_some() && reads_envelope(schema)
    }

    pub fn may_learn_from(&self, schema: &Schema, record: &Record) -> bool {
        match &record.content {
            Content::Json(json) if self.last_rows.is_none() => {
                let mut kinds = self.kinds.iter().zip(schema.all_kinds());
                kinds.any(|(seen, kind)| seen.conventions.may_learn_from(kind, json.get()))
            }
            _ => true,
        }
    }

    pub fn add<'a>(&mut self, mapper: Mapper<'a>, row: u32, record: &'a Record) {
        let mapper = mapper.without_checks();
        if self.kinds.len() != mapper.request.caches.len()
            || !self.may_learn_from(mapper.schema, record)
        {
            return;
        }
        let Ok(mut input) = mapper.first_kind().input(record) else { return };
        // A record that fits no kind is rejected when it is mapped.
        let _ = mapper.for_each_kind(record, &mut input, |kind, input| {
            self.add_item((mapper.schema, kind), input, record.line);
            self.record_key((mapper, kind), input, row, record);
            Ok(())
        });
    }

    fn add_item<'a>(
        &mut self,
        (schema, kind): (&Schema, ItemMapper<'a>),
        input: &mut RowInput<'a>,
        line: Option<u32>,
    ) {
        let seen = &mut self.kinds[kind.schema.index];
        if matches!(input, RowInput::Cells(..))
            && seen.header.is_none()
            && kind.is_skipped(input) != Ok(true)
            && kind.is_delete(input) != Ok(true)
        {
            seen.header = Some(OptionalColumns::of(schema, kind.schema, input));
        }
        seen.add(kind, input, line);
        for child in &kind.schema.children {
            let seen = &mut self.kinds[child.schema.index];
            let _ = kind.for_each_element(child, input, |Element { mapper, input, .. }| {
                input.map(|mut input| seen.add(mapper, &mut input, line))
            });
        }
    }

    /// Records an item's key. Only a row with a key that may have occurred before is fully mapped and
    /// remembered.
    fn record_key<'a>(
        &mut self,
        (mapper, kind): (Mapper<'a>, ItemMapper<'a>),
        input: &mut RowInput<'a>,
        row: u32,
        record: &'a Record,
    ) {
        let Some(last_rows) = &mut self.last_rows else { return };
        let slots = kind.slots(input, Some(&kind.schema.key_dependencies));
        let Ok(key) = slots.and_then(|slots| kind.key(&slots)).map(|key| key_hash(&key)) else {
            return;
        };
        if !self.seen_keys.insert(key) {
            return;
        }
        if last_rows.len() >= REPEATED_KEYS && !last_rows.contains_key(&key) {
            self.has_too_many_repeats = true;
        } else if let Some(seen) = mapper.as_seen(row, record, key) {
            last_rows.insert(key, seen);
        }
    }

    /// Adds what the body's next part has shown.
    pub fn extend(&mut self, later: Self) {
        self.kinds.resize_with(later.kinds.len(), KindInspection::default);
        for (ours, theirs) in self.kinds.iter_mut().zip(later.kinds) {
            ours.extend(theirs);
        }
        if let Some(last_rows) = later.last_rows {
            self.last_rows.get_or_insert_default().extend(last_rows);
        }
    }

    /// Returns the bytes of the key filter. They are stored beside the inspection's JSON, because
    /// they would be a third larger inside it.
    pub fn seen_keys(&mut self) -> &mut Vec<u8> {
        &mut self.seen_keys.0
    }

    /// Returns the optional fields that the table has columns for, which the sender's next table is
    /// compared with. This is `None` if no row of the body could erase an optional field.
    pub fn columns(&self) -> Option<ColumnSet> {
        let of_kinds = self.kinds.iter().filter_map(|kind| kind.header.as_ref()?.present());
        of_kinds.reduce(|ours, theirs| &ours | &theirs)
    }

    /// Ends the inspection. `last_columns` are the columns of the sender's previous table.
    pub fn conclude(
        self,
        schema: &Schema,
        request: &RequestRef,
        manifest: &Manifest,
        summary: &BodySummary,
        last_columns: Option<&ColumnSet>,
    ) -> Conclusion {
        let mut failed_checks = summary.failed_checks.clone();
        failed_checks.extend(check_against_request(manifest, summary));
        let separator = schema.decimal_separator_of(&request.sender, manifest.decimal_separator);
        let headers = self.kinds.iter().filter_map(|kind| kind.header.as_ref());
        failed_checks
            .extend(headers.filter_map(|header| header.failed_check(last_columns)).take(1));
        let mut conventions = self.kinds.iter().map(|kind| &kind.conventions);
        failed_checks.extend(
            conventions.find_map(|seen| seen.failed_check(separator, summary.has_semicolons)),
        );
        if self.has_too_many_repeats {
            failed_checks.push(WarningCode::RepeatedKey.because(format!(
                "over {REPEATED_KEYS} keys may be repeated, which is too many to compare; give \
                 each row its own key, or split the body"
            )));
        }

        let allowed = schema.allowed_checks(&manifest.allowed);
        let refusal = check_header(schema, request, manifest, summary).and_then(|()| {
            failed_checks
                .iter()
                .try_for_each(|failed_check| allowed.refuse_unless_allowed(failed_check))
        });
        let mut warnings = Vec::new();
        for failed_check in
            failed_checks.iter().filter(|failed_check| allowed.receipt_shows(failed_check))
        {
            failed_check.add_to(&mut warnings);
        }
        let with_fractions = self.kinds.iter().enumerate().flat_map(|(kind, seen)| {
            seen.fields_with_fractions.iter().map(move |field| (kind, *field))
        });
        let whole_body_facts = WholeBodyFacts {
            footers: summary.footer_rows.clone(),
            last_rows: self.last_rows,
            fields_with_fractions: with_fractions.collect(),
            parts: summary.parts.clone(),
        };
        Conclusion { refusal: refusal.err(), warnings, whole_body_facts, columns: None }
    }
}

fn reads_envelope(schema: &Schema) -> bool {
    schema.fields().any(|field| matches!(field.source, Source::Envelope(_)))
}

/// Returns the checks that fail when the body is compared with what its request says about it.
fn check_against_request(manifest: &Manifest, summary: &BodySummary) -> Vec<Warning> {
    let mut failed_checks = Vec::new();
    if manifest.snapshot_ignored {
        failed_checks.push(snapshot_ignored());
    }
    if summary.has_next_page {
        failed_checks.push(WarningCode::WrongRowCount.because(
            "the scan has stopped before the table's end, as its `NextToken` or `LastEvaluatedKey` \
             shows; scan without `--max-items`, or put all of its pages in one folder"
                .into(),
        ));
    }
    // A sender may or may not count the totals and notes that are rejected.
    let records = summary.total.saturating_sub(summary.footer_rows.len() as u32);
    if let Some(stated) = manifest.rows.filter(|rows| ![summary.total, records].contains(rows)) {
        failed_checks.push(WarningCode::WrongRowCount.because(format!(
            "the body has {} rows, and its request says {stated}, so it may be cut off or the \
             wrong file; send the whole file, and count its rows without the header",
            summary.total
        )));
    }
    failed_checks
}

pub fn snapshot_ignored() -> Warning {
    WarningCode::SnapshotIgnored.because(
        "the dataset's settings take no such snapshot, so it would remove nothing; send it as an \
         ordinary request, or ask the owner to set `snapshot`"
            .into(),
    )
}

/// Refuses an error file that belongs to another dataset or sender, parts with different envelopes,
/// and a header that repeats a column which a field reads. An operator cannot allow these errors, because there is no right way
/// to read such a body.
fn check_header(
    schema: &Schema,
    request: &RequestRef,
    manifest: &Manifest,
    summary: &BodySummary,
) -> Result<(), Refusal> {
    if let Some(original) = summary.corrects {
        original.check(request)?;
    }
    if let Some(part) = summary.other_envelope.as_ref().filter(|_| reads_envelope(schema)) {
        return Err(RequestCode::InvalidParts.because(format!(
            "{} has other values around its records than the first part, and the dataset reads \
             those; send it by itself",
            quoted_path(part)
        )));
    }
    let is_read = |name: &&String| schema.fields_of_column(name).next().is_some();
    let Some(name) = summary.repeated_columns.iter().find(is_read) else { return Ok(()) };
    let code = match manifest.format {
        Format::Xlsx => RequestCode::InvalidWorkbook,
        _ => RequestCode::InvalidCsv,
    };
    Err(code.because(format!(
        "the header has the column {} twice, and the dataset reads it; rename one",
        quoted(name)
    )))
}
