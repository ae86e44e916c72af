//! The three functions. Each builds its clients once and then serves Lambda's events.

mod events;
mod gateway;
mod metrics;
mod text_body;
mod thaw;

use std::{process::ExitCode, time::Duration};

use forebay_format::{
    model::terminal::Escaping,
    settings::{Environment, Settings},
};
use futures::{FutureExt, future::BoxFuture};
use lambda_runtime::{Context, Error, LambdaEvent, service_fn};
use serde_json::{Value, json};
use tokio::time::sleep;
use tracing::Level;

use super::{forebay::Forebay, http::Api};
use crate::{
    admin::doctor::Role,
    runtime::RunOptions,
    store::{Connections, StoreError, aws_config_over},
};
use events::{Arrivals, ProcessEvent, ReceiveEvent, ReceiveReply, doctors_mark};
use metrics::Metrics;
use thaw::Thaw;

/// An invocation that only rings lasts this long, so that the next is handed a batch, not one event.
const QUEUE_FILLS: Duration = Duration::from_millis(50);

/// Accepts requests from API Gateway, by an HTTP API or a REST API.
pub async fn receive() -> ExitCode {
    serve(|forebay, metrics, connections| {
        let router = Api::new(forebay.clone()).into_router();
        let mut thaw = Thaw::new(connections);
        let handle = move |event: LambdaEvent<ReceiveEvent>| {
            thaw.begin(&event.context);
            let (forebay, router, metrics) = (forebay.clone(), router.clone(), metrics.clone());
            async move {
                Ok::<_, Error>(match event.payload {
                    ReceiveEvent::Gateway(request, body) => ReceiveReply::Gateway(
                        gateway::answer(router, metrics, *request, body).await?,
                    ),
                    ReceiveEvent::Doctor(mark) => {
                        ReceiveReply::Doctor(examined(&forebay, Role::Receive, mark).await)
                    }
                })
            }
        };
        lambda_runtime::run(service_fn(handle)).boxed()
    })
    .await
}

/// Writes pending payloads, on any scheduled event, or as they land.
pub async fn process() -> ExitCode {
    serve(|forebay, metrics, connections| {
        let environment = &forebay.deployment.stores.environment;
        // `sam local` has no Lambda to invoke.
        let own_name = environment
            .variable("AWS_LAMBDA_FUNCTION_NAME")
            .filter(|_| !environment.is_sam_local());
        let forebay = match own_name.map(String::from) {
            Some(name) => forebay.with_workers(&name),
            None => forebay,
        };
        let handle = move |event| {
            // However short the freeze was: a write on a dead connection counts against the table.
            connections.renew();
            on_process(forebay.clone(), metrics.clone(), event)
        };
        lambda_runtime::run(service_fn(handle)).boxed()
    })
    .await
}

/// Tries failed rows again, on any scheduled event.
pub async fn retry() -> ExitCode {
    serve(|forebay, metrics, connections| {
        let handle = move |event| {
            connections.renew();
            on_retry(forebay.clone(), metrics.clone(), event)
        };
        lambda_runtime::run(service_fn(handle)).boxed()
    })
    .await
}

async fn on_process(
    forebay: Forebay,
    metrics: Metrics,
    event: LambdaEvent<Value>,
) -> Result<Value, Error> {
    let time = time_left(&forebay, &event.context);
    let report = match ProcessEvent::read(&event.payload)? {
        ProcessEvent::Tick => {
            let report = forebay.process(&RunOptions::within(time)).await.map_err(logged)?;
            metrics.process_ran();
            report
        }
        ProcessEvent::Worker(assignment) => forebay.work(&assignment, time).await,
        ProcessEvent::Arrivals(Arrivals { keys, is_full }) => {
            let (run, wait) = (RunOptions::within(time), QUEUE_FILLS * u32::from(!is_full));
            let (ran, ()) = futures::join!(forebay.process_arrivals(&keys, &run), sleep(wait));
            ran.map_err(logged)?
        }
        ProcessEvent::Doctor(mark) => return Ok(examined(&forebay, Role::Process, mark).await),
        ProcessEvent::Settings => return Ok(json!({"settings": forebay.settings().text()})),
    };
    metrics.report(&report);
    Ok(json!(report))
}

async fn on_retry(
    forebay: Forebay,
    metrics: Metrics,
    event: LambdaEvent<Value>,
) -> Result<Value, Error> {
    if let Some(mark) = doctors_mark(&event.payload) {
        return Ok(examined(&forebay, Role::Retry, mark).await);
    }
    let report = forebay
        .retry(&RunOptions::within(time_left(&forebay, &event.context)))
        .await
        .map_err(logged)?;
    metrics.retry_ran(&report);
    metrics.report(&report);
    Ok(json!(report))
}

/// The command looks for its mark in the log, which shows that the function can write there.
async fn examined(forebay: &Forebay, role: Role, mark: u64) -> Value {
    tracing::info!("examined for doctor {mark}");
    json!({"checks": forebay.examine(role).await})
}

/// The event loop is boxed, or each binary's compiler would have to lay out the pipeline's future.
type EventLoop = BoxFuture<'static, Result<(), Error>>;

async fn serve(start: fn(Forebay, Metrics, Connections) -> EventLoop) -> ExitCode {
    start_logging();
    let served = async {
        let environment = Environment::from_process()?;
        let settings = Settings::load(&environment.settings_path())?;
        let connections = Connections::new(|name| environment.variable(name));
        let aws = aws_config_over(connections.clone(), |name| environment.variable(name)).await;
        let forebay = Forebay::new(settings, environment, aws);
        let metrics = Metrics::new(&forebay.deployment);
        start(forebay, metrics, connections).await
    };
    let Err(error) = served.await else { return ExitCode::SUCCESS };
    tracing::error!(cause = error.source().map(tracing::field::display), "{error}");
    ExitCode::FAILURE
}

/// One JSON object a line. The SDK's own events stay off: they can hold items and headers.
fn start_logging() {
    use tracing_subscriber::{filter::Targets, fmt, prelude::*};
    let lines = fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_current_span(false)
        .with_span_list(false)
        .with_writer(|| Escaping::json(std::io::stdout()));
    let ours = Targets::new()
        .with_target("forebay_core", Level::INFO)
        .with_target("lambda_runtime", Level::ERROR);
    tracing_subscriber::registry().with(ours).with(lines).init();
}

/// The error's safe text. The runtime would otherwise log its causes too.
fn logged(error: StoreError) -> Error {
    error.to_string().into()
}

fn time_left(forebay: &Forebay, context: &Context) -> Duration {
    Duration::from_millis(
        context.deadline.saturating_sub(forebay.deployment.clock.millis().unsigned_abs()),
    )
}
