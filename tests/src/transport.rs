//! The fault layer: an HTTP client for the SDK that inspects each call and may inject a fault.
//!
//! The exchange with the store blocks the test's thread. The paused clock therefore stands still
//! meanwhile, and a seed always produces the same order of calls.

use std::{
    future::pending,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use aws_smithy_runtime_api::client::{
    http::{
        HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
    },
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::{runtime::Runtime, sync::watch, time::sleep};

use crate::{
    faults::{Actor, Call, Fault, Faults, Store},
    policy,
};

/// The simulated duration of every call. Half passes before the store is reached, and half after.
const LATENCY: Duration = Duration::from_millis(4);

type Request = http::Request<Bytes>;
type Response = http::Response<Bytes>;

tokio::task_local! {
    /// This flag is set when a fault kills the function that is running.
    pub static KILLED: Arc<watch::Sender<bool>>;
}

/// Runs `work` on the real-time runtime that the stores live on, and blocks until it is done.
pub fn in_background<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    let (done, result) = std::sync::mpsc::channel();
    RUNTIME.spawn(async move { done.send(work.await).is_ok() });
    result.recv().unwrap()
}

fn new_pool() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).build().unwrap()
}

#[derive(Clone)]
pub struct Transport(Arc<Mutex<reqwest::Client>>);

impl Transport {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(new_pool())))
    }

    /// Sends the request once. A call that fails here fails the test.
    pub fn exchange(&self, request: Request) -> Response {
        assert_eq!(request.uri().host(), Some("127.0.0.1"), "tests reach loopback only");
        let client = self.0.lock().unwrap().clone();
        let is_put = request.method() == "PUT";
        let response = in_background(async move {
            let reply = client.execute(request.try_into().unwrap()).await.unwrap();
            let (status, headers) = (reply.status(), reply.headers().clone());
            let mut response = Response::new(reply.bytes().await.unwrap());
            (*response.status_mut(), *response.headers_mut()) = (status, headers);
            response
        });
        // MinIO closes the connection after refusing a PUT, so the next call must not reuse it.
        if is_put && !response.status().is_success() {
            *self.0.lock().unwrap() = new_pool();
        }
        response
    }

    /// Returns an SDK client whose calls pass through the faults of `actor`. With `None`, the
    /// client is the test's own, and meets no faults.
    pub fn client(&self, actor: Option<(Actor, Faults)>) -> SharedHttpClient {
        let connector = SharedHttpConnector::new(Connector { transport: self.clone(), actor });
        http_client_fn(move |_, _| connector.clone())
    }

    /// Returns the connector through which `actor` posts notifications to the senders' receivers.
    pub fn connector(&self, actor: Actor, faults: Faults) -> impl HttpConnector + use<> {
        Connector { transport: self.clone(), actor: Some((actor, faults)) }
    }
}

#[derive(Clone)]
struct Connector {
    transport: Transport,
    actor: Option<(Actor, Faults)>,
}

impl std::fmt::Debug for Connector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the fault layer")
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let this = self.clone();
        let request = request
            .try_into_http1x()
            .unwrap()
            .map(|body| Bytes::copy_from_slice(body.bytes().unwrap()));
        HttpConnectorFuture::new(async move {
            Ok(HttpResponse::try_from(this.forward_call(request).await?.map(SdkBody::from))
                .unwrap())
        })
    }
}

