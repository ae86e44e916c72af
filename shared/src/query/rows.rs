//! Reads a request's rows in order, with the records and errors of those that are set aside.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use forebay_format::{
    map::{Mapper, RequestContext},
    model::{
        codes::RowCode,
        errors::RowError,
        ids::{RequestId, RequestRef},
        receipt::{Receipt, RowState},
    },
    read::{Format, Record, folded},
    schema::Schema,
    value::json::pointer_steps,
};
use futures::FutureExt;
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    budget::{Queries, QueryFuture},
    keys::{KeyJson, key_of},
    reply_size::ReplySize,
};
use crate::{
    deployment::Deployment,
    ledger::{Ledger, SetAsideRow},
    store::{
        ErrorClass, StoreError, backoff,
        bucket::keys::SetAside,
        state::chunk::{CHUNK_ROWS, Chunk, chunks_of, positions},
    },
};

/// A page of rows ends early instead of reading more than this many chunks.
const CHUNKS_PER_PAGE: u16 = 1000;

/// One row of a request.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RowView {
    /// The record's position in the request, from 0.
    pub row: u32,
    pub state: RowState,
    /// Where the record starts in the file, or its row in the sheet, from 1. This field and the
    /// following ones are null or empty unless the row is kept for a retry or as rejected.
    #[schema(required, example = 3)]
    pub line: Option<u32>,
    /// The file that has that line, if the request is a folder or a ZIP archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub part: Option<String>,
    /// The item's key attributes, if they can be read.
    #[schema(required, value_type = Option<Object>, example = json!(
        {"pk": "DEVICE#a1", "sk": "2026-03-01T10:01:00.000Z"}
    ))]
    pub(crate) key: Option<KeyJson>,
    /// `code`, `field`, `column`, `message` and `hint` repeat the first entry of `errors`.
    #[schema(required)]
    pub(crate) code: Option<RowCode>,
    #[schema(required, example = "score")]
    pub(crate) field: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) column: Option<String>,
    #[schema(required)]
    pub(crate) message: Option<String>,
    #[schema(required)]
    pub(crate) hint: Option<String>,
    /// The error that the row was set aside with, and the errors of its other fields.
    pub errors: Vec<RowError>,
    /// The record as it was sent. A row of a table is an object of strings.
    #[schema(required, value_type = Value)]
    pub record: Option<Record>,
    /// Present, and true, if `record` is null only because no reply could hold it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    record_too_large: bool,
    #[serde(skip)]
    pub format: Option<Format>,
    /// The request whose arrival ranks the row, and the row's position there.
    #[serde(skip)]
    pub(crate) ranked_as: Option<(RequestId, Option<u32>)>,
}

/// Returns whether one of a row's errors is about the field that reads the named column.
pub(super) fn has_error_in<C>(
    errors: &[RowError<C>],
    column: &str,
    schema: Option<&Schema>,
) -> bool {
    errors.iter().any(|error| {
        // An error inside a member, such as one of a child, has a pointer to its place.
        if let Some(steps) =
            error.column.as_deref().and_then(pointer_steps).filter(|steps| steps.len() > 1)
        {
            return folded(&steps[0]) == folded(column);
        }
        let Some(wrong) = error.field.as_deref() else { return false };
        let mut readers = schema.iter().flat_map(|schema| schema.fields_of_column(column));
        wrong == column || readers.any(|field| field.name == wrong)
    })
}

#[derive(Default)]
pub struct RowPage {
    pub rows: Vec<RowView>,
    /// The position at which the next page starts, or `None` on the last page.
    pub next: Option<u32>,
}

/// A page or a file that accepts rows until it is full.
pub trait RowSink {
    /// Adds a row and returns true, or returns false if the row must go on the next page.
    fn push(&mut self, row: RowView) -> bool;
}

