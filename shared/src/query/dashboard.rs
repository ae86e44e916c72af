//! One page of the console's overview: the datasets that most need attention, and their recent
//! rows.

use forebay_format::model::{
    ids::{DatasetName, RequestId},
    receipt::RowCounts,
};
use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};

use super::{
    budget::{Queries, QueryFuture},
    overview::DatasetOverview,
    request_index::{IndexedRequest, RequestIndex},
    undelivered::Undelivered,
};
use crate::{
    jobs::inbox::InboxOverview,
    runtime::Selection,
    store::{
        StoreError,
        state::{chunk::chunks_of, refusals::Refusals},
    },
};

const DATASETS_PER_PAGE: usize = 15;
const TIMELINE_LENGTH: SignedDuration = SignedDuration::from_hours(24);
/// A timeline covers at most this many senders, and this many requests of each.
const TIMELINE_SENDERS: usize = 60;
const TIMELINE_REQUESTS: u16 = 199;
/// The receipt of a request with several chunks takes a call of its own, so a timeline has few of
/// them.
const TIMELINE_LARGE_REQUESTS: usize = 20;

pub struct Dashboard {
    /// The number of datasets on all pages.
    pub total: usize,
    /// The number of datasets on other pages that are stopped or have something set aside. Such
    /// datasets are listed first.
    pub needing_attention_elsewhere: usize,
    /// No dataset has had a request.
    pub is_unused: bool,
    pub datasets: Vec<DatasetOverview>,
    pub has_next: bool,
    /// The timeline covers only this page's datasets.
    pub timeline: Timeline,
    pub refusals: Vec<Refusals>,
    pub undelivered: Vec<Undelivered>,
    pub inbox: InboxOverview,
}

/// The row counts of every request that arrived in a period, newest first.
pub struct Timeline {
    pub since: Timestamp,
    pub until: Timestamp,
    pub requests: Vec<(Timestamp, RowCounts)>,
    /// This is false if the datasets have too many senders for the timeline to cover them all.
    pub has_all_senders: bool,
}

impl<'a> Queries<'a> {
    /// Returns one page of all datasets, or of the given dataset alone. `page` counts from 0.
    pub fn dashboard(self, only: Option<&DatasetName>, page: usize) -> QueryFuture<'a, Dashboard> {
        let selection = Selection { dataset: only.cloned(), ..Selection::default() };
        let reading = async move {
            let selection = &selection;
            let mut all = self.health(selection).await?;
            all.sort_by_key(|health| {
                (!health.is_stopped, !health.needs_attention(), !health.has_pending)
            });
            let total = all.len();
            let is_unused = all.iter().all(|health| health.is_unused());
            let first = page.saturating_mul(DATASETS_PER_PAGE).min(total);
            let shown = Vec::from_iter(all.drain(first..total.min(first + DATASETS_PER_PAGE)));
            let needing_attention_elsewhere =
                all.iter().filter(|health| health.needs_attention()).count();
            let names = Vec::from_iter(shown.iter().map(|health| health.dataset.clone()));
            let (datasets, timeline, refusals, undelivered, inbox) = futures::try_join!(
                self.count_all(shown, selection),
                self.timeline(&names),
                self.refusals(selection),
                self.undelivered(selection),
                self.inbox(selection),
            )?;
            let has_next = first.saturating_add(DATASETS_PER_PAGE) < total;
            Ok(Dashboard {
                total,
                needing_attention_elsewhere,
                is_unused,
                datasets,
                has_next,
                timeline,
                refusals,
                undelivered,
                inbox,
            })
        };
        reading.boxed()
    }

    /// The timeline goes back a day, or only as far as one call for each sender shows every
    /// request.
    async fn timeline(self, datasets: &[DatasetName]) -> Result<Timeline, StoreError> {
        let until = self.deployment.clock.now();
        let start = RequestId::before(until - TIMELINE_LENGTH);
        let mut partitions = Vec::from_iter(
            datasets.iter().flat_map(|name| self.partitions_in_settings(Some(name))),
        );
        let is_added = |sender: &_| self.deployment.settings.sender(sender).is_none();
        for (end, partition) in &self.active_partitions(None).await? {
            if *end > start && datasets.contains(&partition.0) && is_added(&partition.1) {
                partitions.push(partition.clone());
            }
        }
        let has_all_senders = partitions.len() <= TIMELINE_SENDERS;
        let mut index = RequestIndex::new(self, start..RequestId::before(Timestamp::MAX), None);
        index
            .add_receipts(
                partitions.into_iter().take(TIMELINE_SENDERS).collect(),
                TIMELINE_REQUESTS,
            )
            .await?;

        let since = index.complete_from().unwrap_or(start).received_at();
        let mut timeline = Timeline { since, until, requests: Vec::new(), has_all_senders };
        let ledger = self.deployment.ledger();
        let mut large_requests = 0;
        while let Some(IndexedRequest { request, head, .. }) = index.next_without_calls() {
            let Ok(head) = head else { continue };
            let arrival = request.id.received_at();
            if chunks_of(head.total) > 1 {
                large_requests += 1;
            }
            if let Some(rows) =
                ledger.listed_receipt(&request, Ok(head)).await?.and_then(|receipt| receipt.rows)
            {
                timeline.requests.push((arrival, rows));
            }
            if large_requests == TIMELINE_LARGE_REQUESTS {
                timeline.since = arrival;
                break;
            }
        }
        Ok(timeline)
    }
}
