//! What a body would give, row by row. No I/O.

use std::collections::BTreeMap;

use forebay_format::{
    map::{Action, Item, Mapper, NoItem, RequestContext, inspection::Conclusion},
    model::{
        codes::{RowCode, RowError, RowErrors},
        receipt::PayloadError,
        warnings::Warning,
    },
    read::{BodySummary, Manifest, Record},
    schema::Schema,
    value::json::to_json,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::keys::{KeyJson, key_of};
use crate::jobs::snapshot;

/// Of items, and again of errors, so that a reply fits Lambda's 6 MB after escaping.
const VALIDATION_BYTES: usize = 1_000_000;

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Validation {
    /// The records in the body.
    total: u32,
    /// The records that would be rejected.
    rejected: u32,
    /// The records that meet `skip_when`. Only in a dataset with that setting.
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<u32>,
    /// The items as plain JSON, without their tags.
    #[schema(value_type = Vec<Object>, example = json!([{"pk": "DEVICE#a1", "sk": "2026-03-01T10:00:00.000Z", "score": 0.75}]))]
    items: Vec<Box<RawValue>>,
    /// The keys of the rows that meet `delete_when`. Absent if empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<Object>, required = false)]
    deletes: Vec<Box<RawValue>>,
    errors: Vec<RowProblem>,
    /// `items`, `deletes` or `errors` was cut short at a megabyte. The counts are still whole.
    truncated: bool,
    /// As the receipt would have them. Absent if empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<Warning>,
    /// Why the request would be stopped before any row is written. Absent if it would not be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(required = false, nullable = false)]
    error: Option<PayloadError>,
    #[serde(skip)]
    item_bytes: usize,
    #[serde(skip)]
    error_bytes: usize,
    /// It is to be a snapshot, and each row so far has a key.
    #[serde(skip)]
    is_whole_snapshot: bool,
}

/// A [`Validation`] as a client reads it, which also accepts the codes of a later release.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ValidationReply {
    pub total: u32,
    pub rejected: u32,
    pub skipped: Option<u32>,
    pub items: Vec<Box<RawValue>>,
    pub deletes: Vec<Box<RawValue>>,
    pub errors: Vec<RowErrors>,
    pub warnings: Vec<Warning>,
    pub error: Option<PayloadError>,
}

/// A row that would be rejected, as `/rows` would show it.
#[derive(Serialize, Deserialize, ToSchema)]
struct RowProblem {
    row: u32,
    #[schema(required, example = 3)]
    line: Option<u32>,
    #[schema(required, value_type = Option<Object>)]
    key: Option<KeyJson>,
    code: RowCode,
    #[schema(required, example = "score")]
    field: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    column: Option<String>,
    message: String,
    #[schema(required)]
    hint: Option<String>,
    errors: Vec<RowError>,
}

impl Validation {
    /// Begins with what holds for the whole body, and leaves the rest of the `conclusion` in the
    /// `context`, for its rows.
    pub fn begin(
        schema: &Schema,
        (manifest, summary): (&Manifest, &BodySummary),
        conclusion: Conclusion,
        context: &mut RequestContext,
    ) -> Self {
        context.other_rows = conclusion.other_rows;
        Self {
            total: if conclusion.refusal.is_some() { summary.total } else { 0 },
            skipped: schema.skip_when.as_ref().map(|_| 0),
            warnings: conclusion.warnings,
            error: conclusion.refusal.map(PayloadError::from),
            is_whole_snapshot: manifest.snapshot().is_some() && !summary.is_error_file,
            ..Self::default()
        }
    }

    /// No row of a request that is stopped gives anything.
    pub fn is_stopped(&self) -> bool {
        self.error.is_some()
    }

    pub fn add_row(
        &mut self,
        schema: &Schema,
        context: &RequestContext,
        row: u32,
        record: &Record,
    ) {
        let mapper = Mapper::new(schema, context);
        let (item, mut warnings) = mapper.map_and_warn(row, record);
        if self.is_whole_snapshot
            && matches!(&item, Err(NoItem::Rejected(error)) if error.check().is_none())
            && let Err(error) = mapper.keys_of(record)
        {
            let warning = snapshot::unreadable_key(row, record.line, &error);
            warnings.extend(Some(warning).filter(|it| schema.allowing(&[]).shows(it)));
            self.is_whole_snapshot = false;
        }
        warnings.iter().for_each(|warning| warning.add_to(&mut self.warnings));
        self.total += 1;
        match item {
            Ok(item) if self.item_bytes <= VALIDATION_BYTES => {
                let json = RawValue::from_string(plain_json(schema, &item)).ok();
                json.into_iter().for_each(|json| self.add_item(item.action, json));
            }
            Ok(_) => {}
            Err(NoItem::Skipped) => *self.skipped.get_or_insert(0) += 1,
            Err(NoItem::Rejected(error)) => {
                self.rejected += 1;
                if self.error_bytes <= VALIDATION_BYTES {
                    let errors = mapper.all_errors(error.clone(), record);
                    let RowError { code, field, column, message, hint, .. } = error;
                    self.add_problem(RowProblem {
                        row,
                        line: record.line,
                        key: key_of(schema, mapper, record),
                        code,
                        field,
                        column,
                        message,
                        hint,
                        errors,
                    });
                }
            }
        }
    }

    /// Adds what the body's next rows gave.
    pub fn extend(&mut self, later: Self) {
        (self.total, self.rejected) = (self.total + later.total, self.rejected + later.rejected);
        self.skipped = later.skipped.map(|rows| rows + self.skipped.unwrap_or(0));
        later.items.into_iter().for_each(|json| self.add_item(Action::Upsert, json));
        later.deletes.into_iter().for_each(|json| self.add_item(Action::Delete, json));
        later.errors.into_iter().for_each(|problem| self.add_problem(problem));
        later.warnings.iter().for_each(|warning| warning.add_to(&mut self.warnings));
        self.truncated |= later.truncated;
        self.error = later.error;
    }

    fn add_item(&mut self, action: Action, json: Box<RawValue>) {
        self.item_bytes += json.get().len();
        let list = if action == Action::Upsert { &mut self.items } else { &mut self.deletes };
        list.extend((self.item_bytes <= VALIDATION_BYTES).then_some(json));
        self.truncated |= self.item_bytes > VALIDATION_BYTES;
    }

    fn add_problem(&mut self, problem: RowProblem) {
        self.error_bytes += to_json(&problem).len();
        self.errors.extend((self.error_bytes <= VALIDATION_BYTES).then_some(problem));
        self.truncated |= self.error_bytes > VALIDATION_BYTES;
    }
}

fn plain_json(schema: &Schema, item: &Item<'_>) -> String {
    let keys = schema.keys.iter().map(|key| key.name.as_str()).zip(&item.keys);
    to_json(
        &keys
            .chain(item.attributes.iter().map(|(name, value)| (name.as_ref(), value.as_ref())))
            .collect::<BTreeMap<_, _>>(),
    )
}
