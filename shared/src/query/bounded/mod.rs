//! Answers whose store calls do not grow with the requests that are stored. Where a count or a list
//! stops short for that reason, it says so.

mod glance;
mod items;
mod kept;
mod requests;

pub use glance::{Glance, Glimpse, Timeline};
pub use items::{ItemPage, Shape};
pub use kept::{Cause, Cell, KeptRow, cells_of};
pub use requests::{RequestFilter, RequestPage};

use super::search::{Pairs, allowed_pairs};
use crate::{deployment::Deployment, model::ids::DatasetName, store::StoreError};

/// Of each dataset, only the oldest of its pending payloads and set-aside objects are looked at.
const PENDING_OBJECTS: u16 = 1000;
const SET_ASIDE_OBJECTS: u16 = 300;

#[derive(Clone, Copy)]
pub struct Bounded<'a>(pub(crate) &'a Deployment);

impl Bounded<'_> {
    pub async fn is_paused(self, dataset: &DatasetName) -> Result<bool, StoreError> {
        Ok(self.0.stores.state().switches(dataset).await?.paused)
    }

    /// Finding senders that have left the settings would take a scan.
    fn pairs_of(self, dataset: &DatasetName) -> Pairs {
        let mut pairs = allowed_pairs(self.0);
        pairs.retain(|(name, _)| name == dataset);
        pairs
    }
}
