//! The three functions. Each builds its clients once and then serves Lambda's events.

mod gateway;
mod metrics;
mod text_body;

use std::{process::ExitCode, time::Duration};

use futures::FutureExt;
use lambda_http::request::LambdaRequest;
use lambda_runtime::{Context, Error, LambdaEvent, service_fn};
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::Level;

use crate::{Api, Environment, Forebay, Run, pipeline::workers::Assignment};
use metrics::Metrics;

/// Accepts requests from API Gateway, by an HTTP API or a REST API.
pub async fn receive() -> ExitCode {
    serve(async |forebay| {
        let metrics = Metrics::new(&forebay);
        let router = Api::new(forebay).into_router();
        lambda_runtime::run(service_fn(|event: LambdaEvent<LambdaRequest>| {
            gateway::answer(&router, &metrics, event.payload)
        }))
        .await
    })
    .await
}

/// Writes pending payloads, on any scheduled event.
pub async fn process() -> ExitCode {
    serve(async |forebay| {
        let metrics = Metrics::new(&forebay);
        let handle = async |event: LambdaEvent<Value>| {
            let time = time_left(&forebay, &event.context);
            // The command line asks, so that it maps rows exactly as the deployment does.
            if event.payload.get("forebaySettings").is_some() {
                return Ok(json!({"settings": forebay.settings().text()}));
            }
            let report = match event.payload.get("forebayWorker") {
                Some(assignment) => forebay.work(&Assignment::deserialize(assignment)?, time).await,
                None => forebay
                    .process(&Run::within(time))
                    .await
                    .map_err(logged)
                    .inspect(|_| metrics.process_ran())?,
            };
            metrics.report(&report);
            Ok::<_, Error>(json!(report))
        };
        lambda_runtime::run(service_fn(&handle)).await
    })
    .await
}

/// Tries failed rows again, on any scheduled event.
pub async fn retry() -> ExitCode {
    serve(async |forebay| {
        let metrics = Metrics::new(&forebay);
        let handle = async |event: LambdaEvent<Value>| {
            let report = forebay
                .retry(&Run::within(time_left(&forebay, &event.context)))
                .await
                .map_err(logged)?;
            metrics.retry_ran(&report);
            metrics.report(&report);
            Ok::<_, Error>(json!(report))
        };
        lambda_runtime::run(service_fn(&handle)).await
    })
    .await
}

async fn serve(run: impl AsyncFnOnce(Forebay) -> Result<(), Error>) -> ExitCode {
    start_logging();
    let served = async { run(Forebay::connect(Environment::from_process()?).await?).await };
    // Boxed, or each binary's compiler would have to lay out the whole pipeline's future.
    match served.boxed_local().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(cause = error.source().map(tracing::field::display), "{error}");
            ExitCode::FAILURE
        }
    }
}

/// One JSON object a line. The SDK's own events stay off: they can hold items and headers.
fn start_logging() {
    use tracing_subscriber::{filter::Targets, fmt, prelude::*};
    let lines = fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_current_span(false)
        .with_span_list(false);
    let ours = Targets::new()
        .with_target("forebay_core", Level::INFO)
        .with_target("lambda_runtime", Level::ERROR);
    tracing_subscriber::registry().with(ours).with(lines).init();
}

/// The error's safe text. The runtime would otherwise log its causes too.
fn logged(error: crate::StoreError) -> Error {
    error.to_string().into()
}

fn time_left(forebay: &Forebay, context: &Context) -> Duration {
    Duration::from_millis(context.deadline.saturating_sub(forebay.clock.millis().unsigned_abs()))
}
