//! [`App`], a whole deployment that a test starts with one call.

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use axum::Router;
use bytes::Bytes;
use forebay_core::{Api, Clock, Environment, Forebay, RunOptions, RunReport, Settings};
use futures::{StreamExt, stream::FuturesUnordered};
use http_body_util::BodyExt;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tower::ServiceExt;

use crate::{
    faults::{Actor, Faults},
    stores::{Stores, sdk_config},
    transport::KILLED,
};

/// The token of the sender `default`.
pub const TOKEN: &str = "token-of-the-tests";

pub fn token_hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

/// The functions of one deployment, with their stores.
///
/// A clone shares the stores and the faults, and can be given other settings and clocks.
#[derive(Clone)]
pub struct App {
    pub stores: Stores,
    pub faults: Faults,
    pub clock: Clock,
    pub processor: Forebay,
    pub retrier: Forebay,
    /// The client of the `forebay` command. No IAM policy is enforced on its calls.
    pub operator: Forebay,
    pub receiver: Forebay,
    router: Router,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub bytes: Bytes,
    pub text: String,
    pub json: Value,
}

impl App {
    pub async fn start(settings: &str) -> Self {
        Self::start_with(settings, &[], Clock::simulated(jiff::Timestamp::now())).await
    }

    pub async fn with_variables(settings: &str, variables: &[(&str, &str)]) -> Self {
        Self::start_with(settings, variables, Clock::simulated(jiff::Timestamp::now())).await
    }

    pub async fn start_with(settings: &str, variables: &[(&str, &str)], clock: Clock) -> Self {
        Self::start_on(Stores::start(None).await, settings, variables, clock).await
    }

    /// Starts a deployment whose stores keep their data in `folder`, so that the data does not
    /// count towards the test's memory.
    pub async fn on_disk(folder: &Path, settings: &str) -> Self {
        let clock = Clock::simulated(jiff::Timestamp::now());
        Self::start_on(Stores::start(Some(folder.into())).await, settings, &[], clock).await
    }

    async fn start_on(
        mut stores: Stores,
        settings: &str,
        variables: &[(&str, &str)],
        clock: Clock,
    ) -> Self {
        let faults = Faults::default();
        stores.variables.insert("FOREBAY_TOKEN_SHA256".into(), token_hash(TOKEN));
        stores
            .variables
            .extend(variables.iter().map(|(name, value)| ((*name).into(), (*value).into())));
        let function = async |actor| {
            let aws = sdk_config(
                &stores.variables,
                stores.transport.client(Some((actor, faults.clone()))),
            )
            .await;
            let environment = Environment::from_variables(stores.variables.clone()).unwrap();
            Forebay::new(Settings::parse("test.toml", settings).unwrap(), environment, aws)
                .with_clock(clock)
                .with_receivers(stores.transport.connector(actor, faults.clone()))
        };
        let receiver = function(Actor::Receive).await;
        let processor = function(Actor::Process).await;
        let processor = match stores.variables.get("AWS_LAMBDA_FUNCTION_NAME") {
            Some(function) => processor.with_workers(function),
            None => processor,
        };
        let retrier = function(Actor::Retry).await;
        let operator = function(Actor::Operator).await;
        for (name, keys) in operator.tables().into_iter().collect::<BTreeSet<_>>() {
            stores.create_table(&name, &keys).await;
        }
        Self {
            router: Api::new(receiver.clone()).into_router(),
            stores,
            faults,
            clock,
            receiver,
            processor,
            retrier,
            operator,
        }
    }

    /// Deploys other settings over the same stores.
    pub fn change_settings(&mut self, settings: &str) {
        self.change_functions(|function| {
            function.with_settings(Settings::parse("test.toml", settings).unwrap())
        });
    }

    /// Replaces each of the four functions, starting with the receiver. The stores stay the same.
    pub fn change_functions(&mut self, mut change: impl FnMut(Forebay) -> Forebay) {
        for function in
            [&mut self.receiver, &mut self.processor, &mut self.retrier, &mut self.operator]
        {
            *function = change(function.clone());
        }
        self.router = Api::new(self.receiver.clone()).into_router();
    }

    /// Lets the API accept the examples' tokens, as `forebay dev` does.
    pub fn for_development(mut self) -> Self {
        self.router = Api::new(self.receiver.clone()).for_development().into_router();
        self
    }

