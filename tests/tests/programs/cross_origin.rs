//! Tests that web pages of other sites, open in the user's browser, cannot use `forebay dev`.

use std::time::Duration;

use aws_sdk_s3::presigning::PresigningConfig;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::harness::*;

const FOREIGN_ORIGINS: [&str; 5] = [
    "https://site.example",
    "http://localhost.site.example",
    "http://127.0.0.1.site.example",
    "http://203.0.113.5",
    "null",
];

/// Builds a request to a server on loopback, whose `Host` header names `host`.
fn request_as(host: &str, method: Method, url: &str) -> RequestBuilder {
    let url = reqwest::Url::parse(url).unwrap();
    assert_eq!(url.host_str(), Some("127.0.0.1"));
    let host = format!("{host}:{}", url.port().unwrap());
    http_client().request(method, url).header("host", host)
}

async fn status(request: RequestBuilder) -> u16 {
    let reply = request.send().await.unwrap();
    assert_eq!(reply.headers().get("access-control-allow-origin"), None);
    reply.status().as_u16()
}

fn post(dev: &Dev, host: &str) -> RequestBuilder {
    request_as(host, Method::POST, &format!("{}{REQUESTS}", dev.url)).body(readings(0..1))
}

fn list(dev: &Dev, host: &str) -> RequestBuilder {
    request_as(host, Method::GET, &format!("{}{REQUESTS}", dev.url))
}

fn on_table(dev: &Dev, host: &str, operation: &str) -> RequestBuilder {
    let variables = &dev.stores.variables;
    let authorization = "AWS4-HMAC-SHA256 Credential=a/20260301/us-east-1/dynamodb/aws4_request, \
                         SignedHeaders=host, Signature=0";
    request_as(host, Method::POST, &variables["AWS_ENDPOINT_URL_DYNAMODB"])
        .header("x-amz-target", format!("DynamoDB_20120810.{operation}"))
        .header("x-amz-date", "20260301T100000Z")
        .header("authorization", authorization)
        .json(&json!({"TableName": variables["FOREBAY_TABLE"]}))
}

/// Builds a signed PUT. A web page could sign it too, because the local keys are not secret.
async fn put_object(dev: &Dev, host: &str) -> RequestBuilder {
    let endpoint = dev.stores.variables["AWS_ENDPOINT_URL_S3"].replace("127.0.0.1", host);
    let config = dev.stores.s3.config().to_builder().endpoint_url(endpoint).build();
    let call = aws_sdk_s3::Client::from_conf(config).put_object();
    let valid = PresigningConfig::expires_in(Duration::from_secs(3600)).unwrap();
    let signed = call.bucket(dev.stores.bucket()).key("note").presigned(valid).await.unwrap();
    request_as(host, Method::PUT, &signed.uri().replacen(host, "127.0.0.1", 1)).body("text")
}

#[tokio::test]
async fn the_api_takes_nothing_from_another_sites_page() {
    let dev = Dev::idle(&settings("")).await;

    for origin in FOREIGN_ORIGINS {
        assert_eq!(status(post(&dev, "127.0.0.1").header("origin", origin)).await, 403, "{origin}");
    }
    assert_eq!(dev.stores.keys("").await, [""; 0]);

    for origin in [&dev.url, "http://localhost:5173", "http://[::1]:3000"] {
        assert_eq!(status(post(&dev, "127.0.0.1").header("origin", origin)).await, 202, "{origin}");
    }
}

#[tokio::test]
async fn a_foreign_host_is_refused_for_as_long_as_there_is_no_sender() {
    let dev = Dev::idle(&settings("")).await;
    for host in ["localhost", "LOCALHOST", "app.localhost", "[::1]", "172.17.0.1"] {
        assert_eq!(status(list(&dev, host)).await, 200, "{host}");
    }
    for host in ["site.example", "notlocalhost", "localhost.site.example"] {
        assert_eq!(status(list(&dev, host)).await, 403, "{host}");
    }
    let problem: Value = list(&dev, "site.example").send().await.unwrap().json().await.unwrap();
    assert_eq!(problem["code"], "foreign_host");
    assert!(problem["detail"].as_str().unwrap().contains("--allow-host"));

    let sender = format!("token_sha256 = [\"{}\"]\ndatasets = [\"readings\"]", sha256(TOKEN));
    dev.save_settings(&settings(&format!("[senders.tunnel]\n{sender}")));

    let known = || post(&dev, "site.example").bearer_auth(TOKEN);
    assert_eq!(status(list(&dev, "site.example")).await, 401);
    assert_eq!(status(known()).await, 202);
    assert_eq!(status(known().header("origin", "https://site.example")).await, 403);
}

#[tokio::test]
async fn allow_host_admits_one_name_to_the_api_and_the_stores() {
    let folder = Folder::new();
    folder.forebay("dev --allow-host https://a.example").await.exits(2).says("a host's name");
    let dev = folder.dev("--no-schedule --allow-host a.example --allow-host B.example:8080").await;

    for (host, expected) in [("a.example", 200), ("b.example", 200), ("c.a.example", 403)] {
        let origin = format!("https://{host}");
        assert_eq!(status(list(&dev, host)).await, expected);
        assert_eq!(status(list(&dev, "127.0.0.1").header("origin", origin)).await, expected);
        assert_eq!(status(on_table(&dev, host, "Scan")).await, expected);
        assert_eq!(status(put_object(&dev, host).await).await, expected);
    }
}

#[tokio::test]
async fn the_stores_are_closed_to_pages_and_open_to_containers() {
    for flags in ["--no-schedule", "--no-schedule --fail-writes 1"] {
        let dev = Folder::new().dev(flags).await;
        let delete_table = |host| on_table(&dev, host, "DeleteTable");

        for origin in FOREIGN_ORIGINS {
            let url = &dev.stores.variables["AWS_ENDPOINT_URL_DYNAMODB"];
            let preflight = request_as("127.0.0.1", Method::OPTIONS, url);
            for request in
                [delete_table("127.0.0.1"), preflight, put_object(&dev, "127.0.0.1").await]
            {
                assert_eq!(status(request.header("origin", origin)).await, 403, "{origin}");
            }
        }
        assert_eq!(status(delete_table("site.example")).await, 403);
        assert_eq!(status(put_object(&dev, "site.example").await).await, 403);
        let unsigned = format!("{}/forebay/note", dev.stores.variables["AWS_ENDPOINT_URL_S3"]);
        assert_eq!(status(request_as("127.0.0.1", Method::PUT, &unsigned).body("text")).await, 403);
        assert_eq!(dev.stores.keys("").await, [""; 0]);

        for host in ["172.17.0.1", "host.docker.internal", "localhost"] {
            assert_eq!(status(on_table(&dev, host, "Scan")).await, 200, "{host}");
            assert_eq!(status(put_object(&dev, host).await).await, 200, "{host}");
        }
    }
}
