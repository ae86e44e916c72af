//! Decides whether a body that has been inspected may be written.
//!
//! The checks are in `mapping/inspection/`. One of them needs the columns of the sender's last
//! table, which this keeps in the state table.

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
    /// A run reads each sender's only once, and so misses what a worker beside it stores meanwhile.
    last_columns: Mutex<HashMap<SenderName, Option<LastColumns>>>,
}

impl<'a> BodyChecks<'a> {
    pub fn new(state: &'a StateTable, dataset: &'a Dataset) -> Self {
        Self { state, dataset, last_columns: Mutex::default() }
    }

    /// This stores nothing, so that it serves a dry run too.
    pub async fn conclude(
        &self,
        request: &RequestRef,
        (manifest, summary): (&Manifest, &BodySummary),
        inspection: Inspection,
    ) -> Result<Conclusion, StoreError> {
        // A replay's body was compared with its predecessor when it arrived.
        let columns = inspection.columns().filter(|_| manifest.replay_of.is_none());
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
        Ok(Conclusion { columns: columns.filter(|_| !summary.is_error_file), ..conclusion })
    }

    /// Takes in the `columns` of a conclusion, once it is known whether the table `is_written`.
    pub async fn remember(
        &self,
        request: &RequestRef,
        columns: Option<ColumnSet>,
        is_written: bool,
    ) -> Result<(), StoreError> {
        let Some(columns) = columns else { return Ok(()) };
        let mut known = self.last_columns.lock().await;
        let last = known.entry(request.sender.clone()).or_default();
        let changed = match is_written {
            true => LastColumns::after(last.as_ref(), request.id, columns),
            false => last.as_ref().and_then(|last| last.after_stopping(&columns)),
        };
        if let Some(changed) = changed {
            self.state.put_last_columns(request, &changed).await?;
            *last = Some(changed);
        }
        Ok(())
    }
}
