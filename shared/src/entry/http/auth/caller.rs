//! What authentication is given, and what it finds.

use std::sync::Arc;

use forebay_format::{
    model::ids::{DatasetName, SenderName},
    settings::{Dataset, Sender, Settings},
    signature::Scheme,
};
use http::HeaderMap;

use super::tokens;

pub struct Caller {
    pub sender: SenderName,
    pub proof: Proof,
    /// These are the sender's settings, if it was added without a deployment.
    pub added: Option<Arc<Sender>>,
}

impl Caller {
    pub fn new(sender: SenderName, proof: Proof) -> Self {
        Self { sender, proof, added: None }
    }

    /// Returns the sender's settings, or `None` for the built-in default and anonymous senders.
    pub fn settings<'a>(&'a self, settings: &'a Settings) -> Option<&'a Sender> {
        self.added.as_deref().or_else(|| settings.sender(&self.sender))
    }

    pub fn may_use(&self, settings: &Settings, dataset: &Dataset) -> bool {
        self.settings(settings).is_none_or(|sender| sender.may_use(dataset))
    }
}

/// The kind of credentials by which a sender was identified.
#[derive(PartialEq)]
pub enum Proof {
    Token,
    StandardSignature,
    VendorSignature { delivery_id: Option<String>, challenge: Option<String> },
}

/// The parts of a request that authentication depends on.
pub struct AuthAttempt<'a> {
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
    pub dataset: Option<&'a DatasetName>,
    /// The sender that the URL names. It is only a claim, which the signature must prove.
    pub named_sender: Option<&'a str>,
    /// The request is a POST to `/requests`, which is the only route that accepts a vendor's
    /// signature. Otherwise one captured delivery would give access to every route.
    pub posts_records: bool,
}

impl AuthAttempt<'_> {
    pub(super) fn is_for(&self, sender: &Sender) -> bool {
        self.dataset.is_some_and(|name| sender.datasets.contains(name))
    }

    /// Returns a token that was sent as a Basic password or an API key.
    pub(super) fn other_token(&self) -> Option<String> {
        tokens::basic_password(self.headers)
            .or_else(|| tokens::api_key(self.headers).map(Into::into))
    }

    pub(super) fn is_signed_as(&self, scheme: &Scheme) -> bool {
        self.headers.contains_key(&scheme.header) && (self.posts_records || scheme.is_standard())
    }
}
