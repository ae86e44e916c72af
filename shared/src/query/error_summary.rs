//! Groups a sample of a dataset's set-aside rows by their errors.

use std::{cmp::Reverse, collections::BTreeMap};

use forebay_format::model::{
    codes::Code,
    errors::RowError,
    ids::{DatasetName, RequestId},
    receipt::RowState,
};
use futures::FutureExt;

use super::budget::{Queries, QueryFuture};
use crate::runtime::Selection;

/// The sample has this many of the newest requests, and this many rows of each.
const SAMPLED_REQUESTS: usize = 10;
const SAMPLED_ROWS: u16 = 50;

/// The errors in the sample that have the same code and the same field.
pub struct ErrorSummary {
    pub example: RowError,
    pub rows: u64,
    pub requests: Vec<RequestId>,
}

impl<'a> Queries<'a> {
    /// Returns the groups of errors, the largest first.
    pub fn error_summary(self, dataset: &'a DatasetName) -> QueryFuture<'a, Vec<ErrorSummary>> {
        let sampling = async move {
            let (failed, rejected) = self.set_aside_counts(dataset, &Selection::default()).await?;
            let mut requests = Vec::from_iter(failed.requests.union(&rejected.requests));
            requests.sort_by_key(|request| Reverse(request.id));
            requests.truncate(SAMPLED_REQUESTS);

            let mut groups = BTreeMap::new();
            for request in requests {
                let states = [RowState::Rejected, RowState::Retrying];
                let page =
                    self.rows_of(request, &states, 0, SAMPLED_ROWS).await?.unwrap_or_default();
                for example in page.rows.into_iter().flat_map(|row| row.errors) {
                    let key = (example.code.as_str(), example.place().map(String::from));
                    let group = groups.entry(key).or_insert(ErrorSummary {
                        example,
                        rows: 0,
                        requests: Vec::new(),
                    });
                    group.rows += 1;
                    if !group.requests.contains(&request.id) {
                        group.requests.push(request.id);
                    }
                }
            }
            let mut groups = Vec::from_iter(groups.into_values());
            groups.sort_by_key(|group| Reverse(group.rows));
            Ok(groups)
        };
        sampling.boxed()
    }
}
