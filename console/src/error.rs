//! The error that a handler returns, and the page that shows it.

use axum::response::{Html, IntoResponse, Response};
use forebay_core::{KeyError, RepairError, StoreError};
use http::StatusCode;
use maud::html;

use crate::{document::document, urls::HOME, widgets::formatted};

/// The reason why a page cannot be shown. Its message tells the user what to do.
pub struct PageError {
    pub status: StatusCode,
    pub message: String,
}

pub type PageResult = Result<Response, PageError>;

impl PageError {
    pub fn invalid(message: String) -> Self {
        Self { status: StatusCode::BAD_REQUEST, message }
    }

    pub fn missing(message: &str) -> Self {
        Self { status: StatusCode::NOT_FOUND, message: message.into() }
    }

    pub fn no_dataset() -> Self {
        Self::missing(
            "The settings have no such dataset. The overview lists those that there are, and \
             `forebay requests` still lists the requests of one that has been removed.",
        )
    }

    pub fn too_large() -> Self {
        let message = "That is too large for this page. Use `forebay send --dry-run`, which takes \
                       up to 1 GiB.";
        Self { status: StatusCode::PAYLOAD_TOO_LARGE, message: message.into() }
    }
}

impl From<StoreError> for PageError {
    fn from(error: StoreError) -> Self {
        let message = format!(
            "{error}. Reload to try again. If it lasts, check your credentials, and run `forebay \
             doctor`."
        );
        Self { status: StatusCode::BAD_GATEWAY, message }
    }
}

impl From<KeyError> for PageError {
    fn from(error: KeyError) -> Self {
        match error {
            KeyError::Store(error) => error.into(),
            wrong => Self::invalid(wrong.to_string()),
        }
    }
}

impl From<RepairError> for PageError {
    fn from(error: RepairError) -> Self {
        match error {
            RepairError::Store(error) => error.into(),
            other => Self::invalid(other.to_string()),
        }
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        (self.status, error_page(&self)).into_response()
    }
}

fn error_page(error: &PageError) -> Html<String> {
    let title = error.status.canonical_reason().unwrap_or("Error");
    let body = html! {
        section.card.empty {
            h1 { (title) }
            p #failure { (formatted(&error.message)) }
            p { a.button href=(HOME) { "Go to the overview" } }
        }
    };
    document(title, html! {}, None, body)
}
