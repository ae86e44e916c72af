//! The record of where each row is: chunks in the state table, and the objects they point to.
//!
//! A row's state changes in one way only, for process, retry, redrive and discard alike. The
//! caller describes the change as an [`Edit`], [`Ledger::commit`] stores it, and
//! [`Ledger::delete_stale`] removes the objects that it has replaced.

mod census;
mod clean_up;
mod commit;
mod discards;
mod edit;
#[cfg(test)]
mod examples;
mod expiry;
mod lines;
mod outbox;
mod payload_role;
mod replays;
pub mod set_aside;
#[cfg(test)]
mod tests;

pub use census::Census;
pub use clean_up::Stale;
pub use commit::Committed;
pub use discards::Rejections;
pub use edit::{Decision, Edit, Reading};
pub use lines::SetAsideRow;
pub use outbox::{GIVEN_UP_KEPT, NoticeBells};
pub use payload_role::PayloadRole;
pub use replays::{OriginalChunk, WrittenBefore};

use crate::{
    config::{Environment, Settings},
    model::clock::Clock,
    store::{Stores, bucket::Bucket, state::StateTable},
};

pub struct Ledger<'a> {
    bucket: &'a Bucket,
    state: &'a StateTable,
    clock: Clock,
    receipt_days: u16,
    archive_days: u16,
    envelopes: set_aside::Envelopes,
    has_bus: bool,
    audience: Option<(&'a Settings, &'a NoticeBells)>,
}

impl<'a> Ledger<'a> {
    pub fn new(stores: &'a Stores, clock: Clock) -> Self {
        let Environment { receipt_days, archive_days, .. } = stores.environment;
        Self {
            bucket: stores.bucket(),
            state: stores.state(),
            clock,
            receipt_days,
            archive_days,
            envelopes: Default::default(),
            has_bus: stores.environment.event_bus().is_some(),
            audience: None,
        }
    }

    /// Has it owe notices to those whom the settings and the environment name.
    pub fn announcing(self, settings: &'a Settings, bells: &'a NoticeBells) -> Self {
        Self { audience: Some((settings, bells)), ..self }
    }
}
