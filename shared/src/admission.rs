//! Decides whether a body that has been inspected may be written.
//!
//! The checks are in `mapping/inspection/`. One of them needs the columns of the sender's last
//! table, which this keeps in the state table.

use std::collections::HashMap;

use tokio::sync::Mutex;

use crate::{
    config::Dataset,
    mapping::inspection::{Conclusion, Inspection},
    model::ids::{RequestRef, SenderName},
    payload::{BodySummary, Manifest},
    store::{
        StoreError,
        state::{StateTable, columns::LastColumns},
    },
};

pub struct Admission<'a> {
    state: &'a StateTable,
    dataset: &'a Dataset,
    /// A run reads each sender's only once, since it holds the dataset's lease.
    last_columns: Mutex<HashMap<SenderName, Option<LastColumns>>>,
}

/// Whether a body is really sent, or only tried.
#[derive(Clone, Copy, PartialEq)]
pub enum Sending {
    Real,
    DryRun,
}

impl<'a> Admission<'a> {
    pub fn new(state: &'a StateTable, dataset: &'a Dataset) -> Self {
        Self { state, dataset, last_columns: Mutex::default() }
    }

    pub async fn conclude(
        &self,
        request: &RequestRef,
        (manifest, summary): (&Manifest, &BodySummary),
        inspection: Inspection,
        sending: Sending,
    ) -> Result<Conclusion, StoreError> {
        let schema = &self.dataset.schema;
        // A replay's body was compared with its predecessor when it arrived.
        let Some(columns) = inspection.columns().filter(|_| manifest.replay_of.is_none()) else {
            return Ok(inspection.conclude(schema, request, manifest, summary, None));
        };
        let mut known = self.last_columns.lock().await;
        if !known.contains_key(&request.sender) {
            known.insert(request.sender.clone(), self.state.last_columns(request).await?);
        }
        let last = known.entry(request.sender.clone()).or_default();
        // A file that arrived before the last change may well lack a column that came with it.
        let is_latest = last.as_ref().is_none_or(|last| last.since <= request.id);
        let earlier = last.as_ref().filter(|_| is_latest).map(|last| &last.columns);
        let is_changed = earlier != Some(&columns);
        let conclusion = inspection.conclude(schema, request, manifest, summary, earlier);
        let is_written = sending == Sending::Real && conclusion.refusal.is_none();
        if is_written && is_latest && is_changed && !summary.is_correction {
            let changed = LastColumns { since: request.id, columns };
            self.state.put_last_columns(request, &changed).await?;
            *last = Some(changed);
        }
        Ok(conclusion)
    }
}
