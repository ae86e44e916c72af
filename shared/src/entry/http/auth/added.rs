//! Authenticates a token or a link that is kept in the bucket.

use forebay_format::model::{codes::RequestCode, errors::Refusal};

use super::{
    caller::{AuthAttempt, Caller, Proof},
    tokens::UNKNOWN,
};
use crate::{
    deployment::Deployment,
    store::{
        StoreError,
        senders::{AddedSender, Token},
    },
};

pub async fn owner(
    token: &Token,
    attempt: &AuthAttempt<'_>,
    deployment: &Deployment,
) -> Result<Caller, Refusal> {
    let is_expected = |added: &AddedSender| {
        let has_dataset = match (&added.sender, attempt.dataset) {
            (Some(sender), Some(_)) => attempt.is_for(sender),
            _ => true,
        };
        has_dataset && added.record.token(token).is_some()
    };
    let unknown = || RequestCode::InvalidToken.because(UNKNOWN);
    let added =
        deployment.senders().stored(&token.sender, is_expected).await.map_err(unavailable)?;
    let added = added.filter(|added| added.record.revoked_at.is_none()).ok_or_else(unknown)?;
    let stored = added.record.token(token).ok_or_else(unknown)?;
    // The link of a sender in the settings file ends when that sender is removed.
    if added.sender.is_none() && deployment.settings.sender(&token.sender).is_none() {
        return Err(unknown());
    }
    if stored.has_expired(deployment.clock.now()) {
        let what = if stored.is_link { "link" } else { "token" };
        let message = format!("the {what} has expired; ask the dataset's owner for a new one");
        return Err(RequestCode::InvalidToken.because(message));
    }
    Ok(Caller { added: added.sender.clone(), ..Caller::new(token.sender.clone(), Proof::Token) })
}

pub fn unavailable(error: StoreError) -> Refusal {
    tracing::error!("{error}");
    RequestCode::Unavailable.because(
        "the list of senders cannot be read, and the function's log says why; send the request again",
    )
}