    /// Calls the API with exactly these headers.
    pub async fn call(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl Into<Bytes>,
    ) -> Reply {
        let request = headers
            .iter()
            .fold(http::Request::builder().method(method).uri(path), |request, (name, value)| {
                request.header(*name, value.as_bytes())
            });
        let (parts, body) = self
            .router
            .clone()
            .oneshot(request.body(axum::body::Body::from(body.into())).unwrap())
            .await
            .unwrap()
            .into_parts();
        let bytes = body.collect().await.unwrap().to_bytes();
        let text = String::from_utf8(bytes.to_vec()).unwrap_or_else(|_| "(not text)".into());
        Reply {
            status: parts.status.as_u16(),
            headers: parts.headers,
            json: serde_json::from_str(&text).unwrap_or_default(),
            text,
            bytes,
        }
    }

    /// Posts to a route under `/v1/datasets/`, with [`TOKEN`].
    pub async fn post(
        &self,
        route: &str,
        headers: &[(&str, &str)],
        body: impl Into<Bytes>,
    ) -> Reply {
        let bearer = format!("Bearer {TOKEN}");
        self.call(
            "POST",
            &format!("/v1/datasets/{route}"),
            &[&[("authorization", bearer.as_str())], headers].concat(),
            body,
        )
        .await
    }

    /// Gets a route under `/v1/datasets/`, with [`TOKEN`].
    pub async fn get(&self, route: &str) -> Reply {
        self.call(
            "GET",
            &format!("/v1/datasets/{route}"),
            &[("authorization", &format!("Bearer {TOKEN}"))],
            "",
        )
        .await
    }

    /// Sends JSON to the dataset `d`, and returns the request's id.
    pub async fn send(&self, body: impl Into<Bytes>) -> String {
        self.post("d/requests", &[], body).await.accepted()
    }

    /// Uploads a body to the dataset `d` through a signed URL, and returns the request's id.
    pub async fn upload(&self, content_type: &str, body: impl Into<Bytes>) -> String {
        let body = body.into();
        let description = serde_json::json!({"sha256": hex::encode(Sha256::digest(&body)), "bytes": body.len(), "contentType": content_type});
        let offer = self.post("d/uploads", &[], description.to_string()).await;
        assert_eq!((offer.status, self.put(&offer.json, body)), (201, 200), "{}", offer.text);
        offer.json["requestId"].as_str().unwrap().into()
    }

