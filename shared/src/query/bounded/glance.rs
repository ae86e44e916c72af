//! Which datasets need a look, and a page of them in detail.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};

use super::{Bounded, PENDING_OBJECTS, SET_ASIDE_OBJECTS};
use crate::{
    inbox::{self, InboxOverview},
    ledger::Census,
    model::{
        ids::{DatasetName, RequestId},
        receipt::RowCounts,
    },
    process::{arrivals, backlog::Backlog},
    query::{
        DatasetOverview, Undelivered, overview::Counted, receipts::listed_receipt, refusals,
        undelivered,
    },
    run::Selection,
    store::{
        StoreError,
        bucket::keys::{PENDING, SetAside},
        state::{chunk::chunks_of, refusals::Refusals, switches::Switches},
    },
};

const DATASETS_A_PAGE: usize = 15;
const TIMELINE: SignedDuration = SignedDuration::from_hours(24);
/// A timeline is of this many senders, and of so many requests of each.
const TIMELINE_SENDERS: usize = 60;
const TIMELINE_REQUESTS: u16 = 200;
/// The receipt of a request of several chunks takes a call of its own.
const TIMELINE_LARGE_REQUESTS: usize = 20;

pub struct Glance {
    pub total: usize,
    /// Those that are stopped, silent, or have something set aside. They come first.
    pub to_look_at: usize,
    pub datasets: Vec<Glimpse>,
    pub has_next: bool,
    /// Of this page's datasets.
    pub timeline: Timeline,
    pub refusals: Vec<Refusals>,
    pub undelivered: Vec<Undelivered>,
    /// Of its first thousand files.
    pub inbox: InboxOverview,
}

pub struct Glimpse {
    pub overview: DatasetOverview,
    pub has_more_pending: bool,
    pub has_more_set_aside: bool,
}

/// The rows of every request that arrived in a span, newest first.
pub struct Timeline {
    pub since: Timestamp,
    pub until: Timestamp,
    pub requests: Vec<(Timestamp, RowCounts)>,
    pub has_all_senders: bool,
}

/// What a few calls tell of every dataset.
struct Signs {
    dataset: DatasetName,
    switches: Switches,
    last: Option<RequestId>,
    /// Whether it has a folder under `pending/`, `failed/` and `rejected/`.
    folders: [bool; 3],
    is_stopped: bool,
}

impl Signs {
    fn needs_a_look(&self) -> bool {
        self.is_stopped || self.folders[1] || self.folders[2]
    }
}

