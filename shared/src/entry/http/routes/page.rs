//! Serves the upload page. It is the same for every sender, and all that it shows comes from the API.

use std::sync::Arc;

use axum::{
    extract::State,
    response::IntoResponse,
    routing::{MethodRouter, get},
};
use http::{
    Uri,
    header::{
        CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY,
        X_CONTENT_TYPE_OPTIONS,
    },
};

use crate::entry::http::api::Api;

/// The styles that the upload page and the console have in common.
pub const BASE_STYLE: &str = include_str!("../../../../assets/base.css");

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
const FILES: [(&str, &str, &str); 8] = [
    ("/upload", "text/html; charset=utf-8", include_str!("../../../../assets/upload.html")),
    ("/upload/base.css", STYLE, BASE_STYLE),
    ("/upload/page.css", STYLE, include_str!("../../../../assets/upload/page.css")),
    ("/upload/page.js", SCRIPT, include_str!("../../../../assets/upload/page.js")),
    ("/upload/api.js", SCRIPT, include_str!("../../../../assets/upload/api.js")),
    ("/upload/dom.js", SCRIPT, include_str!("../../../../assets/upload/dom.js")),
    ("/upload/result.js", SCRIPT, include_str!("../../../../assets/upload/result.js")),
    ("/upload/send.js", SCRIPT, include_str!("../../../../assets/upload/send.js")),
];

/// Returns the address of the page. A browser sends a fragment to no server, and puts it in no referrer.
pub fn upload_link(api_url: &str, token: Option<&str>) -> String {
    let fragment = token.map(|token| format!("#{token}")).unwrap_or_default();
    format!("{}/upload{fragment}", api_url.trim_end_matches('/'))
}

pub fn routes() -> impl Iterator<Item = (String, MethodRouter<Arc<Api>>)> {
    FILES.into_iter().map(|(path, media_type, text)| {
        (path.into(), get(async move |State(api): State<Arc<Api>>| file(&api, media_type, text)))
    })
}

fn file(api: &Api, media_type: &str, text: &'static str) -> impl IntoResponse + use<> {
    // The page puts a file straight into the bucket.
    let endpoint =
        api.deployment.stores.environment.endpoint("S3").and_then(|url| url.parse::<Uri>().ok());
    let bucket = endpoint.and_then(|url| Some(format!("{}://{}", url.scheme()?, url.authority()?)));
    let bucket = bucket.as_deref().unwrap_or("https://*.amazonaws.com https://*.amazonaws.com.cn");
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; \
         connect-src 'self' {bucket}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    );
    let headers = [
        (CONTENT_TYPE, media_type.into()),
        (CONTENT_SECURITY_POLICY, policy),
        (REFERRER_POLICY, "no-referrer".into()),
        (X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        (CACHE_CONTROL, "no-cache".into()),
    ];
    (headers, text)
}
