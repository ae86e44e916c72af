//! Forebay's web console. It renders what the library answers, and starts the library's repairs.

mod chart;
mod guard;
mod layout;
mod pages;
mod parts;
mod repairs;
mod visit;

use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    middleware::from_fn_with_state,
    response::Redirect,
    routing::{any, get},
};
use forebay_core::{BODY_BYTES, Forebay};
use http::header::CONTENT_TYPE;

const HOME: &str = "/console";

/// The deployment as it is now.
pub struct Subject {
    pub forebay: Forebay,
    /// Why the saved settings are not those in use.
    pub mistake: Option<String>,
}

pub struct Console {
    /// Leaves out repairs and sending.
    pub read_only: bool,
    name: String,
    subject: Box<dyn Fn() -> Subject + Send + Sync>,
    lock: Option<guard::Lock>,
    jobs: repairs::Jobs,
}

impl Console {
    /// It admits any browser on this machine. `subject` is asked for each page.
    pub fn new(name: &str, subject: impl Fn() -> Subject + Send + Sync + 'static) -> Self {
        Self {
            read_only: false,
            name: name.into(),
            subject: Box::new(subject),
            lock: None,
            jobs: repairs::Jobs::default(),
        }
    }

    /// Admits only the first browser that opens the path which this gives.
    pub fn lock(&mut self, port: u16) -> String {
        self.lock.insert(guard::Lock::new(port)).entrance()
    }

    /// Serves `/console`, and sends `/` there.
    pub fn into_router(self) -> Router {
        let asset = |media_type: &'static str, text: &'static str| {
            get(async move || ([(CONTENT_TYPE, media_type)], text))
        };
        let of_dataset = |route: &str| format!("/console/datasets/{{dataset}}{route}");
        let console = Arc::new(self);
        Router::new()
            .route("/", get(async || Redirect::to(HOME)))
            .route("/console/", get(async || Redirect::to(HOME)))
            .route("/console/console.css", asset("text/css", include_str!("../assets/console.css")))
            .route(
                "/console/console.js",
                asset("text/javascript", include_str!("../assets/console.js")),
            )
            .route("/console/icon.svg", asset("image/svg+xml", include_str!("../assets/icon.svg")))
            .route(HOME, get(pages::overview::show))
            .route(&of_dataset(""), get(pages::requests::show))
            .route(&of_dataset("/requests/{id}"), get(pages::request::show))
            .route(&of_dataset("/requests/{id}/file"), get(pages::request::download))
            .route(&of_dataset("/errors"), get(pages::errors::show))
            .route(&of_dataset("/items"), get(pages::items::show))
            .route(&of_dataset("/key"), get(pages::key::show))
            .route(&of_dataset("/try"), get(pages::trial::show).post(pages::trial::submit))
            .route(&of_dataset("/repairs"), get(repairs::menu::show).post(repairs::page::preview))
            .route(
                &of_dataset("/repairs/{id}"),
                get(repairs::page::show).post(repairs::page::confirm),
            )
            .route("/console/{*rest}", any(pages::not_found))
            // A file comes in a form, as base64.
            .layer(DefaultBodyLimit::max(4 * BODY_BYTES as usize))
            .route_layer(from_fn_with_state(console.clone(), guard::admit))
            .with_state(console)
    }
}
