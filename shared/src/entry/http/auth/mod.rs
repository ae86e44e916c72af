//! Who is calling: by a bearer token, or else a signature, or else a token in another place.

mod tokens;

use forebay_format::{
    model::{
        codes::{Refusal, RequestCode},
        ids::{DatasetName, SenderName},
        remedy::Remedy,
    },
    settings::Sender,
    signature::{Delivery, PRESETS, Scheme},
};
use http::{
    HeaderMap,
    header::{AUTHORIZATION, ORIGIN},
};

use super::Api;

pub struct Caller {
    pub sender: SenderName,
    pub proof: Proof,
}

#[derive(PartialEq)]
pub enum Proof {
    Token,
    StandardSignature,
    VendorSignature { delivery_id: Option<String>, challenge: Option<String> },
}

/// What a request offers, and asks for.
pub struct Attempt<'a> {
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
    pub dataset: Option<&'a DatasetName>,
    /// Only this route takes a vendor's signature. One captured delivery would otherwise open all.
    pub posts_records: bool,
}

impl Attempt<'_> {
    fn is_for(&self, sender: &Sender) -> bool {
        self.dataset.is_some_and(|name| sender.datasets.contains(name))
    }

    fn is_signed_as(&self, scheme: &Scheme) -> bool {
        self.headers.contains_key(&scheme.header) && (self.posts_records || scheme.is_standard())
    }
}

impl Api {
    pub(super) async fn authenticate(&self, attempt: Attempt<'_>) -> Result<Caller, Refusal> {
        if self.takes_anonymous {
            return Ok(Caller { sender: SenderName::anonymous(), proof: Proof::Token });
        }
        let by_token = |token: &str| {
            if !self.takes_published_tokens {
                tokens::refuse_published(token)?;
            }
            Ok(Caller { sender: tokens::owner(token, &self.deployment)?, proof: Proof::Token })
        };
        if let Some(token) = tokens::bearer(attempt.headers) {
            return by_token(token);
        }

        // A signature names no sender, so each is tried, the dataset's own first.
        let signers = self.deployment.settings.senders.iter().filter(|sender| {
            !sender.webhook_secrets.is_empty() && attempt.is_signed_as(&sender.signature)
        });
        let (own, others): (Vec<_>, Vec<_>) = signers.partition(|sender| attempt.is_for(sender));
        let token = tokens::basic_password(attempt.headers)
            .or_else(|| tokens::api_key(attempt.headers).map(Into::into));
        // Some senders sign whether or not anyone checks. But no token excuses a signature that is due.
        let token = token.filter(|_| own.is_empty());
        match (self.by_signature(&attempt, own.into_iter().chain(others)).await, token) {
            (Some(Ok(caller)), _) => Ok(caller),
            (_, Some(token)) => by_token(&token),
            (Some(Err(refusal)), None) => Err(refusal),
            (None, None) => Err(no_credentials(&attempt, &self.deployment.settings.senders)),
        }
    }

    /// Nothing if there is no sender to try.
    async fn by_signature(
        &self,
        attempt: &Attempt<'_>,
        senders: impl Iterator<Item = &Sender>,
    ) -> Option<Result<Caller, Refusal>> {
        let (mut caller, mut refusals) = (None::<Caller>, Vec::new());
        for sender in senders {
            match (self.verify(attempt, sender).await, &caller) {
                (Ok(_), Some(first)) => {
                    let (first, second) = (first.sender.as_str(), sender.name.as_str());
                    tracing::warn!(first, second, "two senders have one secret; give each its own");
                    return Some(Err(RequestCode::InvalidSignature.because(
                        "the signature fits two senders, so it shows neither; ask the dataset's \
                         owner for a secret of your own",
                    )));
                }
                (Ok(proof), None) => caller = Some(Caller { sender: sender.name.clone(), proof }),
                (Err(refusal), _) => refusals.push(refusal),
            }
        }
        // A secret that cannot be read might have matched, and the sender must then try again.
        let first =
            refusals.into_iter().min_by_key(|refusal| refusal.code != RequestCode::Unavailable);
        caller.map(Ok).or(first.map(Err))
    }

    async fn verify(&self, attempt: &Attempt<'_>, sender: &Sender) -> Result<Proof, Refusal> {
        let (scheme, now) = (&sender.signature, self.deployment.clock.now());
        let delivery = Delivery::read(scheme, attempt.headers, attempt.body, now)?;
        let mut unavailable = None;
        for source in &sender.webhook_secrets {
            match self.secrets.keys(source, scheme.secret, &self.deployment.stores).await {
                Ok(keys) if keys.iter().any(|key| delivery.is_by(key)) => {
                    delivery.check_time_in_body(now)?;
                    return Ok(match scheme.is_standard() {
                        true => Proof::StandardSignature,
                        false => Proof::VendorSignature {
                            delivery_id: delivery.id(),
                            challenge: delivery.challenge(),
                        },
                    });
                }
                Ok(_) => {}
                Err(refusal) => unavailable = Some(refusal).filter(|_| attempt.is_for(sender)),
            }
        }
        Err(unavailable.unwrap_or_else(|| delivery.mismatch()))
    }
}

fn no_credentials(attempt: &Attempt<'_>, senders: &[Sender]) -> Refusal {
    if let Some((name, scheme)) = PRESETS.iter().find(|(_, scheme)| attempt.is_signed_as(scheme)) {
        return RequestCode::InvalidSignature.because(format!(
            "no sender signs in `{}`; give one `signature = \"{name}\"` and its `webhook_secrets`",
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
