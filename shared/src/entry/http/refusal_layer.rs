//! The middleware that adds the dataset and the sender to each refusal, and has it counted.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use forebay_format::model::errors::Refusal;

use super::{
    api::Api,
    call::KnownSender,
    problem::{Problem, Refused},
};

/// Runs the request's handler, and records the refusal if the response is one.
///
/// A request whose body API Gateway has damaged arrives with a [`Refusal`] as an extension. Such a
/// request is refused here, and reaches no handler.
pub async fn record_refusals(
    State(api): State<Arc<Api>>,
    mut request: Request,
    next: Next,
) -> Response {
    let uri = request.uri().clone();
    let is_sending = !request.method().is_safe();
    let sender = KnownSender::default();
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

    // A refused read or validation is not counted, because it does not keep data from arriving.
    if is_sending && !rest.starts_with("validate") {
        api.refusals.count(&api.deployment, refused.clone()).await;
    }
    response
}
