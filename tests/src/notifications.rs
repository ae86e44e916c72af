//! Mocks of the senders' receivers and of the event bus, which record every notification.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::{sync::watch, time::Instant};

use crate::App;

pub const SECRET: &str = "whsec_bm90aWNlcy1zZWNyZXQ=";
/// The environment variables that a deployment needs for [`told`] senders and an event bus.
pub const VARIABLES: [(&str, &str); 2] = [("NOTICE_SECRET", SECRET), ("FOREBAY_EVENT_BUS", "bus")];

/// Returns the settings of a sender to the dataset `d` that gets notifications. Its name is also
/// its token, and the path of its receiver.
pub fn notified_sender(name: &str) -> String {
    format!(
        "\n[senders.{name}]\ntoken_sha256 = ['{}']\ndatasets = ['d']\n\
         notify = {{ url = 'http://127.0.0.1:9/{name}', secret = {{ env = 'NOTICE_SECRET' }} }}\n",
        crate::token_hash(name)
    )
}

/// A notification that a receiver or the bus has received.
#[derive(Debug, Clone)]
pub struct ReceivedNotification {
    pub at: Instant,
    /// The name of the sender that received the notification, or `bus`.
    pub by: String,
    pub id: String,
    pub json: Value,
    /// The HTTP request that carried the notification: a post to a receiver, or a `PutEvents` call.
    pub request: Arc<http::Request<Bytes>>,
}

impl ReceivedNotification {
    pub fn request_id(&self) -> &str {
        self.json["data"]["requestId"].as_str().unwrap()
    }

    pub fn status(&self) -> &str {
        self.json["type"].as_str().unwrap().strip_prefix("request.").unwrap()
    }
}

#[derive(Clone, Default)]
pub struct Listeners(Arc<watch::Sender<Vec<ReceivedNotification>>>);

impl Listeners {
    pub(crate) fn take(&self, request: &http::Request<Bytes>) -> http::Response<Bytes> {
        let json: Value = serde_json::from_slice(request.body()).unwrap();
        let hear = |by: &str, id: &str, json: Value| {
            let (at, request) = (Instant::now(), Arc::new(request.clone()));
            let heard = ReceivedNotification { at, by: by.into(), id: id.into(), json, request };
            self.0.send_modify(|all| all.push(heard));
        };
        if let Some(id) = request.headers().get("webhook-id") {
            hear(&request.uri().path()[1..], id.to_str().unwrap(), json);
            return http::Response::default();
        }
        let entries = json["Entries"].as_array().cloned().unwrap_or_default();
        assert!(entries.len() <= 10, "EventBridge takes ten events a call");
        for entry in &entries {
            let detail: Value = entry["Detail"].as_str().unwrap().parse().unwrap();
            hear("bus", detail["id"].as_str().unwrap(), detail.clone());
        }
        let taken = vec![json!({"EventId": "1"}); entries.len()];
        http::Response::new(json!({"Entries": taken}).to_string().into())
    }
}

impl App {
    /// Posts JSON to the dataset `d` as a [`told`] sender, and returns the request's id.
    pub async fn send_as(&self, sender: &str, body: impl Into<Bytes>) -> String {
        let headers = [("authorization", &*format!("Bearer {sender}"))];
        self.call("POST", "/v1/datasets/d/requests", &headers, body).await.accepted()
    }

    /// Returns the notifications that a sender or the `bus` has received, in order.
    pub fn notifications_to(&self, listener: &str) -> Vec<ReceivedNotification> {
        let all = self.faults.listeners.0.borrow();
        all.iter().filter(|heard| heard.by == listener).cloned().collect()
    }

    /// Runs `work`, and calls `check` on each notification at the moment at which it is received.
    pub async fn checking_notifications<T>(
        &self,
        check: impl AsyncFn(&ReceivedNotification),
        work: impl Future<Output = T>,
    ) -> T {
        let checking = async {
            let mut all = self.faults.listeners.0.subscribe();
            let first = all.borrow().len();
            for next in first.. {
                let heard = all.wait_for(|all| all.len() > next).await.unwrap()[next].clone();
                check(&heard).await;
            }
            std::future::pending::<Infallible>().await
        };
        tokio::select! {
            biased;
            never = checking => match never {},
            output = Box::pin(work) => output,
        }
    }

    /// Returns the outbox entries of all destinations.
    pub async fn outbox(&self) -> Vec<crate::Item> {
        let mut items = self.stores.scan(&self.stores.variables["FOREBAY_STATE_TABLE"]).await;
        items.retain(|item| item["pk"].as_s().unwrap().starts_with("outbox#"));
        items
    }
}
