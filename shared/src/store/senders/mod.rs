//! Finds senders, whether they are in the settings file or were added without a deployment.
//!
//! Added senders are kept in the bucket, so that accepting a request never needs DynamoDB. They are spread
//! over 64 objects by their names, and a token names its sender, so a look-up reads one small object.

mod cache;
mod record;
mod shard;
mod token;

use std::{collections::BTreeSet, sync::Arc};

use forebay_format::{
    model::{clock::Clock, ids::SenderName},
    settings::{Sender, Settings},
    value::number::DecimalSeparator,
};
use futures::future::join_all;

use super::{StoreError, bucket::Bucket};
use cache::Moment;
pub use cache::ShardCache;
pub use record::{AddedSender, SenderRecord, StoredToken};
pub use shard::Shard;
pub use token::{Token, random_token};

#[derive(Clone, Copy)]
pub struct Senders<'a> {
    pub(super) bucket: &'a Bucket,
    pub(super) cache: &'a ShardCache,
    pub(super) settings: &'a Settings,
    pub(super) clock: Clock,
}

/// A sender's settings, from the file or from the bucket.
#[derive(Clone)]
pub enum FoundSender<'a> {
    InFile(&'a Sender),
    Added(Arc<Sender>),
}

impl std::ops::Deref for FoundSender<'_> {
    type Target = Sender;

    fn deref(&self) -> &Sender {
        match self {
            Self::InFile(sender) => sender,
            Self::Added(sender) => sender,
        }
    }
}

impl<'a> Senders<'a> {
    /// Returns a sender's settings, or `None` for a built-in or unknown sender. This makes no call for
    /// a sender that is built in or is in the file.
    pub async fn find(self, name: &SenderName) -> Result<Option<FoundSender<'a>>, StoreError> {
        if let Some(sender) = self.settings.sender(name) {
            return Ok(Some(FoundSender::InFile(sender)));
        }
        if name.is_built_in() {
            return Ok(None);
        }
        // This is boxed, so that the futures of the many callers stay small.
        let added = Box::pin(self.stored(name, |added| added.sender.is_some())).await?;
        Ok(added.and_then(|added| added.sender.clone()).map(FoundSender::Added))
    }

    /// Makes this process see its own change to a sender at once.
    pub async fn forget(self, name: &SenderName) {
        self.cache.forget(Shard::number_of(name)).await;
    }

    /// Returns an added sender's own setting, as it is now.
    pub async fn decimal_separator_of(
        self,
        name: &SenderName,
    ) -> Result<Option<DecimalSeparator>, StoreError> {
        Ok(self.find(name).await?.and_then(|sender| sender.decimal_separator))
    }

    /// Returns the stored sender with exactly this name. If the cached copy lacks it, or it fails
    /// `is_expected`, the bucket is read again, so that a new sender or token works at once.
    pub async fn stored(
        self,
        name: &SenderName,
        is_expected: impl Fn(&AddedSender) -> bool,
    ) -> Result<Option<Arc<AddedSender>>, StoreError> {
        let Self { bucket, cache, settings, clock } = self;
        let asked = Moment::now(clock);
        let number = Shard::number_of(name);
        let mut shard = cache.recent(bucket, number, clock).await?;
        if !shard.sender(name)?.is_some_and(|added| is_expected(&added)) {
            shard = cache.newer_than(bucket, number, clock, asked).await?;
        }
        // A name that a later deployment has put in the file belongs to that sender alone.
        let is_taken =
            |added: &Arc<AddedSender>| added.sender.is_some() && settings.name_like(name).is_some();
        Ok(shard.sender(name)?.filter(|added| !is_taken(added)))
    }

    /// Returns the settings with those of the named senders that were added. A sender that cannot be
    /// looked up is left out, so that it holds up no other.
    pub async fn settings_with(self, names: BTreeSet<SenderName>) -> Settings {
        let found = join_all(names.iter().map(|name| self.find(name))).await;
        if let Some(error) = found.iter().find_map(|found| found.as_ref().err()) {
            tracing::warn!("{error}");
        }
        let added = found.into_iter().flatten().flatten().filter(|sender| sender.is_added);
        self.settings.with_added(added.map(|sender| Sender::clone(&sender)))
    }
}