impl Connector {
    async fn forward_call(self, request: Request) -> Result<Response, ConnectorError> {
        let Some((actor, faults)) = &self.actor else {
            return Ok(self.transport.exchange(request));
        };
        sleep(LATENCY / 2).await;
        if KILLED.try_with(|killed| *killed.borrow()) == Ok(true) {
            return pending().await;
        }
        let call = describe(*actor, &request);
        policy::enforce(&call);
        let error = |status, code| error_reply(call.store, status, code);
        let is_s3 = call.store == Store::Bucket;
        let fault = faults.decide(&call);
        let record_answer = faults.journal.record(&call, &request, &fault);
        let (store, faults) = (call.store, faults.clone());
        let put = call.keys.first().filter(|_| call.operation == "PutObject").cloned();
        let exchange = move |request| {
            let response = match store {
                Store::Bus | Store::Receiver => faults.listeners.take(&request),
                _ => self.transport.exchange(request),
            };
            if let Some(key) = &put
                && response.status() == 200
            {
                faults.landed(key);
            }
            record_answer(&response);
            response
        };
        let response = match fault {
            Fault::None => exchange(request),
            Fault::Slow(delay) => {
                sleep(delay / 2).await;
                let response = exchange(request);
                sleep(delay / 2).await;
                response
            }
            Fault::Throttle if is_s3 => error(503, "SlowDown"),
            Fault::Throttle => error(400, "ProvisionedThroughputExceededException"),
            Fault::ServerError => {
                error(500, if is_s3 { "InternalError" } else { "InternalServerError" })
            }
            Fault::Denied => {
                error(403, if is_s3 { "AccessDenied" } else { "AccessDeniedException" })
            }
            Fault::Reply(status, body) => reply(status, body),
            Fault::Inside200(codes) => errors_inside_200(&call, request, &codes, exchange),
            Fault::Timeout => pending().await,
            Fault::LostReply => {
                exchange(request);
                return Err(ConnectorError::io("the connection broke".into()));
            }
            Fault::LandsLate(delay) => {
                tokio::spawn(async move {
                    sleep(delay).await;
                    exchange(request)
                });
                pending().await
            }
            kill @ (Fault::KillBefore | Fault::KillAfter) => {
                if kill == Fault::KillAfter {
                    exchange(request);
                }
                KILLED.with(|killed| killed.send_replace(true));
                pending().await
            }
        };
        sleep(LATENCY / 2).await;
        Ok(response)
    }
}

fn errors_inside_200(
    call: &Call,
    request: Request,
    codes: &[Option<&str>],
    exchange: impl FnOnce(Request) -> Response,
) -> Response {
    match call.operation.as_str() {
        "CopyObject" => error_reply(Store::Bucket, 200, "InternalError"),
        "DeleteObjects" => reply(
            200,
            format!(
                "<DeleteResult><Error><Key>{}</Key><Code>InternalError</Code></Error></DeleteResult>",
                call.keys[0]
            ),
        ),
        "BatchGetItem" => reply(
            200,
            json!({"Responses": {}, "UnprocessedKeys": call.json["RequestItems"]}).to_string(),
        ),
        "BatchExecuteStatement" => {
            let statements = call.json["Statements"].as_array().unwrap();
            // A batch of commits has no rows to choose codes by, so every second statement fails.
            let commit_codes = [Some("InternalServerError"), None].repeat(13);
            let codes =
                if call.rows.is_empty() { &commit_codes[..statements.len()] } else { codes };
            let statements = statements.iter().zip(codes);
            let passing: Vec<_> = statements
                .filter(|(_, code)| code.is_none())
                .map(|(statement, _)| statement)
                .collect();
            let mut answers = Vec::new();
            if !passing.is_empty() {
                let mut request =
                    request.map(|_| Bytes::from(json!({"Statements": passing}).to_string()));
                request.headers_mut().remove("content-length");
                answers =
                    serde_json::from_slice::<Value>(exchange(request).body()).unwrap()["Responses"]
                        .as_array()
                        .unwrap()
                        .clone();
            }
            let mut answers = answers.into_iter();
            let all = codes.iter().map(|code| {
                code.map_or_else(
                    || answers.next().unwrap(),
                    |code| json!({"Error": {"Code": code, "Message": "injected"}}),
                )
            });
            reply(200, json!({"Responses": all.collect::<Vec<_>>()}).to_string())
        }
        _ => exchange(request),
    }
}

