//! The three Lambda functions. Each builds its clients once and then serves Lambda's events.

mod connection_age;
mod events;
mod gateway;
mod metrics;
mod text_body;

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
    admin::doctor::FunctionRole,
    runtime::RunOptions,
    store::{Connections, StoreError, aws_config_over},
};
use connection_age::ConnectionAge;
use events::{Arrivals, ProcessEvent, ReceiveEvent, ReceiveReply, doctor_check_id};
use metrics::Metrics;

/// An invocation that only signals another run still lasts this long, unless its batch was full.
/// The queue fills meanwhile, so that the next invocation receives a batch instead of one event.
const QUEUE_FILL_TIME: Duration = Duration::from_millis(50);

/// Accepts requests from API Gateway, by an HTTP API or a REST API.
pub async fn receive() -> ExitCode {
    serve(|forebay, metrics, connections| {
        let router = Api::new(forebay.clone()).into_router();
        let mut connection_age = ConnectionAge::new(connections);
        let handle = move |event: LambdaEvent<ReceiveEvent>| {
            connection_age.renew_if_old(&event.context);
            let forebay = forebay.clone();
            let router = router.clone();
            let metrics = metrics.clone();
            async move {
                Ok::<_, Error>(match event.payload {
                    ReceiveEvent::Gateway(request, body) => ReceiveReply::Gateway(
                        gateway::handle(router, metrics, *request, body).await?,
                    ),
                    ReceiveEvent::Doctor(check_id) => ReceiveReply::Doctor(
                        run_doctor_checks(&forebay, FunctionRole::Receive, check_id).await,
                    ),
                })
            }
        };
        lambda_runtime::run(service_fn(handle)).boxed()
    })
    .await
}

/// Writes pending payloads, on any scheduled event or as they arrive.
pub async fn process() -> ExitCode {
    serve(|forebay, metrics, connections| {
        let environment = &forebay.deployment.stores.environment;
        let forebay = match environment.variable("AWS_LAMBDA_FUNCTION_NAME").map(String::from) {
            // Under `sam local` there is no Lambda service through which to invoke workers.
            Some(name) if !environment.is_sam_local() => forebay.with_workers(&name),
            _ => forebay,
        };
        let handle = move |event| {
            // The connections are renewed however briefly Lambda froze the function, because a
            // write that fails on a dead connection would be blamed on the table.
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
            let report =
                forebay.process(&RunOptions::within(time)).await.map_err(without_causes)?;
            metrics.process_ran();
            report
        }
        ProcessEvent::Worker(assignment) => forebay.work(&assignment, time).await,
        ProcessEvent::Arrivals(Arrivals { keys, is_full }) => {
            let options = RunOptions::within(time);
            let wait = if is_full { Duration::ZERO } else { QUEUE_FILL_TIME };
            let (result, ()) =
                futures::join!(forebay.process_arrivals(&keys, &options), sleep(wait));
            result.map_err(without_causes)?
        }
        ProcessEvent::Doctor(check_id) => {
            return Ok(run_doctor_checks(&forebay, FunctionRole::Process, check_id).await);
        }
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
    if let Some(check_id) = doctor_check_id(&event.payload) {
        return Ok(run_doctor_checks(&forebay, FunctionRole::Retry, check_id).await);
    }
    let report = forebay
        .retry(&RunOptions::within(time_left(&forebay, &event.context)))
        .await
        .map_err(without_causes)?;
    metrics.retry_ran(&report);
    metrics.report(&report);
    Ok(json!(report))
}

/// Runs the checks of `forebay doctor`. The command then looks for `check_id` in the log, which
/// shows that the function can write there.
async fn run_doctor_checks(forebay: &Forebay, role: FunctionRole, check_id: u64) -> Value {
    tracing::info!("examined for doctor {check_id}");
    json!({"checks": forebay.examine(role).await})
}

/// The event loop is boxed, so that the compiler need not lay out the pipeline's future again for
/// each binary.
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

/// Logs one JSON object per line. The SDK's own events are not logged, because they can contain
/// items and headers.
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

/// Keeps only the error's own message, which is safe to log. The Lambda runtime would otherwise log
/// the error's causes too.
fn without_causes(error: StoreError) -> Error {
    error.to_string().into()
}

fn time_left(forebay: &Forebay, context: &Context) -> Duration {
    Duration::from_millis(
        context.deadline.saturating_sub(forebay.deployment.clock.millis().unsigned_abs()),
    )
}
