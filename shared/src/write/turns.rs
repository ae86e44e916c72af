//! Makes senders take turns at the limiter, and holds each to its own cap.
//!
//! Work for one sender runs [`during`](SenderTurn::during) that sender's turn, and the limiter finds the
//! turn in a task-local value. Every call that the work leads to is therefore covered, such as a child's
//! write or a snapshot's removal.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use forebay_format::model::ids::SenderName;
use tokio::sync::{Mutex, MutexGuard};

use super::{cap::Cap, send_deadline::SendDeadline};
use crate::{
    runtime::DatasetTask,
    store::{StoreError, state::leases::RateKey},
};

tokio::task_local! {
    static CURRENT: Arc<SenderTurn>;
}

/// One sender's state in one task. The default is for a sender without settings, or for several together.
#[derive(Default)]
pub struct SenderTurn {
    /// Only the call that holds this lock waits at the limiter, so each sender has one place in that line.
    next_call: Mutex<()>,
    cap: Option<Cap>,
    is_paused: AtomicBool,
    /// The sender's last request is recorded in the state table.
    pub has_activity_item: bool,
}

impl SenderTurn {
    pub fn during<F: Future>(self: Arc<Self>, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    pub(super) fn current() -> Option<Arc<Self>> {
        CURRENT.try_with(Arc::clone).ok()
    }

    /// Returns the sender's cap, in write units a second.
    pub fn rate(&self) -> Option<f64> {
        self.cap.as_ref().map(|cap| cap.units_per_second)
    }

    pub fn is_paused(&self) -> bool {
        self.is_paused.load(Relaxed)
    }

    /// Waits until this call is the sender's next, and is within its cap.
    pub(super) async fn admit(
        &self,
        send_deadline: &SendDeadline,
        units: u32,
    ) -> Result<MutexGuard<'_, ()>, StoreError> {
        let place = self.next_call.lock().await;
        if let Some(cap) = &self.cap {
            Box::pin(cap.admit(send_deadline, units)).await?;
        }
        Ok(place)
    }
}

/// The turns of the senders that a task has met.
pub struct SenderTurns<'a> {
    task: &'a DatasetTask<'a>,
    known: parking_lot::Mutex<HashMap<SenderName, Arc<SenderTurn>>>,
    ignores_pauses: AtomicBool,
}

impl<'a> SenderTurns<'a> {
    pub(super) fn new(task: &'a DatasetTask<'a>) -> Self {
        Self { task, known: parking_lot::Mutex::default(), ignores_pauses: AtomicBool::new(false) }
    }

    /// This is for a cancel, which rejects rows and writes none.
    pub fn ignore_pauses(&self) {
        self.ignores_pauses.store(true, Relaxed);
    }

    /// Returns a sender's turn. Each call also finds out whether the sender has been paused, which then
    /// lasts for the rest of the task.
    pub async fn look_up(&self, name: &SenderName) -> Result<Arc<SenderTurn>, StoreError> {
        let sender = self.task.senders.find(name).await?;
        let new = || {
            let Some(sender) = &sender else { return Arc::default() };
            let key = RateKey::Sender(name.clone());
            Arc::new(SenderTurn {
                cap: sender.max_writes_per_second.map(|rate| Cap::new(self.task, key, rate)),
                has_activity_item: sender.is_added || sender.expect_every.is_some(),
                ..SenderTurn::default()
            })
        };
        let turn = self.known.lock().entry(name.clone()).or_insert_with(new).clone();
        if sender.is_some_and(|sender| sender.is_paused) && !self.ignores_pauses.load(Relaxed) {
            turn.is_paused.store(true, Relaxed);
        }
        Ok(turn)
    }

    /// Returns the turn of a sender that has been looked up.
    pub fn of(&self, name: &SenderName) -> Arc<SenderTurn> {
        self.known.lock().get(name).cloned().unwrap_or_default()
    }
}
