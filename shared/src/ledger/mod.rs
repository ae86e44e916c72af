//! The record of where each row is: chunks in the state table, and the objects they point to.
//!
//! A row's state changes in one way only, for process, retry, redrive and discard alike. The
//! caller describes the change as an [`Edit`], [`Ledger::commit`] stores it, and
//! [`Ledger::delete_stale`] removes the objects that it has replaced.

mod clean_up;
mod commit;
mod counts;
mod discards;
mod edit;
mod envelopes;
#[cfg(test)]
mod examples;
mod expiry;
mod lines;
mod outbox;
mod payload_role;
mod preview;
mod receipts;
mod replays;
pub mod set_aside;
#[cfg(test)]
mod tests;

use forebay_format::{
    model::clock::Clock,
    settings::{Environment, Settings},
};

use crate::{
    runtime::Scheduler,
    store::{
        Stores,
        bucket::Bucket,
        senders::Senders,
        state::{StateTable, outbox::Destination},
    },
};
pub use clean_up::Stale;
pub use commit::Committed;
pub use counts::SetAsideCounts;
pub use edit::{Decision, Edit, KeyDigests, PayloadFacts};
use envelopes::Envelopes;
pub use lines::SetAsideRow;
pub use outbox::GIVEN_UP_KEPT;
pub use payload_role::PayloadRole;
pub use preview::HeldPreview;
pub use replays::{OriginalChunk, WrittenBefore};

pub struct Ledger<'a> {
    bucket: &'a Bucket,
    state: &'a StateTable,
    clock: Clock,
    receipt_days: u16,
    pub archive_days: u16,
    envelopes: Envelopes,
    has_bus: bool,
    settings: &'a Settings,
    senders: Senders<'a>,
    /// The ledger wakes a destination in this scheduler when it queues a notification for it.
    notifier: Option<&'a Scheduler<Destination>>,
}

impl<'a> Ledger<'a> {
    pub fn new(stores: &'a Stores, settings: &'a Settings, clock: Clock) -> Self {
        let Environment { receipt_days, archive_days, .. } = stores.environment;
        Self {
            bucket: stores.bucket(),
            state: stores.state(),
            clock,
            receipt_days,
            archive_days,
            envelopes: Envelopes::default(),
            has_bus: stores.environment.event_bus().is_some(),
            settings,
            senders: stores.senders(settings, clock),
            notifier: None,
        }
    }

    /// Makes the ledger wake `notifier` whenever it queues a notification.
    pub fn waking(self, notifier: &'a Scheduler<Destination>) -> Self {
        Self { notifier: Some(notifier), ..self }
    }
}