fn reply(status: u16, body: String) -> Response {
    http::Response::builder().status(status).body(body.into()).unwrap()
}

fn error_reply(store: Store, status: u16, code: &str) -> Response {
    match store {
        Store::Bucket => {
            reply(status, format!("<Error><Code>{code}</Code><Message>injected</Message></Error>"))
        }
        _ => reply(
            status,
            json!({"__type": format!("com.amazonaws#{code}"), "message": "injected"}).to_string(),
        ),
    }
}

fn describe(actor: Actor, request: &Request) -> Call {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap());
    let path = request.uri().path();
    let query = request.uri().query().unwrap_or_default();
    let call = |store, operation: &str, keys, json, rows| Call {
        actor,
        store,
        operation: operation.into(),
        keys,
        json,
        rows,
    };
    let json = || serde_json::from_slice::<Value>(request.body()).unwrap();

    if header("webhook-id").is_some() {
        return call(Store::Receiver, "Post", vec![path.into()], json(), Vec::new());
    }
    if path.ends_with("/invocations") {
        return call(
            Store::Lambda,
            "Invoke",
            Vec::new(),
            serde_json::from_slice(request.body()).unwrap_or_default(),
            Vec::new(),
        );
    }
    if let Some((service, operation)) =
        header("x-amz-target").and_then(|target| target.split_once('.'))
    {
        let json = json();
        let batched = json["RequestItems"].as_object().and_then(|tables| tables.keys().next());
        let in_statement =
            json["Statements"][0]["Statement"].as_str().and_then(|text| text.split('"').nth(1));
        let store =
            match json["TableName"].as_str().or(batched.map(String::as_str)).or(in_statement) {
                _ if service == "secretsmanager" => Store::Secrets,
                _ if service == "AWSEvents" => Store::Bus,
                Some(table) if table.ends_with("-state") => Store::StateTable,
                _ => Store::DataTable,
            };
        let rows = match json["Statements"].as_array() {
            Some(_) if store == Store::StateTable => Vec::new(),
            Some(statements) => statements.iter().map(Value::to_string).collect(),
            None if store == Store::DataTable
                && json["ExpressionAttributeValues"].get(":tag").is_some() =>
            {
                vec![json.to_string()]
            }
            None => Vec::new(),
        };
        return call(store, operation, Vec::new(), json, rows);
    }
    let key_in = |path: &str| {
        let key = path.trim_start_matches('/').split_once('/').map_or("", |(_, key)| key);
        percent_encoding::percent_decode_str(key).decode_utf8().unwrap().into_owned()
    };
    let (operation, keys) = match (request.method().as_str(), header("x-amz-copy-source")) {
        ("GET", _) if query.contains("list-type=2") => ("ListObjectsV2", Vec::new()),
        ("POST", _) => {
            let keys = std::str::from_utf8(request.body()).unwrap().split("<Key>").skip(1);
            ("DeleteObjects", keys.map(|rest| rest.split_once('<').unwrap().0.into()).collect())
        }
        ("PUT", Some(source)) => ("CopyObject", vec![key_in(source), key_in(path)]),
        ("PUT", None) => ("PutObject", vec![key_in(path)]),
        ("DELETE", _) => ("DeleteObject", vec![key_in(path)]),
        ("HEAD", _) => ("HeadObject", vec![key_in(path)]),
        ("GET", _) => ("GetObject", vec![key_in(path)]),
        (method, _) => panic!("the fault layer does not know S3's {method}"),
    };
    let directives = (operation == "CopyObject").then(|| {
        json!({
            "Tagging": header("x-amz-tagging-directive"),
            "Annotation": header("x-amz-object-annotation-directive"),
        })
    });
    let tags = header("x-amz-tagging").map(|tags| json!({"Tags": tags}));
    let listing = (operation == "ListObjectsV2").then(|| query.into());
    let json = directives.or(tags).or(listing).unwrap_or_default();
    call(Store::Bucket, operation, keys, json, Vec::new())
}
