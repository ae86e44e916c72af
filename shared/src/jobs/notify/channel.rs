//! The two ways in which a notice goes.

use forebay_format::{
    settings::{Notify, SecretSource},
    signature::SecretForm,
};

use super::notification::Notification;
use crate::{
    deployment::Deployment,
    store::{
        bus::{Bus, EVENTS_A_CALL},
        receiver::Receiver,
        secrets::Secrets,
        state::outbox::Destination,
    },
};

const DETAIL_TYPE: &str = "Request Status Changed";

/// Or why not, in words that are safe to log.
pub type Taken = Result<(), String>;

pub enum Channel<'a> {
    Bus(Bus<'a>),
    Receiver(Receiver<'a>, &'a SecretSource),
}

impl<'a> Channel<'a> {
    /// Nothing if the destination is not one of the deployment's.
    pub fn to(destination: &Destination, deployment: &'a Deployment) -> Option<Self> {
        let Destination::Sender(name) = destination else {
            return deployment.stores.bus().map(Self::Bus);
        };
        let Notify { url, secret } = deployment.settings.sender(name)?.notify.as_ref()?;
        Some(Self::Receiver(deployment.stores.receiver(url, deployment.receivers.clone()), secret))
    }

    pub fn notifications_per_call(&self) -> usize {
        match self {
            Self::Bus(_) => EVENTS_A_CALL,
            Self::Receiver(..) => 1,
        }
    }

    /// A result for each notice, in order.
    pub async fn send(
        &self,
        notices: &[Notification],
        deployment: &Deployment,
        secrets: &Secrets,
    ) -> Vec<Taken> {
        let all_failed = |problem: String| vec![Err(problem); notices.len()];
        let results = match self {
            _ if notices.is_empty() => Vec::new(),
            Self::Bus(bus) => {
                let details = Vec::from_iter(notices.iter().map(Notification::as_detail));
                match bus.put(DETAIL_TYPE, details.into_iter()).await {
                    Ok(results) => results,
                    Err(error) => return all_failed(error.to_string()),
                }
            }
            Self::Receiver(receiver, secret) => {
                let Ok(keys) = secrets.keys(secret, SecretForm::Base64, &deployment.stores).await
                else {
                    let problem =
                        "the secret of `notify` cannot be read, and `forebay doctor` says why";
                    return all_failed(problem.into());
                };
                let mut results = Vec::new();
                for notification in notices {
                    let (headers, json) = notification.signed(&keys, deployment.clock.now());
                    results.push(receiver.post(headers, json).await);
                }
                results
            }
        };
        results.into_iter().map(|result| result.map_err(|error| error.to_string())).collect()
    }
}