impl Bounded<'_> {
    /// `page` counts from 0.
    pub async fn glance(
        self,
        only: Option<&DatasetName>,
        page: usize,
    ) -> Result<Glance, StoreError> {
        let selection = &Selection { dataset: only.cloned(), ..Selection::default() };
        let mut all = self.signs(selection).await?;
        all.sort_by_key(|signs| (!signs.is_stopped, !signs.needs_a_look(), !signs.folders[0]));
        let (total, to_look_at) =
            (all.len(), all.iter().filter(|signs| signs.needs_a_look()).count());
        let first = page.saturating_mul(DATASETS_A_PAGE);
        let shown = Vec::from_iter(all.into_iter().skip(first).take(DATASETS_A_PAGE));
        let names = Vec::from_iter(shown.iter().map(|signs| signs.dataset.clone()));
        let (datasets, timeline, refusals, undelivered, inbox) = futures::try_join!(
            try_join_all(shown.into_iter().map(|signs| self.glimpse(signs))),
            self.timeline(&names),
            refusals(self.0, selection),
            undelivered(self.0, selection),
            inbox::overview(self.0, selection, 1),
        )?;
        let has_next = first.saturating_add(DATASETS_A_PAGE) < total;
        Ok(Glance { total, to_look_at, datasets, has_next, timeline, refusals, undelivered, inbox })
    }

    async fn signs(self, selection: &Selection) -> Result<Vec<Signs>, StoreError> {
        let (stores, settings) = (&self.0.stores, &self.0.settings);
        let list = |root: &'static str| stores.bucket().list(root).top_level();
        let roots =
            try_join_all([PENDING, SetAside::Failed.root(), SetAside::Rejected.root()].map(list))
                .await?;
        let stored =
            roots.iter().flat_map(|root| &root.folders).filter_map(|name| name.parse().ok());
        let names = BTreeSet::from_iter(settings.dataset_names().cloned().chain(stored));
        let names =
            Vec::from_iter(names.into_iter().filter(|name| selection.has_dataset(name.as_str())));
        let (switches, lasts) = futures::try_join!(
            stores.state().switches_of(&names),
            arrivals::last_seen_in(self.0, &names)
        )?;
        let signs =
            names.into_iter().zip(switches).zip(lasts).map(|((dataset, switches), last)| {
                let folders = [0, 1, 2]
                    .map(|root| roots[root].folders.iter().any(|name| name == dataset.as_str()));
                let is_stopped = settings.datasets.get(&dataset).is_none_or(|known| {
                    let is_silent = arrivals::is_silent(known, last, &switches, self.0.clock.now());
                    switches.paused
                        || if folders[0] { switches.blocked.is_some() } else { is_silent }
                });
                Signs { dataset, switches, last, folders, is_stopped }
            });
        Ok(signs.collect())
    }

    async fn glimpse(self, signs: Signs) -> Result<Glimpse, StoreError> {
        let (Signs { dataset, switches, last, folders, .. }, all) = (signs, &Selection::default());
        let (mut backlog, mut kept) = (
            Backlog { is_whole: true, ..Backlog::default() },
            [(); 2].map(|()| (Census::default(), false)),
        );
        if folders[0] {
            backlog = Backlog::count(self.0, dataset.as_str(), all, PENDING_OBJECTS.into()).await?;
        }
        for (at, kind) in [SetAside::Failed, SetAside::Rejected].into_iter().enumerate() {
            if folders[at + 1] {
                kept[at] =
                    self.0.ledger().first_census(kind, &dataset, all, SET_ASIDE_OBJECTS).await?;
            }
        }
        let ([(failed, more_failed), (rejected, more_rejected)], has_more_pending) =
            (kept, !backlog.is_whole);
        let overview =
            Counted { switches, last, backlog, failed, rejected }.overview(self.0, dataset).await;
        Ok(Glimpse { overview, has_more_pending, has_more_set_aside: more_failed || more_rejected })
    }

    /// It goes back a day, or only as far as it has every request.
    async fn timeline(self, datasets: &[DatasetName]) -> Result<Timeline, StoreError> {
        let (until, pairs) = (
            self.0.clock.now(),
            Vec::from_iter(datasets.iter().flat_map(|name| self.pairs_of(name))),
        );
        let ids = RequestId::before(until - TIMELINE)..RequestId::before(Timestamp::MAX);
        let (heads, horizon) = self
            .newest_heads(
                &pairs[..pairs.len().min(TIMELINE_SENDERS)],
                ids.clone(),
                TIMELINE_REQUESTS,
            )
            .await?;
        let since = horizon.unwrap_or(ids.start).received_at();
        let mut timeline = Timeline {
            since,
            until,
            requests: Vec::new(),
            has_all_senders: pairs.len() <= TIMELINE_SENDERS,
        };
        let mut large = 0;
        for (request, head) in heads.into_values().rev() {
            let (at, Ok(head)) = (request.id.received_at(), head) else { continue };
            large += usize::from(chunks_of(head.total) > 1);
            let rows =
                listed_receipt(self.0, &request, Ok(head)).await?.and_then(|receipt| receipt.rows);
            timeline.requests.extend(rows.map(|rows| (at, rows)));
            if large == TIMELINE_LARGE_REQUESTS {
                return Ok(Timeline { since: at, ..timeline });
            }
        }
        Ok(timeline)
    }
}
