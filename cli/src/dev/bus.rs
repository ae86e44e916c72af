//! Stands in for EventBridge, and prints each event that it is given.

use std::net::Ipv4Addr;

use anyhow::Result;
use axum::{Router, body::Bytes};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{deployment::EVENT_BUS, output::Output};

/// Gives the variables that lead to it. It serves for as long as the process lives.
pub async fn start(name: &str, output: Output) -> Result<[(String, String); 2]> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    let router = Router::new().fallback(async move |headers: HeaderMap, body: Bytes| {
        // No page can send this header to another site without asking first.
        match headers.contains_key("x-amz-target") {
            true => Ok(take(&serde_json::from_slice(&body).unwrap_or_default(), output)),
            false => Err(StatusCode::FORBIDDEN),
        }
    });
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok([(EVENT_BUS.into(), name.into()), ("AWS_ENDPOINT_URL_EVENTBRIDGE".into(), url)])
}

fn take(call: &Value, output: Output) -> String {
    let entries = call["Entries"].as_array().map_or(&[][..], Vec::as_slice);
    for entry in entries {
        let detail = entry["Detail"].as_str().and_then(|json| json.parse::<Value>().ok());
        let event = json!({"source": entry["Source"], "detail-type": entry["DetailType"], "detail": detail});
        output.show(&json!({"event": event}), format!("event {event}"));
    }
    json!({"FailedEntryCount": 0, "Entries": vec![json!({}); entries.len()]}).to_string()
}
