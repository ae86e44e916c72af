//! The state that the API's handlers share.

use super::refusal_counter::RefusalCounter;
use crate::{deployment::Deployment, entry::forebay::Forebay, store::secrets::Secrets};

/// The HTTP API of one deployment.
pub struct Api {
    pub(super) deployment: Deployment,
    /// The secrets with which senders' signatures are verified.
    pub(super) secrets: Secrets,
    pub(super) takes_anonymous: bool,
    /// The API accepts the tokens that are printed in the documentation.
    pub(super) takes_published_tokens: bool,
    pub(super) refusals: RefusalCounter,
}

impl Api {
    /// Returns an API that refuses everyone but the configured senders.
    pub fn new(forebay: Forebay) -> Self {
        Self {
            takes_published_tokens: forebay.deployment.stores.environment.is_sam_local(),
            deployment: forebay.deployment,
            secrets: Secrets::default(),
            takes_anonymous: false,
            refusals: RefusalCounter::default(),
        }
    }

    /// Accepts the documentation's tokens. If no sender is configured, the API also accepts
    /// requests without credentials. Use this only for a server that listens on loopback.
    pub fn for_development(mut self) -> Self {
        self.takes_published_tokens = true;
        self.takes_anonymous = self.deployment.settings.senders.is_empty()
            && self.deployment.stores.environment.token_hashes.is_empty();
        self
    }

    /// Returns whether the API accepts requests without credentials.
    pub fn takes_anonymous(&self) -> bool {
        self.takes_anonymous
    }
}
