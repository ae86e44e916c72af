//! Builds the binaries, and runs them in temporary folders with a cleared environment.

mod folder;
mod function;
mod program;

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use axum::{Router, extract::DefaultBodyLimit};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub use folder::{Dev, Folder};
pub use function::{Function, PUBLISHED_TOKEN, TOKEN, event, post_event, sha256};
pub use program::{Program, command};

pub const REQUESTS: &str = "/v1/datasets/readings/requests";
pub const TIME: &str = "2026-03-01T10:00:00.000Z";

/// Replaces the host of the address that `forebay console` prints, which only browsers resolve.
pub fn on_loopback(url: &str) -> String {
    format!("http://127.0.0.1{}", url.split_once(".localhost").unwrap().1)
}

/// The settings of a dataset that [`Dev::make_overdue`] makes overdue.
pub const QUIET: &str = "[datasets.quiet]
table = 'Quiet'
write = 'replace'
partition_key = { name = 'pk', value = '{id}' }
inbox = true
expect_every = '1h'
";

/// The longest that a test waits for anything. Only a hang takes this long.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// Returns the settings of a dataset `readings`, with these lines after its `time` field.
pub fn settings(fields: &str) -> String {
    format!(
        r#"[datasets.readings]
partition_key = {{ name = "pk", value = "DEVICE#{{deviceId}}" }}
sort_key = {{ name = "sk", value = "{{time}}" }}
[datasets.readings.fields]
time = {{ type = "timestamp" }}
{fields}
"#
    )
}

pub const NUMBER_SCORE: &str = r#"score = { type = "number" }"#;
/// A field declaration that rejects every row of [`readings`].
pub const DATE_SCORE: &str = r#"score = { type = "date" }"#;

pub fn reading(device: usize) -> Value {
    json!({"deviceId": format!("d{device}"), "time": TIME, "score": device})
}

pub fn readings(devices: Range<usize>) -> String {
    Value::from_iter(devices.map(reading)).to_string()
}

/// Returns the key of a device's reading in the map that `Stores::items` returns.
pub fn key(device: usize) -> String {
    format!("DEVICE#d{device}/{TIME}")
}

pub fn http_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).build().unwrap()
}

/// Serves on loopback until the test ends, and returns the URL.
pub async fn serve(router: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router.layer(DefaultBodyLimit::disable())).into_future());
    url
}

pub async fn wait_for<T>(what: &str, mut poll: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = poll().await {
            return found;
        }
        assert!(began.elapsed() < LONGEST_WAIT, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}
