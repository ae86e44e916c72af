//! The two ways to send a notification: to the event bus, or to a sender's receiver.

use forebay_format::{
    settings::{Notify, SecretSource},
    signature::SecretForm,
};

use super::notification::Notification;
use crate::{
    deployment::Deployment,
    store::{
        StoreError,
        bus::{Bus, EVENTS_PER_CALL},
        receiver::Receiver,
        secrets::Secrets,
        state::outbox::Destination,
    },
};

const DETAIL_TYPE: &str = "Request Status Changed";

/// The result of sending one notification. The error's text is safe to log.
pub type SendResult = Result<(), String>;

pub enum Channel<'a> {
    Bus(Bus<'a>),
    Receiver(Receiver, SecretSource),
}

impl<'a> Channel<'a> {
    /// Returns the channel to a destination, or `None` if the deployment has no such destination.
    pub async fn to(
        destination: &Destination,
        deployment: &'a Deployment,
    ) -> Result<Option<Self>, StoreError> {
        let Destination::Sender(name) = destination else {
            return Ok(deployment.stores.bus().map(Self::Bus));
        };
        let notify =
            deployment.senders().find(name).await?.and_then(|sender| sender.notify.clone());
        Ok(notify.map(|Notify { url, secret }| {
            Self::Receiver(deployment.stores.receiver(&url, deployment.receivers.clone()), secret)
        }))
    }

    pub fn notifications_per_call(&self) -> usize {
        match self {
            Self::Bus(_) => EVENTS_PER_CALL,
            Self::Receiver(..) => 1,
        }
    }

    /// Sends the notifications, and returns a result for each, in order.
    pub async fn send(
        &self,
        notifications: &[Notification],
        deployment: &Deployment,
        secrets: &Secrets,
    ) -> Vec<SendResult> {
        if notifications.is_empty() {
            return Vec::new();
        }
        let all_failed = |problem: String| vec![Err(problem); notifications.len()];
        let results = match self {
            Self::Bus(bus) => {
                let details = Vec::from_iter(notifications.iter().map(Notification::as_detail));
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
                for notification in notifications {
                    let (headers, json) = notification.signed(&keys, deployment.clock.now());
                    results.push(receiver.post(headers, json).await);
                }
                results
            }
        };
        results.into_iter().map(|result| result.map_err(|error| error.to_string())).collect()
    }
}