    /// Puts a body to the URL and with the headers of an upload offer, and returns S3's status.
    pub fn put(&self, offer: &Value, body: impl Into<Bytes>) -> u16 {
        let body = body.into();
        let headers = offer["headers"]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(name, _)| *name != "content-length");
        let request = headers
            .fold(http::Request::put(offer["url"].as_str().unwrap()), |request, (name, value)| {
                request.header(name, value.as_str().unwrap())
            });
        let request = request.header("content-length", body.len()).body(body).unwrap();
        let key = request.uri().path().splitn(3, '/').nth(2).unwrap().to_owned();
        let status = self.stores.transport.exchange(request).status().as_u16();
        if status == 200 {
            self.faults.landed(&key);
        }
        status
    }

    /// Puts a file under `inbox/`, as a partner does. The embedded store dates the file by the
    /// test's clock.
    pub async fn drop_file(&self, path: &str, body: impl Into<Bytes>) {
        self.stores.drop_file(path, body, self.clock.now()).await;
        self.faults.landed(&format!("inbox/{path}"));
    }

    /// Gets the error file of a request to the dataset `d`.
    pub async fn error_file(&self, id: &str, media_type: &str, query: &str) -> Reply {
        let headers = [("authorization", &*format!("Bearer {TOKEN}")), ("accept", media_type)];
        self.call("GET", &format!("/v1/datasets/d/requests/{id}/rows{query}"), &headers, "").await
    }

    /// Returns every receipt, oldest first.
    pub async fn receipts(&self) -> Vec<forebay_core::Receipt> {
        let mut all = self.requests(&Default::default(), None, 1000).await;
        all.reverse();
        all
    }

    /// Sends a body, runs `process`, and returns the receipt.
    pub async fn ingest(&self, body: impl Into<Bytes>) -> Value {
        let id = self.send(body).await;
        self.process().await;
        self.receipt(&id).await
    }

    /// Returns the receipt of a request to the dataset `d`.
    pub async fn receipt(&self, id: &str) -> Value {
        let reply = self.get(&format!("d/requests/{id}")).await;
        assert_eq!(reply.status, 200, "{}", reply.text);
        reply.json
    }

    /// Returns a receipt in one line, such as `completed: 59 written, 1 superseded`.
    pub async fn summary(&self, id: &str) -> String {
        let receipt: forebay_core::Receipt =
            serde_json::from_value(self.receipt(id).await).unwrap();
        receipt
            .rows
            .map_or(receipt.status.to_string(), |rows| format!("{}: {rows}", receipt.status))
    }

    /// Returns the rows of a request to the dataset `d` that are in one of the given states.
    pub async fn rows(&self, id: &str, states: &str) -> Vec<Value> {
        self.rows_in("d", id, states).await
    }

    pub async fn rows_in(&self, dataset: &str, id: &str, states: &str) -> Vec<Value> {
        let (mut rows, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(from) = cursor {
            let page = self
                .get(&format!("{dataset}/requests/{id}/rows?state={states}&cursor={from}"))
                .await;
            assert_eq!(page.status, 200, "{}", page.text);
            rows.extend(page.json["rows"].as_array().unwrap().iter().cloned());
            cursor = page.json["next"].as_str().map(Into::into);
        }
        rows
    }

    /// Runs `process` as the schedule does, with the template's time-out.
    pub async fn process(&self) -> RunReport {
        self.processor.process(&RunOptions::within(Duration::from_secs(180))).await.unwrap()
    }

    /// Runs `retry` as the daily schedule does, with the template's time-out.
    pub async fn retry(&self) -> RunReport {
        self.retrier.retry(&RunOptions::within(Duration::from_secs(900))).await.unwrap()
    }

    /// Runs `leader`, and concurrently runs each worker that it invokes, as Lambda would. A
    /// worker's report is `None` if a fault killed the worker.
    pub async fn with_workers<T>(
        &self,
        leader: impl Future<Output = T>,
    ) -> (T, Vec<Option<RunReport>>) {
        let work = async |event: Value| {
            let assignment = serde_json::from_value(event["forebayWorker"].clone()).unwrap();
            self.killable(self.processor.work(&assignment, Duration::from_secs(180))).await
        };
        let mut leader = Box::pin(leader);
        let mut workers = FuturesUnordered::new();
        let mut reports = Vec::new();
        loop {
            workers.extend(
                std::mem::take(&mut *self.faults.invocations.lock().unwrap())
                    .into_iter()
                    .map(&work),
            );
            tokio::select! {
                biased;
                result = &mut leader => return (result, reports.into_iter().chain(workers.collect::<Vec<_>>().await).collect()),
                Some(report) = workers.next() => reports.push(report),
                () = tokio::time::sleep(Duration::from_millis(100)) => {}
            }
        }
    }

    /// Runs one invocation, and returns `None` if a fault kills it.
    pub async fn killable<T>(&self, invocation: impl Future<Output = T>) -> Option<T> {
        let killed = Arc::new(watch::Sender::new(false));
        let mut watcher = killed.subscribe();
        tokio::select! {
            biased;
            _ = watcher.wait_for(|killed| *killed) => None,
            result = KILLED.scope(killed, Box::pin(invocation)) => Some(result),
        }
    }
}

impl Reply {
    /// Asserts that the reply is a 202, and returns the request's id.
    pub fn accepted(&self) -> String {
        assert_eq!(self.status, 202, "{}", self.text);
        self.json["requestId"].as_str().unwrap().into()
    }

    /// Asserts that the reply is a refusal, and returns its status and error code.
    pub fn problem(&self) -> (u16, &str) {
        assert_eq!(self.headers["content-type"], "application/problem+json", "{}", self.text);
        (self.status, self.json["code"].as_str().unwrap())
    }
}

impl App {
    /// Lists receipts as `forebay requests` does, newest first.
    pub async fn requests(
        &self,
        selection: &forebay_core::Selection,
        status: Option<forebay_core::Status>,
        limit: usize,
    ) -> Vec<forebay_core::Receipt> {
        let filter = forebay_core::RequestFilter {
            selection: selection.clone(),
            status,
            ..Default::default()
        };
        self.operator.queries().requests(&filter, limit).await.unwrap().receipts
    }
}
