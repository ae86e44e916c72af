//! The console's routes.

use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    middleware::from_fn_with_state,
    response::Redirect,
    routing::{any, get},
};
use forebay_core::{BASE_STYLE, BODY_BYTES};
use http::header::CONTENT_TYPE;

use crate::{
    guard, pages, repairs, senders,
    state::Console,
    urls::{HOME, SENDERS},
};

impl Console {
    /// Returns a router that serves `/console`, and redirects `/` there.
    pub fn into_router(self) -> Router {
        let asset = |media_type: &'static str, text: &'static str| {
            get(async move || ([(CONTENT_TYPE, media_type)], text))
        };
        let of_dataset = |route: &str| format!("/console/datasets/{{dataset}}{route}");
        let console = Arc::new(self);
        Router::new()
            .route("/", get(async || Redirect::to(HOME)))
            .route("/console/", get(async || Redirect::to(HOME)))
            .route("/console/console.css", asset("text/css", BASE_STYLE))
            .route(
                "/console/console.js",
                asset("text/javascript", include_str!("../assets/console.js")),
            )
            .route("/console/icon.svg", asset("image/svg+xml", include_str!("../assets/icon.svg")))
            .route(HOME, get(pages::overview::show))
            .route(SENDERS, get(senders::list::show).post(senders::change::add))
            .route("/console/senders/{id}", get(senders::one::show).post(senders::change::change))
            .route(&of_dataset(""), get(pages::requests::show))
            .route(&of_dataset("/requests/{id}"), get(pages::request::show))
            .route(&of_dataset("/requests/{id}/file"), get(pages::request::download))
            .route(&of_dataset("/requests/{id}/key"), get(pages::request::explain_row))
            .route(&of_dataset("/errors"), get(pages::errors::show))
            .route(&of_dataset("/items"), get(pages::items::show))
            .route(&of_dataset("/key"), get(pages::key::show))
            .route(
                &of_dataset("/try"),
                get(pages::try_records::show).post(pages::try_records::submit),
            )
            .route(&of_dataset("/repairs"), get(repairs::menu::show).post(repairs::page::preview))
            .route(
                &of_dataset("/repairs/{id}"),
                get(repairs::page::show).post(repairs::page::confirm),
            )
            .route("/console/{*rest}", any(pages::not_found))
            // The limit is above the API's, because a file arrives in a form field as base64.
            .layer(DefaultBodyLimit::max(4 * BODY_BYTES as usize))
            .route_layer(from_fn_with_state(console.clone(), guard::admit))
            .with_state(console)
    }
}
