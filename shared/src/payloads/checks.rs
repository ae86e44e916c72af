//! Decides whether a body that has been inspected may be written.
//!
//! The checks are in `format/src/map/inspection/`. One of them needs the columns of the last table
//! that the sender sent, which this module keeps in the state table.

use std::collections::HashMap;

use forebay_format::{
    map::inspection::{ColumnSet, Conclusion, Inspection},
    model::ids::{RequestRef, SenderName},
    read::{BodySummary, Manifest},
    settings::Dataset,
};
use tokio::sync::Mutex;

use crate::store::{
    StoreError,
    state::{StateTable, columns::LastColumns},
};

pub struct BodyChecks<'a> {
    state: &'a StateTable,
    dataset: &'a Dataset,
    /// A run reads each sender's last columns only once, and so misses what another worker stores
    /// meanwhile.
    last_columns: Mutex<HashMap<SenderName, Option<LastColumns>>>,
}

impl<'a> BodyChecks<'a> {
    pub fn new(state: &'a StateTable, dataset: &'a Dataset) -> Self {
        Self { state, dataset, last_columns: Mutex::default() }
    }

    /// Returns the result of the checks for a body. This stores nothing, so a dry run can use it
    /// too.
    pub async fn conclude(
        &self,
        request: &RequestRef,
        (manifest, summary): (&Manifest, &BodySummary),
        inspection: Inspection,
    ) -> Result<Conclusion, StoreError> {
        // A replay's columns were compared with the sender's previous table when the original
        // arrived.
        let columns = if manifest.replay_of.is_none() { inspection.columns() } else { None };
        let mut expected = None;
        if columns.is_some() {
            let mut known = self.last_columns.lock().await;
            if !known.contains_key(&request.sender) {
                known.insert(request.sender.clone(), self.state.last_columns(request).await?);
            }
            expected = known[&request.sender].as_ref().map(|last| last.expected_of(request.id));
        }
        let schema = &self.dataset.schema;
        let conclusion = inspection.conclude(schema, request, manifest, summary, expected.as_ref());
        let columns = if summary.is_error_file { None } else { columns };
        Ok(Conclusion { columns, ..conclusion })
    }

    /// Updates the sender's stored columns with the `columns` of a conclusion. `is_written` says
    /// whether the body's rows will be written, or the request is stopped.
    pub async fn remember_columns(
        &self,
        request: &RequestRef,
        columns: Option<ColumnSet>,
        is_written: bool,
    ) -> Result<(), StoreError> {
        let Some(columns) = columns else { return Ok(()) };
        let mut known = self.last_columns.lock().await;
        let last = known.entry(request.sender.clone()).or_default();
        let changed = if is_written {
            LastColumns::after(last.as_ref(), request.id, columns)
        } else {
            last.as_ref().and_then(|last| last.after_stopping(&columns))
        };
        if let Some(changed) = changed {
            self.state.put_last_columns(request, &changed).await?;
            *last = Some(changed);
        }
        Ok(())
    }
}