impl<'a> Queries<'a> {
    /// Returns up to `limit` of a request's rows that are in one of `states`, from position `from`
    /// on. Returns `None` if there is no such request.
    pub fn rows(
        self,
        id: RequestId,
        states: &'a [RowState],
        from: u32,
        limit: u16,
    ) -> QueryFuture<'a, Option<RowPage>> {
        let reading = async move {
            let Some(request) = self.locate_receipt(None, id).await? else { return Ok(None) };
            self.rows_of(&request, states, from, limit).await
        };
        reading.boxed()
    }

    /// Returns a page of rows as [`rows`](Self::rows) does, but needs no search for the request,
    /// because the receipt names its dataset and sender.
    pub fn rows_on(
        self,
        receipt: &Receipt,
        states: &'a [RowState],
        from: u32,
        limit: u16,
    ) -> QueryFuture<'a, RowPage> {
        let request = RequestRef {
            dataset: receipt.dataset.clone(),
            sender: receipt.sender.clone(),
            id: receipt.request_id,
        };
        async move { Ok(self.rows_of(&request, states, from, limit).await?.unwrap_or_default()) }
            .boxed()
    }

    pub(crate) async fn rows_of(
        self,
        request: &RequestRef,
        states: &[RowState],
        from: u32,
        limit: u16,
    ) -> Result<Option<RowPage>, StoreError> {
        let mut collector = RowCollector::default();
        let next =
            read(self.deployment, request, states, from, limit.into(), &mut collector).await?;
        Ok(next.map(|NextRow(next)| RowPage { rows: collector.rows, next }))
    }
}

/// The position at which reading continues. It is `None` at the end of the request.
pub struct NextRow(pub Option<u32>);

/// Passes `sink` up to `limit` rows that are in one of `states`, from position `from` on. Returns
/// `None` if there is no such request.
pub async fn read(
    deployment: &Deployment,
    request: &RequestRef,
    states: &[RowState],
    mut from: u32,
    mut limit: usize,
    sink: &mut (dyn RowSink + Send),
) -> Result<Option<NextRow>, StoreError> {
    let ledger = deployment.ledger();
    // A retry may replace an object between the read of its chunk and the read of the object.
    'again: for wait in backoff::lost_race() {
        let Some(head) = ledger.head(request).await? else { return Ok(None) };
        let (chunks, next) = chunks_with(deployment, request, head, states, from, limit).await?;
        for (chunk, rows) in &chunks {
            let mut loaded = LoadedObjects::default();
            for &row in rows {
                if limit > 0 && !load_objects_of(&ledger, chunk, row, &mut loaded).await? {
                    tokio::time::sleep(wait).await;
                    continue 'again;
                }
                if limit == 0
                    || !sink.push(view(deployment, row, chunk.state(row), loaded.rows.remove(&row)))
                {
                    return Ok(Some(NextRow(Some(row))));
                }
                from = row + 1;
                limit -= 1;
            }
        }
        return Ok(Some(NextRow(next)));
    }
    Err(StoreError::new(
        ErrorClass::Transient,
        "Reading a request's rows",
        "a set-aside object is missing",
        "it kept changing, or was deleted by hand",
    ))
}

/// Builds the view of a row. Only a row that is set aside has more than a position and a state.
fn view(
    deployment: &Deployment,
    row: u32,
    state: RowState,
    set_aside: Option<RowWithContext>,
) -> RowView {
    let mut view = RowView {
        row,
        state,
        line: None,
        part: None,
        key: None,
        code: None,
        field: None,
        column: None,
        message: None,
        hint: None,
        errors: Vec::new(),
        record: None,
        record_too_large: false,
        format: None,
        ranked_as: None,
    };
    let Some((context, SetAsideRow { record, error, .. })) = set_aside else { return view };

    let errors = match deployment.settings.datasets.get(&context.request.dataset) {
        Some(dataset) => {
            let mapper = Mapper::new(&dataset.schema, &context);
            view.key = key_of(mapper, &record);
            mapper.all_errors(error.clone(), &record)
        }
        None => vec![error.clone()],
    };
    let RowError { code, field, column, message, hint, .. } = error;
    let position = if context.corrects.is_some() { record.original_row } else { Some(row) };
    RowView {
        ranked_as: Some((context.ranked_as(), position)),
        line: record.line,
        part: record.part.as_deref().map(Into::into),
        code: Some(code),
        field,
        column,
        message: Some(message),
        hint,
        errors,
        record: Some(record),
        format: Some(context.format),
        ..view
    }
}

