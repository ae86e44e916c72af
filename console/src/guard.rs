//! Who gets in, and what a page may do once it is in a browser.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use http::{
    HeaderValue, Method, StatusCode,
    header::{COOKIE, SET_COOKIE},
    uri::Authority,
};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use crate::{Console, HOME};

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer`, a form's own `Origin` would be `null`.
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// A key that works once, and the cookie that it is traded for.
pub struct Lock {
    query: String,
    is_used: AtomicBool,
    /// A host's ports share their cookies, so its name has the port.
    cookie: String,
}

impl Lock {
    pub fn new(port: u16) -> Self {
        let secret = || Uuid::new_v4().simple();
        Self {
            query: format!("key={}", secret()),
            is_used: false.into(),
            cookie: format!("forebay-{port}={}", secret()),
        }
    }

    pub fn entrance(&self) -> String {
        format!("{HOME}?{}", self.query)
    }

    /// The answer for a browser that is not yet in.
    fn stop(&self, request: &Request) -> Option<Response> {
        let is = |secret: &str, given: &str| {
            bool::from(secret.as_bytes().ct_eq(given.trim().as_bytes()))
        };
        let cookies =
            request.headers().get_all(COOKIE).iter().filter_map(|value| value.to_str().ok());
        if cookies.flat_map(|all| all.split(';')).any(|cookie| is(&self.cookie, cookie)) {
            return None;
        }
        let has_key = is(&self.query, request.uri().query().unwrap_or_default());
        Some(if has_key && !self.is_used.swap(true, Ordering::SeqCst) {
            let cookie = format!("{}; Path={HOME}; HttpOnly; SameSite=Lax", self.cookie);
            ([(SET_COOKIE, cookie)], Redirect::to(HOME)).into_response()
        } else {
            forbidden(
                "Open the address that `forebay console` printed. It works once, so for another browser, start the command again.",
            )
        })
    }
}

pub async fn admit(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    let is_open = request.uri().path() == "/";
    let lock = console.lock.as_ref().filter(|_| !is_open);
    let mut response = match foreign(&request).map(forbidden).or_else(|| lock?.stop(&request)) {
        Some(response) => response,
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Stricter than the API of `forebay dev`: no other name will do, nor a page on another port.
fn foreign(request: &Request) -> Option<&'static str> {
    let header =
        |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    let host = header("host").unwrap_or_default();
    let is_ours = host
        .parse::<Authority>()
        .is_ok_and(|it| forebay_local::is_loopback(&it.host().to_ascii_lowercase()));
    let is_own_page = match header("origin") {
        Some(origin) => origin.strip_prefix("http://") == Some(host),
        None => [Method::GET, Method::HEAD].contains(request.method()),
    };
    // Another site may link here, but not load a page unseen, which would cost store calls.
    let is_embedded = matches!(header("sec-fetch-site"), Some("cross-site" | "same-site"))
        && header("sec-fetch-dest") != Some("document");
    match is_ours {
        false => Some("The console answers only at localhost or a loopback address."),
        true => (!is_own_page || is_embedded)
            .then_some("The console takes requests only from its own pages."),
    }
}

fn forbidden(why: &'static str) -> Response {
    (StatusCode::FORBIDDEN, why).into_response()
}
