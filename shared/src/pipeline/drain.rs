//! Works through a dataset's pending payloads. Small and large ones go side by side, so that a
//! huge payload never holds up the rest.

use std::{
    cell::{Cell, RefCell},
    collections::{HashSet, VecDeque},
    time::Duration,
};

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::{Notify, Semaphore};

use super::{
    Selection,
    backlog::Pending,
    large::After,
    shift::Shift,
    small::{GROUP_REQUESTS, SMALL_BYTES},
};
use crate::store::{
    StoreError,
    keys::{PayloadKey, pending_prefix},
};

/// How long a large payload is worked on while another waits.
const LARGE_TURN: Duration = Duration::from_secs(10);
/// How often new arrivals are looked for while large payloads keep the run alive.
pub(super) const RELIST: Duration = Duration::from_secs(5);

/// Which of a dataset's payloads to take.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub selection: &'a Selection,
    pub filter: &'a dyn Fn(&Pending) -> bool,
}

/// The large payloads of one drain.
struct LargeQueue {
    waiting: RefCell<VecDeque<Pending>>,
    /// A permit for each that is waiting. Closing it sends the workers home.
    ready: Semaphore,
    seen: RefCell<HashSet<PayloadKey>>,
    /// Waiting or being worked on.
    open: Cell<usize>,
    emptied: Notify,
}

impl LargeQueue {
    fn add(&self, pending: Pending) {
        if self.seen.borrow_mut().insert(pending.key.clone()) {
            self.open.set(self.open.get() + 1);
            self.push(pending);
        }
    }

    fn push(&self, pending: Pending) {
        self.waiting.borrow_mut().push_back(pending);
        self.ready.add_permits(1);
    }

    async fn next(&self) -> Option<Pending> {
        self.ready.acquire().await.ok()?.forget();
        self.waiting.borrow_mut().pop_front()
    }

    fn close_one(&self) {
        self.open.set(self.open.get() - 1);
        if self.open.get() == 0 {
            self.emptied.notify_waiters();
        }
    }
}

impl Shift<'_> {
    pub async fn drain(&self, scope: Scope<'_>) {
        let large = LargeQueue {
            waiting: RefCell::default(),
            ready: Semaphore::new(0),
            seen: RefCell::default(),
            open: Cell::new(0),
            emptied: Notify::new(),
        };
        let small = async {
            loop {
                self.drain_small(scope, &large)
                    .await
                    .unwrap_or_else(|error| self.problem(None, error));
                if large.open.get() == 0
                    || self
                        .until_over(tokio::time::timeout(RELIST, large.emptied.notified()))
                        .await
                        .is_none_or(|emptied| emptied.is_ok())
                {
                    break;
                }
            }
            large.ready.close();
            if large.open.get() > 0 {
                self.leave_unfinished();
            }
        };
        let workers = (0..self.jobs.div_ceil(2)).map(|_| self.work_off(&large));
        futures::join!(small, futures::future::join_all(workers));
    }

    /// The pending payloads in scope, a page at a time, in order of arrival.
    pub fn pages<'s>(
        &'s self,
        scope: Scope<'s>,
    ) -> impl futures::Stream<Item = Result<Vec<Pending>, StoreError>> + 's {
        let listing = self
            .bucket()
            .list(pending_prefix(&self.dataset.name))
            .after(scope.selection.first_id());
        stream::try_unfold(listing, move |mut listing| async move {
            let Some(page) = listing.next_page().await? else { return Ok(None) };
            let in_scope = |pending: &Pending| {
                scope.selection.has_request(pending.key.request.id) && (scope.filter)(pending)
            };
            Ok(Some((
                page.objects.iter().filter_map(Pending::of).filter(in_scope).collect(),
                listing,
            )))
        })
    }

    async fn drain_small(&self, scope: Scope<'_>, large: &LargeQueue) -> Result<(), StoreError> {
        let groups = self.pages(scope).map_ok(|page| {
            let (small, others): (Vec<_>, Vec<_>) = page.into_iter().partition(|pending| {
                pending.size <= SMALL_BYTES && !large.seen.borrow().contains(&pending.key)
            });
            others.into_iter().for_each(|pending| large.add(pending));
            stream::iter(groups_of(small)).map(Ok)
        });
        let in_time = groups.try_flatten().take_while(|_| {
            if self.is_over() {
                self.leave_unfinished();
            }
            std::future::ready(!self.is_over())
        });
        // An error ends the listing, and the groups in flight still commit.
        let failure = RefCell::new(Ok(()));
        let work = async |group: Result<Vec<Pending>, StoreError>| match group {
            Ok(group) => {
                self.drain_any(&group).await.into_iter().for_each(|pending| large.add(pending))
            }
            Err(error) => *failure.borrow_mut() = Err(error),
        };
        in_time.for_each_concurrent(self.jobs, &work).await;
        failure.into_inner()
    }

    /// Drains a group of small payloads, and gives back those that are large after all.
    pub async fn drain_any(&self, group: &[Pending]) -> Vec<Pending> {
        self.drain_group(group).boxed_local().await.unwrap_or_else(|error| {
            self.problem(None, error);
            Vec::new()
        })
    }

    async fn work_off(&self, large: &LargeQueue) {
        while let Some(pending) = large.next().await {
            if self.is_over() {
                self.leave_unfinished();
                return;
            }
            let turn = LARGE_TURN.min(self.deadline.time_to_write() / 3);
            match self.drain_large(&pending, turn, || !large.waiting.borrow().is_empty()).await {
                After::Yielded => large.push(pending),
                After::Done => large.close_one(),
            }
        }
    }

    /// Gives one payload of either size a single turn, with nothing else of its dataset beside it.
    pub async fn drain_alone(&self, pending: &Pending) {
        if pending.size > SMALL_BYTES
            || !self.drain_any(std::slice::from_ref(pending)).await.is_empty()
        {
            self.drain_large(pending, Duration::ZERO, || true).await;
        }
    }
}

pub(super) fn groups_of(small: Vec<Pending>) -> Vec<Vec<Pending>> {
    let (mut groups, mut bytes) = (Vec::<Vec<Pending>>::new(), 0);
    for pending in small {
        bytes += pending.size;
        match groups.last_mut() {
            Some(group) if group.len() < GROUP_REQUESTS && bytes <= SMALL_BYTES => {
                group.push(pending)
            }
            _ => {
                bytes = pending.size;
                groups.push(vec![pending]);
            }
        }
    }
    groups
}
