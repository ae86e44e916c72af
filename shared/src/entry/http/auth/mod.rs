//! Authenticates a request.
//!
//! A bearer token is tried first, then a webhook signature, and then a token that was sent as a
//! Basic password or an API key.

mod added;
mod caller;
mod tokens;

use std::sync::Arc;

use forebay_format::{
    model::{codes::RequestCode, errors::Refusal, ids::SenderName, remedy::Remedy},
    settings::Sender,
    signature::{PRESETS, SignedRequest},
};
use http::header::{AUTHORIZATION, ORIGIN};

use super::api::Api;
use crate::store::senders::{AddedSender, FoundSender, Token};
pub use caller::{AuthAttempt, Caller, Proof};

/// A signature that does not name its sender is tried against at most this many senders, because each
/// try hashes the whole body and may read a secret.
const SIGNERS_TRIED: usize = 32;

impl Api {
    pub(super) async fn authenticate(&self, attempt: AuthAttempt<'_>) -> Result<Caller, Refusal> {
        let bearer = tokens::bearer(attempt.headers);
        let is_stored = |token: Option<&str>| token.and_then(Token::parse).is_some();
        if self.takes_anonymous
            && !is_stored(bearer)
            && !is_stored(attempt.other_token().as_deref())
        {
            return Ok(Caller::new(SenderName::anonymous(), Proof::Token));
        }
        if let Some(token) = bearer {
            return self.by_token(token, &attempt).await;
        }
        if let Some(signer) = self.added_signer(&attempt).await? {
            let proof = self.verify(&attempt, &signer).await?;
            return Ok(Caller { sender: signer.name.clone(), proof, added: Some(signer) });
        }

        // A signature does not name its sender, so unless the URL does, every sender that signs in
        // this way is tried, starting with those that may use the dataset.
        let signers = self.deployment.settings.senders.iter().filter(|sender| {
            !sender.webhook_secrets.is_empty() && attempt.is_signed_as(&sender.signature)
        });
        let (mut own, mut others): (Vec<_>, Vec<_>) =
            signers.partition(|sender| attempt.is_for(sender));
        // Some services sign every request, whether or not anyone checks, so a token may come with
        // a signature. But if a sender of this dataset signs in this way, the signature must be
        // valid, and no token can replace it.
        let token = if own.is_empty() { attempt.other_token() } else { None };
        let has_signers = !own.is_empty() || !others.is_empty();
        // Trying them all also shows whether two of them have one secret.
        if let Some(name) = attempt.named_sender
            && own.len() + others.len() > SIGNERS_TRIED
        {
            own.retain(|sender| sender.name.as_str() == name);
            others.retain(|sender| sender.name.as_str() == name);
        }
        if own.len() + others.len() > SIGNERS_TRIED {
            // The other datasets' senders are tried only for the sake of a better refusal.
            others.clear();
        }
        if own.len() > SIGNERS_TRIED {
            own.clear();
        }
        match (self.by_signature(&attempt, own.into_iter().chain(others)).await, token) {
            (Some(Ok(caller)), _) => Ok(caller),
            (_, Some(token)) => self.by_token(&token, &attempt).await,
            (Some(Err(refusal)), None) => Err(refusal),
            (None, None) if has_signers => Err(RequestCode::InvalidSignature.because(format!(
                "the URL names no sender that signs in this way, as it must if over {SIGNERS_TRIED} do; \
                 add `?sender=NAME` with the name that the dataset's owner has given you"
            ))),
            (None, None) => Err(no_credentials(&attempt, &self.deployment.settings.senders)),
        }
    }

    /// Returns the caller for whom an operator's own process makes a request.
    pub(super) async fn caller_named(&self, name: &SenderName) -> Result<Caller, Refusal> {
        let found = self.deployment.senders().find(name).await.map_err(added::unavailable)?;
        let added = if let Some(FoundSender::Added(sender)) = found { Some(sender) } else { None };
        Ok(Caller { added, ..Caller::new(name.clone(), Proof::Token) })
    }

    async fn by_token(&self, text: &str, attempt: &AuthAttempt<'_>) -> Result<Caller, Refusal> {
        if !self.takes_published_tokens {
            tokens::refuse_published(text)?;
        }
        match (tokens::owner(text, &self.deployment), Token::parse(text)) {
            (Err(_), Some(token)) => added::owner(&token, attempt, &self.deployment).await,
            (sender, _) => Ok(Caller::new(sender?, Proof::Token)),
        }
    }

