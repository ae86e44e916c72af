//! Runs a function's binary, and drives it through the Lambda Runtime API.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::Path,
    http::StatusCode,
    routing::{get, post},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, mpsc};

use super::{
    Dev, REQUESTS,
    program::{Program, command},
    serve, wait_for,
};

pub use forebay_tests::TOKEN;

/// The token in the files in `events/`. A deployed stack refuses it, because anybody can read it.
pub const PUBLISHED_TOKEN: &str = "local-example-token";

const INVOCATION: &str = "/2018-06-01/runtime/invocation";

pub struct Function {
    pub program: Program,
    events: mpsc::UnboundedSender<(Value, Duration)>,
    results: Mutex<mpsc::UnboundedReceiver<(String, Bytes)>>,
}

/// The response that API Gateway would send to the caller.
#[derive(Debug)]
pub struct Answer {
    pub status: u64,
    pub headers: Value,
    pub body: Value,
}

impl Answer {
    #[track_caller]
    pub fn accepted(&self) -> String {
        assert_eq!(self.status, 202, "{self:#?}");
        self.body["requestId"].as_str().unwrap().into()
    }

    /// Asserts that the request was refused with this status and code, and returns the problem's
    /// detail.
    #[track_caller]
    pub fn refused(&self, status: u64, code: &str) -> String {
        assert_eq!((self.status, &self.body["code"]), (status, &json!(code)), "{self:#?}");
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!(self.body["status"], status);
        self.body["detail"].as_str().unwrap().into()
    }
}

pub fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// Reads a file in `events/`, and replaces its token with [`TOKEN`].
pub fn event(file: &str) -> Value {
    let path = forebay_tests::repository("events").join(file);
    let text = std::fs::read_to_string(path).unwrap();
    serde_json::from_str(&text.replace(PUBLISHED_TOKEN, TOKEN)).unwrap()
}

/// Returns an HTTP API's event that posts these bytes, in base64.
pub fn post_event(content_type: &str, body: impl AsRef<[u8]>) -> Value {
    let mut event = event("receive.json");
    event["headers"]["content-type"] = content_type.into();
    event["body"] = BASE64_STANDARD.encode(body).into();
    event["isBase64Encoded"] = true.into();
    event
}

impl Dev {
    pub async fn function(&self, name: &str) -> Function {
        self.function_with(name, &[]).await
    }

    /// Starts a function. Its environment has the variables of `.forebay/env`, the hash of
    /// [`TOKEN`] and Lambda's own variables, which `changes` can override.
    pub async fn function_with(&self, name: &str, changes: &[(&str, &str)]) -> Function {
        let (events, waiting) = mpsc::unbounded_channel::<(Value, Duration)>();
        let (finished, results) = mpsc::unbounded_channel();
        let waiting = Arc::new(Mutex::new(waiting));
        let arn = format!("arn:aws:lambda:us-east-1:123456789012:function:forebay-{name}");
        let next = async move || {
            let (event, time) = waiting.lock().await.recv().await.ok_or(StatusCode::GONE)?;
            let deadline = (jiff::Timestamp::now() + time).as_millisecond();
            let headers = [
                ("lambda-runtime-aws-request-id", format!("invocation-{deadline}")),
                ("lambda-runtime-deadline-ms", deadline.to_string()),
                ("lambda-runtime-invoked-function-arn", arn),
            ];
            Ok::<_, StatusCode>((headers, Json(event)))
        };
        let finish = async move |Path(path): Path<HashMap<String, String>>, body: Bytes| {
            finished.send((path["outcome"].clone(), body)).unwrap();
            StatusCode::ACCEPTED
        };
        let api = Router::new()
            .route(&format!("{INVOCATION}/next"), get(next))
            .route(&format!("{INVOCATION}/{{id}}/{{outcome}}"), post(finish));
        let url = serve(api).await;

        let mut binary = command(name, &self.path(""));
        binary.envs(&self.stores.variables).env("FOREBAY_TOKEN_SHA256", sha256(TOKEN)).envs([
            ("AWS_LAMBDA_RUNTIME_API", url.trim_start_matches("http://")),
            ("AWS_LAMBDA_FUNCTION_NAME", &format!("forebay-{name}")),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128"),
            ("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST"),
        ]);
        let program = Program::start(binary.envs(changes.iter().copied()));
        Function { program, events, results: Mutex::new(results) }
    }
}

impl Function {
    /// Invokes the function with `time` until its deadline. Returns whether it posted a `response`
    /// or an `error`, and the body that it posted.
    pub async fn try_invoke(&self, event: Value, time: Duration) -> (String, Bytes) {
        let mut results = self.results.lock().await;
        self.events.send((event, time)).unwrap();
        let latest = tokio::time::Instant::now() + time + super::LONGEST_WAIT;
        loop {
            match tokio::time::timeout(Duration::from_millis(200), results.recv()).await {
                Ok(result) => break result.unwrap(),
                Err(_) => self.program.assert_running(),
            }
            assert!(tokio::time::Instant::now() < latest, "the function hangs");
        }
    }

    pub async fn invoke_within(&self, event: Value, time: Duration) -> Value {
        let (outcome, body) = self.try_invoke(event, time).await;
        assert_eq!(outcome, "response", "{body:?}");
        serde_json::from_slice(&body).unwrap()
    }

    pub async fn invoke(&self, event: Value) -> Value {
        self.invoke_within(event, Duration::from_secs(180)).await
    }

    /// Invokes a scheduled run, and returns its report on the dataset `readings`.
    pub async fn tick(&self) -> Value {
        self.invoke(event("process.json")).await["datasets"]["readings"].take()
    }

    pub async fn call(&self, event: Value) -> Answer {
        let mut reply = self.invoke(event).await;
        Answer {
            status: reply["statusCode"].as_u64().unwrap(),
            headers: reply["headers"].take(),
            body: serde_json::from_str(reply["body"].as_str().unwrap()).unwrap(),
        }
    }

    /// Posts JSON, and returns the request's id.
    pub async fn post(&self, body: String) -> String {
        self.call(post_event("application/json", body)).await.accepted()
    }

    pub async fn receipt(&self, id: &str) -> Value {
        let mut event = post_event("application/json", "");
        event["requestContext"]["http"]["method"] = "GET".into();
        event["rawPath"] = format!("{REQUESTS}/{id}").into();
        self.call(event).await.body
    }

    /// Asserts that the function fails to start, and returns what it logged.
    pub async fn fails_to_start(&self) -> String {
        let status = wait_for("the function to end", async || self.program.exit_status()).await;
        assert_eq!(status.code(), Some(1), "{}", self.program.output());
        self.program.output()
    }

    /// Returns the function's log, and asserts that every line is JSON.
    pub fn log(&self) -> Vec<Value> {
        let parse =
            |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        self.program.output().lines().map(parse).collect()
    }
}
