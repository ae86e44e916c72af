//! Collects the items and errors that a body would produce, row by row. This does no I/O.

use forebay_format::{
    map::{Action, Item, Mapper, NoItem, RequestContext, inspection::Conclusion},
    model::{
        codes::RowCode,
        errors::{RowError, RowErrors},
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

use super::keys::{KeyJson, item_json, key_of};
use crate::jobs::snapshot;

/// A validation holds this many bytes of items, and as many of errors, so that the reply fits
/// Lambda's limit of 6 MB after escaping.
const VALIDATION_BYTES: usize = 1_000_000;

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Validation {
    /// The number of records in the body.
    total: u32,
    /// The number of records that would be rejected.
    rejected: u32,
    /// The number of records that meet `skip_when`. Absent unless the dataset has that setting.
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<u32>,
    /// The items as plain JSON, without their tags.
    #[schema(value_type = Vec<Object>, example = json!([
        {"pk": "DEVICE#a1", "sk": "2026-03-01T10:00:00.000Z", "score": 0.75}
    ]))]
    items: Vec<Box<RawValue>>,
    /// The keys of the rows that meet `delete_when`. Absent if empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<Object>, required = false)]
    deletes: Vec<Box<RawValue>>,
    /// The kind of each entry of `items`. Absent unless the dataset lists kinds.
    #[serde(default, rename = "itemKinds", skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    item_kinds: Vec<String>,
    /// The kind of each entry of `deletes`. Absent unless the dataset lists kinds.
    #[serde(default, rename = "deleteKinds", skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    delete_kinds: Vec<String>,
    errors: Vec<RowProblem>,
    /// `items`, `deletes` or `errors` was cut short at a megabyte. The counts are still whole.
    truncated: bool,
    /// The warnings that the receipt would have. Absent if empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<Warning>,
    /// Why the request would be stopped before any row is written. Absent if it would not be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(required = false, nullable = false)]
    error: Option<PayloadError>,
    #[serde(skip)]
    pub(super) write_units: u64,
    #[serde(skip)]
    item_bytes: usize,
    #[serde(skip)]
    error_bytes: usize,
    /// The body would be a snapshot, and every row so far has a readable key.
    #[serde(skip)]
    is_whole_snapshot: bool,
}

/// A [`Validation`] as a client reads it, which also accepts the codes of a later release.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ValidationReply {
    pub total: u32,
    pub rejected: u32,
    pub skipped: Option<u32>,
    pub items: Vec<Box<RawValue>>,
    pub deletes: Vec<Box<RawValue>>,
    pub item_kinds: Vec<String>,
    pub delete_kinds: Vec<String>,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    part: Option<String>,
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
    /// Starts a validation with the warnings and the error of the whole body. The part of
    /// `conclusion` that concerns single rows is moved into `context`, where the mapper uses it.
    pub fn begin(
        schema: &Schema,
        (manifest, summary): (&Manifest, &BodySummary),
        conclusion: Conclusion,
        context: &mut RequestContext,
    ) -> Self {
        context.whole_body_facts = conclusion.whole_body_facts;
        Self {
            total: if conclusion.refusal.is_some() { summary.total } else { 0 },
            skipped: schema.has_skip_when().then_some(0),
            warnings: conclusion.warnings,
            error: conclusion.refusal.map(PayloadError::from),
            is_whole_snapshot: manifest.snapshot().is_some() && summary.may_be_a_snapshot(),
            ..Self::default()
        }
    }

    /// Returns whether a check would stop the request, in which case no row needs to be added.
    pub fn is_stopped(&self) -> bool {
        self.error.is_some()
    }

    /// Maps one row, and adds its items or its errors.
    pub fn add_row(
        &mut self,
        schema: &Schema,
        context: &RequestContext,
        row: u32,
        record: &Record,
    ) {
        let mapper = Mapper::new(schema, context);
        let (items, mut warnings) = mapper.map_and_warn(row, record);
        if self.is_whole_snapshot
            && matches!(&items, Err(NoItem::Rejected(error)) if error.failed_check().is_none())
            && let Err(error) = mapper.keys_of(record)
        {
            let warning = snapshot::unreadable_key(row, record, &error);
            if schema.allowed_checks(&[]).receipt_shows(&warning) {
                warnings.push(warning);
            }
            self.is_whole_snapshot = false;
        }
        for warning in &warnings {
            warning.add_to(&mut self.warnings);
        }

        self.total += 1;
        match items {
            Ok(items) => {
                for item in items.iter().flat_map(Item::with_children) {
                    self.write_units += u64::from(item.write_units());
                    if self.item_bytes <= VALIDATION_BYTES {
                        self.add_item(item.action, item_json(item), item.key.kind.name.clone());
                    }
                }
            }
            Err(NoItem::Skipped) => *self.skipped.get_or_insert(0) += 1,
            Err(NoItem::Rejected(error)) => {
                self.rejected += 1;
                if self.error_bytes <= VALIDATION_BYTES {
                    let errors = mapper.all_errors(error.clone(), record);
                    let RowError { code, field, column, message, hint, .. } = error;
                    self.add_problem(RowProblem {
                        row,
                        line: record.line,
                        part: record.part.as_deref().map(Into::into),
                        key: key_of(mapper, record),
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

    /// Appends the validation of the body's next part.
    pub fn extend(&mut self, later: Self) {
        self.total += later.total;
        self.rejected += later.rejected;
        self.skipped = later.skipped.map(|rows| rows + self.skipped.unwrap_or(0));
        let (mut item_kinds, mut delete_kinds) =
            (later.item_kinds.into_iter(), later.delete_kinds.into_iter());
        for json in later.items {
            self.add_item(Action::Upsert, json, item_kinds.next());
        }
        for json in later.deletes {
            self.add_item(Action::DeleteByRow, json, delete_kinds.next());
        }
        for problem in later.errors {
            self.add_problem(problem);
        }
        for warning in &later.warnings {
            warning.add_to(&mut self.warnings);
        }
        self.truncated |= later.truncated;
        self.error = later.error;
    }

    fn add_item(&mut self, action: Action, json: Box<RawValue>, kind: Option<String>) {
        self.item_bytes += json.get().len() + kind.as_ref().map_or(0, String::len);
        if self.item_bytes > VALIDATION_BYTES {
            self.truncated = true;
        } else if action == Action::Upsert {
            self.items.push(json);
            self.item_kinds.extend(kind);
        } else {
            self.deletes.push(json);
            self.delete_kinds.extend(kind);
        }
    }

    fn add_problem(&mut self, problem: RowProblem) {
        self.error_bytes += to_json(&problem).len();
        if self.error_bytes > VALIDATION_BYTES {
            self.truncated = true;
        } else {
            self.errors.push(problem);
        }
    }
}
