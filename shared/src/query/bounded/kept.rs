//! Rows in their own columns, and their errors by cause.

use std::{cmp::Reverse, collections::BTreeMap};

use serde_json::value::RawValue;

use super::{Bounded, SET_ASIDE_OBJECTS};
use crate::{
    model::{
        codes::Code,
        ids::{DatasetName, RequestId, RequestRef},
        receipt::{Receipt, RowState},
    },
    payload::Content,
    query::{RowView, problems::Fault, rows},
    run::Selection,
    store::{StoreError, bucket::keys::SetAside},
    value::json::{Node, members_in_order},
};

const ROWS_A_PAGE: u16 = 50;
/// Causes are told from a page of rows of so many requests.
const SAMPLED_REQUESTS: usize = 10;
const KEPT: [RowState; 2] = [RowState::Rejected, RowState::Retrying];

pub struct KeptRow {
    pub row: u32,
    pub line: Option<u32>,
    pub state: RowState,
    /// None unless the row is kept.
    pub cells: Vec<Cell>,
    pub errors: Vec<Cause>,
}

pub struct Cell {
    pub name: String,
    pub text: String,
    pub is_wrong: bool,
}

/// One error, or those with one code and field, with the words of the first.
#[derive(Clone)]
pub struct Cause {
    pub code: &'static str,
    pub field: Option<String>,
    pub message: String,
    pub hint: Option<String>,
    pub rows: u64,
    pub requests: Vec<RequestId>,
}

/// An object's members, or any other value as one cell. Numbers keep their spelling.
pub fn cells_of(json: &RawValue) -> Vec<Cell> {
    let cell = |name: &str, json: &RawValue| {
        let text = match Node::of(json) {
            Ok(Node::String(text)) => text.into_owned(),
            _ => json.get().lines().map(str::trim).collect(),
        };
        Cell { name: name.into(), text, is_wrong: false }
    };
    match members_in_order(json) {
        Some(members) => members.iter().map(|(name, json)| cell(name, json)).collect(),
        None => vec![cell("(record)", json)],
    }
}

impl Bounded<'_> {
    /// A page of a request's rows in these states from position `from`, and where the next starts.
    pub async fn rows(
        self,
        receipt: &Receipt,
        states: &[RowState],
        from: u32,
    ) -> Result<(Vec<KeptRow>, Option<u32>), StoreError> {
        let Receipt { dataset, sender, request_id: id, .. } = receipt;
        self.rows_of(
            &RequestRef { dataset: dataset.clone(), sender: sender.clone(), id: *id },
            states,
            from,
        )
        .await
    }

    async fn rows_of(
        self,
        request: &RequestRef,
        states: &[RowState],
        from: u32,
    ) -> Result<(Vec<KeptRow>, Option<u32>), StoreError> {
        let (views, next) =
            rows(self.0, request, states, from, ROWS_A_PAGE).await?.unwrap_or_default();
        Ok((views.into_iter().map(|view| self.in_columns(request, view)).collect(), next))
    }

    fn in_columns(self, request: &RequestRef, view: RowView) -> KeptRow {
        let cell =
            |name: &str, text: &str| Cell { name: name.into(), text: text.into(), is_wrong: false };
        let mut cells = match view.record.as_ref().map(|record| &record.content) {
            None => Vec::new(),
            Some(Content::Json(json)) => cells_of(json),
            Some(Content::Cells(cells)) => {
                cells.named().map(|(name, text)| cell(name, text)).collect()
            }
            Some(Content::Misfit(cells)) => {
                let name = |at: usize| cells.names.get(at).filter(|name| !name.is_empty()).cloned();
                let named =
                    |(at, text)| cell(&name(at).unwrap_or(format!("(cell {})", at + 1)), text);
                cells.texts().enumerate().map(named).collect()
            }
        };
        let schema = self.0.settings.datasets.get(&request.dataset).map(|dataset| &dataset.schema);
        for cell in &mut cells {
            let reads = |wrong: &str| {
                schema.is_some_and(|it| {
                    it.fields_of_column(&cell.name).any(|field| field.name == wrong)
                })
            };
            let mut wrong = view.errors.iter().filter_map(|error| error.field.as_deref());
            cell.is_wrong = wrong.any(|wrong| wrong == cell.name || reads(wrong));
        }
        let cause = |Fault { code, field, column, message, hint }| Cause {
            code: code.as_str(),
            field: column.or(field),
            message,
            hint,
            rows: 1,
            requests: vec![request.id],
        };
        KeptRow {
            row: view.row,
            line: view.line,
            state: view.state,
            cells,
            errors: view.errors.into_iter().map(cause).collect(),
        }
    }

    /// The causes in a sample of the kept rows, the commonest first.
    pub async fn causes(self, dataset: &DatasetName) -> Result<Vec<Cause>, StoreError> {
        let mut causes = BTreeMap::<_, Cause>::new();
        for request in self
            .with_kept_rows(dataset, &Selection::default())
            .await?
            .0
            .into_iter()
            .take(SAMPLED_REQUESTS)
        {
            for error in
                self.rows_of(&request, &KEPT, 0).await?.0.into_iter().flat_map(|row| row.errors)
            {
                let same = causes
                    .entry((error.code, error.field.clone()))
                    .or_insert(Cause { rows: 0, ..error });
                same.rows += 1;
                same.requests.extend((!same.requests.contains(&request.id)).then_some(request.id));
            }
        }
        let mut causes = Vec::from_iter(causes.into_values());
        causes.sort_by_key(|cause| Reverse(cause.rows));
        Ok(causes)
    }

    /// Newest first, and whether there may be more.
    pub(super) async fn with_kept_rows(
        self,
        dataset: &DatasetName,
        selection: &Selection,
    ) -> Result<(Vec<RequestRef>, bool), StoreError> {
        let (mut requests, mut has_more) = (BTreeMap::new(), false);
        for kind in [SetAside::Failed, SetAside::Rejected] {
            let (census, more) =
                self.0.ledger().first_census(kind, dataset, selection, SET_ASIDE_OBJECTS).await?;
            requests.extend(census.requests.into_iter().map(|request| (request.id, request)));
            has_more |= more;
        }
        Ok((requests.into_values().rev().collect(), has_more))
    }
}