    /// Returns the added sender that the URL names, if the request is signed as that sender signs.
    async fn added_signer(
        &self,
        attempt: &AuthAttempt<'_>,
    ) -> Result<Option<Arc<Sender>>, Refusal> {
        let name = attempt.named_sender.and_then(|name| name.parse::<SenderName>().ok());
        let Some(name) = name.filter(|name| self.deployment.settings.name_like(name).is_none())
        else {
            return Ok(None);
        };
        let signer = |added: &AddedSender| {
            let sender = added.sender.clone();
            sender
                .filter(|it| !it.webhook_secrets.is_empty() && attempt.is_signed_as(&it.signature))
        };
        let found = self.deployment.senders().stored(&name, |added| signer(added).is_some()).await;
        Ok(found.map_err(added::unavailable)?.and_then(|added| signer(&added)))
    }

    /// Finds the one sender whose secret made the signature. Returns `None` if `senders` is empty.
    async fn by_signature(
        &self,
        attempt: &AuthAttempt<'_>,
        senders: impl Iterator<Item = &Sender>,
    ) -> Option<Result<Caller, Refusal>> {
        let mut caller: Option<Caller> = None;
        let mut refusals = Vec::new();
        for sender in senders {
            match (self.verify(attempt, sender).await, &caller) {
                (Ok(_), Some(first)) => {
                    let first = first.sender.as_str();
                    let second = sender.name.as_str();
                    tracing::warn!(first, second, "two senders have one secret; give each its own");
                    return Some(Err(RequestCode::InvalidSignature.because(
                        "the signature fits two senders, so it shows neither; ask the dataset's \
                         owner for a secret of your own",
                    )));
                }
                (Ok(proof), None) => caller = Some(Caller::new(sender.name.clone(), proof)),
                (Err(refusal), _) => refusals.push(refusal),
            }
        }

        // A secret that could not be read might have matched. That refusal is therefore preferred,
        // because it tells the sender to try again.
        let first =
            refusals.into_iter().min_by_key(|refusal| refusal.code != RequestCode::Unavailable);
        caller.map(Ok).or(first.map(Err))
    }

    /// Checks the request's signature against each of one sender's secrets.
    async fn verify(&self, attempt: &AuthAttempt<'_>, sender: &Sender) -> Result<Proof, Refusal> {
        let scheme = &sender.signature;
        let now = self.deployment.clock.now();
        let delivery = SignedRequest::read(scheme, attempt.headers, attempt.body, now)?;
        let mut unavailable = None;
        for source in &sender.webhook_secrets {
            match self.secrets.keys(source, scheme.secret, &self.deployment.stores).await {
                Ok(keys) if keys.iter().any(|key| delivery.is_signed_with(key)) => {
                    delivery.check_time_in_body(now)?;
                    if scheme.is_standard() {
                        return Ok(Proof::StandardSignature);
                    }
                    return Ok(Proof::VendorSignature {
                        delivery_id: delivery.id(),
                        challenge: delivery.challenge(),
                    });
                }
                Err(refusal) if attempt.is_for(sender) => unavailable = Some(refusal),
                Ok(_) | Err(_) => {}
            }
        }
        Err(unavailable.unwrap_or_else(|| delivery.mismatch()))
    }
}

/// Returns the refusal of a request that has no usable credentials, with the likeliest cause.
fn no_credentials(attempt: &AuthAttempt<'_>, senders: &[Sender]) -> Refusal {
    if let Some((name, scheme)) = PRESETS.iter().find(|(_, scheme)| attempt.is_signed_as(scheme)) {
        return RequestCode::InvalidSignature.because(format!(
            "no sender signs in `{}`; give one `signature = \"{name}\"` and its `webhook_secrets`, or if \
             it was added with `forebay sender add`, put `?sender=NAME` in the URL",
            scheme.header
        ));
    }

    let has = |header: &http::HeaderName| attempt.headers.contains_key(header);
    let mut schemes = PRESETS.values().chain(senders.iter().map(|sender| &sender.signature));
    let cause = if schemes.any(|scheme| has(&scheme.header)) && !attempt.posts_records {
        "this signature admits only a POST to /requests"
    } else if has(&AUTHORIZATION) && has(&ORIGIN) {
        "a password is ignored in a request that has an `Origin`"
    } else {
        "there is no token, and no signature that a sender's settings name"
    };
    let message = format!("{cause}; send {}", Remedy::Token.in_http());
    RequestCode::MissingCredentials.because(message).with_remedy(Remedy::Token)
}