/// Returns the chunks that have rows in one of `states`, each with the positions of those rows.
///
/// The scan stops once it has more than `limit` rows, or has covered [`CHUNKS_PER_PAGE`] chunks. If
/// it stops before the end of the request, the position at which it stopped is returned too.
async fn chunks_with(
    deployment: &Deployment,
    request: &RequestRef,
    head: Chunk,
    states: &[RowState],
    from: u32,
    limit: usize,
) -> Result<(Vec<(Chunk, Vec<u32>)>, Option<u32>), StoreError> {
    let total = head.total;
    let first = from / CHUNK_ROWS;
    let end = chunks_of(total).min(first.saturating_add(CHUNKS_PER_PAGE.into()));
    let mut found = Vec::new();
    let mut rows = 0;
    let mut index = first;

    // This closure takes the chunks up to the stored chunk `at`, and returns whether the scan goes
    // on. A chunk that is not stored has only waiting rows.
    let mut take = |at: u32, stored: Chunk| {
        while index <= at && index < end && rows <= limit {
            let chunk = if index == at { stored.clone() } else { Chunk::default() };
            let matching: Vec<_> = positions(index, total)
                .filter(|&row| row >= from && states.contains(&chunk.state(row)))
                .collect();
            rows += matching.len();
            if !matching.is_empty() {
                found.push((chunk, matching));
            }
            index += 1;
        }
        index < end && rows <= limit
    };
    if take(0, head) {
        deployment.stores.state().later_chunks(request, first, &mut take).await?;
        take(u32::MAX, Chunk::default());
    }
    Ok((found, (index < chunks_of(total)).then(|| index * CHUNK_ROWS)))
}

/// Reads the objects that may hold `row`. Returns false if one of them no longer exists.
async fn load_objects_of(
    ledger: &Ledger<'_>,
    chunk: &Chunk,
    row: u32,
    loaded: &mut LoadedObjects,
) -> Result<bool, StoreError> {
    let Some(kind) = SetAside::of(chunk.state(row)) else { return Ok(true) };
    for (number, pointer) in chunk.objects.iter().enumerate() {
        let may_hold = pointer.key.kind == kind && (pointer.rows.0..=pointer.rows.1).contains(&row);
        if may_hold && loaded.objects.insert(number) {
            let Some((context, rows)) = ledger.rows_to_map(&pointer.key).await? else {
                return Ok(false);
            };
            loaded.rows.extend(
                rows.into_iter().map(|set_aside| (set_aside.row, (context.clone(), set_aside))),
            );
        }
    }
    Ok(true)
}

type RowWithContext = (Arc<RequestContext>, SetAsideRow);

/// The rows of the objects of one chunk that have been read so far.
#[derive(Default)]
struct LoadedObjects {
    /// The positions of those objects in the chunk's list.
    objects: BTreeSet<usize>,
    rows: BTreeMap<u32, RowWithContext>,
}

#[derive(Default)]
struct RowCollector {
    rows: Vec<RowView>,
    size: ReplySize,
}

impl RowSink for RowCollector {
    fn push(&mut self, mut view: RowView) -> bool {
        if !self.size.try_add(&view) {
            if !self.rows.is_empty() {
                return false;
            }
            // The row would not fit on any page, so it is returned without its record.
            view.record = None;
            view.record_too_large = true;
        }
        self.rows.push(view);
        true
    }
}
