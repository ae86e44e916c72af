//! Stands in for EventBridge, and prints each event that it is given.

use std::net::Ipv4Addr;

use anyhow::Result;
use axum::{Router, body::Bytes};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{deployment::EVENT_BUS, output::Output};

/// Starts the server, and returns the variables that lead to it. The server runs until the process
/// ends.
pub async fn start(name: &str, output: Output) -> Result<[(String, String); 2]> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    let router = Router::new().fallback(async move |headers: HeaderMap, body: Bytes| {
        // A web page cannot send this header to another site without a CORS preflight request.
        if !headers.contains_key("x-amz-target") {
            return Err(StatusCode::FORBIDDEN);
        }
        Ok(put_events(&serde_json::from_slice(&body).unwrap_or_default(), output))
    });
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok([(EVENT_BUS.into(), name.into()), ("AWS_ENDPOINT_URL_EVENTBRIDGE".into(), url)])
}

/// Prints the events of a `PutEvents` call, and returns the reply.
fn put_events(call: &Value, output: Output) -> String {
    let entries = call["Entries"].as_array().map_or(&[][..], Vec::as_slice);
    for entry in entries {
        let detail = entry["Detail"].as_str().and_then(|json| json.parse::<Value>().ok());
        let event = json!({
            "source": entry["Source"],
            "detail-type": entry["DetailType"],
            "detail": detail,
        });
        output.show(&json!({"event": event}), format!("event {event}"));
    }
    json!({"FailedEntryCount": 0, "Entries": vec![json!({}); entries.len()]}).to_string()
}
