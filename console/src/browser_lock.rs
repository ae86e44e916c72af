//! Restricts the console to the first browser that opens the address which the command printed.

use std::sync::atomic::{AtomicBool, Ordering};

use axum::{
    extract::Request,
    response::{IntoResponse, Redirect, Response},
};
use http::{
    StatusCode,
    header::{COOKIE, SET_COOKIE},
};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use crate::urls::HOME;

/// A secret key that works once, and the cookie that a browser gets in exchange for it.
pub struct BrowserLock {
    /// All ports of a host share their cookies, so the address has a random name under `localhost`.
    /// A browser then sends the cookie to no other server on loopback.
    authority: String,
    query: String,
    is_used: AtomicBool,
    /// The cookie, as `name=value`. Its name includes the port, for a browser that opens two consoles
    /// at 127.0.0.1.
    cookie: String,
}

impl BrowserLock {
    pub fn new(port: u16) -> Self {
        let secret = || Uuid::new_v4().simple();
        Self {
            authority: format!("{}.localhost:{port}", secret()),
            query: format!("key={}", secret()),
            is_used: false.into(),
            cookie: format!("forebay-{port}={}", secret()),
        }
    }

    pub fn login_url(&self) -> String {
        format!("http://{}{HOME}?{}", self.authority, self.query)
    }

    /// Returns `None` if the browser has the cookie. Otherwise it returns a redirect that sets the
    /// cookie if the request has the unused key, or else a 403.
    pub fn intercept(&self, request: &Request) -> Option<Response> {
        let is_equal = |secret: &str, given: &str| {
            bool::from(secret.as_bytes().ct_eq(given.trim().as_bytes()))
        };
        let cookies =
            request.headers().get_all(COOKIE).iter().filter_map(|value| value.to_str().ok());
        if cookies.flat_map(|all| all.split(';')).any(|cookie| is_equal(&self.cookie, cookie)) {
            return None;
        }

        let has_key = is_equal(&self.query, request.uri().query().unwrap_or_default());
        Some(if has_key && !self.is_used.swap(true, Ordering::SeqCst) {
            let cookie = format!("{}; Path={HOME}; HttpOnly; SameSite=Lax", self.cookie);
            ([(SET_COOKIE, cookie)], Redirect::to(HOME)).into_response()
        } else {
            forbidden(
                "Open the address that `forebay console` printed. It works once, so for another \
                 browser, start the command again.",
            )
        })
    }
}

pub fn forbidden(why: &'static str) -> Response {
    (StatusCode::FORBIDDEN, why).into_response()
}
