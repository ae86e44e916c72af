//! Notes refused posts for `forebay status`.
//!
//! Anyone can cause one, so each instance counts in memory, under names from the settings only, and
//! stores its count within a budget: ten times at once, and then twice a minute.

use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use forebay_format::{
    model::{
        codes::{Code, Refusal, RequestCode},
        ids::{DatasetName, SenderName},
    },
    value::time::fixed_width,
};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::{Api, Problem};
use crate::{deployment::Deployment, store::state::refusals::Refusals};

const WRITES_AT_ONCE: i64 = 10;
const MILLIS_A_WRITE: i64 = 30_000;
/// Keeps the item to a few kilobytes. Further kinds are counted by their code alone.
const MOST_KINDS: usize = 50;
/// The refusal waits for the write, since Lambda would freeze it afterwards.
const WRITE_TIME: Duration = Duration::from_secs(1);

/// Marks a response as a refusal, for logs and metrics. It holds none of the sender's text.
#[derive(Clone)]
pub struct Refused {
    pub(crate) code: RequestCode,
    pub(crate) dataset: Option<DatasetName>,
    pub(crate) sender: Option<SenderName>,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.code.status(), self.code.as_str())?;
        self.dataset.iter().try_for_each(|name| write!(f, ", to {name}"))?;
        self.sender.iter().try_for_each(|name| write!(f, ", from {name}"))
    }
}

/// In a request, where its handler says who has sent it.
#[derive(Clone, Default)]
pub struct KnownSender(pub Arc<OnceLock<SenderName>>);

#[derive(Default)]
pub struct RefusalCounter(Mutex<Counted>);

#[derive(Default)]
struct Counted {
    instance: Option<u64>,
    hour: i64,
    kinds: Vec<Refusals>,
    /// When the budget is whole again, in epoch milliseconds.
    spent_until: i64,
}

/// A request that the gateway has damaged carries its [`Refusal`] with it.
pub async fn watch(State(api): State<Arc<Api>>, mut request: Request, next: Next) -> Response {
    let (uri, is_sending, sender) =
        (request.uri().clone(), !request.method().is_safe(), KnownSender::default());
    request.extensions_mut().insert(sender.clone());
    let mut response = match request.extensions_mut().remove::<Refusal>() {
        Some(refusal) => Problem::from(refusal).into_response(),
        None => next.run(request).await,
    };
    let Some(refused) = response.extensions_mut().get_mut::<Refused>() else { return response };
    let route = uri.path().strip_prefix("/v1/datasets/").unwrap_or_default();
    let (dataset, rest) = route.split_once('/').unwrap_or((route, ""));
    refused.dataset =
        dataset.parse().ok().filter(|name| api.deployment.settings.datasets.contains_key(name));
    refused.sender = sender.0.get().cloned();
    // Looking and trying keep no data from arriving.
    if is_sending && !rest.starts_with("validate") {
        api.refusals.count(&api.deployment, refused.clone()).await;
    }
    response
}

impl RefusalCounter {
    async fn count(&self, deployment: &Deployment, refused: Refused) {
        let Some((hour, instance, kinds)) = self.0.lock().add(deployment, refused) else { return };
        let stored =
            timeout(WRITE_TIME, deployment.stores.state().put_refusals(hour, instance, &kinds))
                .await;
        if let Ok(Err(error)) = stored {
            tracing::warn!("refusals are not noted for `forebay status`: {error}");
        }
    }
}

impl Counted {
    /// Gives what is to be stored, if the budget allows that.
    fn add(
        &mut self,
        deployment: &Deployment,
        Refused { code, dataset, sender }: Refused,
    ) -> Option<(i64, u64, Vec<Refusals>)> {
        let now = deployment.clock.now();
        if self.hour != now.as_second() / 3600 {
            (self.hour, self.kinds) = (now.as_second() / 3600, Vec::new());
        }
        let mut one = Refusals {
            dataset,
            sender,
            code: code.as_str().into(),
            count: 1,
            last_at: fixed_width(now),
        };
        if self.kinds.len() >= MOST_KINDS && !self.kinds.iter().any(|kind| kind.is_like(&one)) {
            (one.dataset, one.sender) = (None, None);
        }
        one.add_to(&mut self.kinds);

        let spent_until = self.spent_until.max(now.as_millisecond()) + MILLIS_A_WRITE;
        if spent_until > now.as_millisecond() + WRITES_AT_ONCE * MILLIS_A_WRITE {
            return None;
        }
        self.spent_until = spent_until;
        let instance = *self.instance.get_or_insert_with(|| deployment.clock.random());
        Some((self.hour, instance, self.kinds.clone()))
    }
}
