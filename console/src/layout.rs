//! The frame around every page.

use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use crate::{
    HOME,
    parts::{note, prose},
    visit::{Failure, Visit},
};

/// A dataset's pages.
#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Requests,
    Errors,
    Items,
    Key,
    Try,
    Repairs,
}

const TABS: [(Tab, &str, &str); 6] = [
    (Tab::Requests, "", "Requests"),
    (Tab::Errors, "/errors", "Errors"),
    (Tab::Items, "/items", "Items"),
    (Tab::Key, "/key", "Look up"),
    (Tab::Try, "/try", "Try"),
    (Tab::Repairs, "/repairs", "Repairs"),
];

pub struct HtmlPage<'a> {
    pub title: &'a str,
    pub tab: Option<Tab>,
    /// The seconds after which the script fetches it again, while someone is looking.
    pub refresh: Option<u32>,
}

impl HtmlPage<'_> {
    pub fn around(self, visit: &Visit, content: Markup) -> Response {
        let bar = html! {
            span.stack { (visit.console.name) }
            @if !visit.may_change() { span.badge { "read-only" } }
        };
        let body = html! {
            div {
                @if let Some(mistake) = &visit.mistake {
                    (note("bad", html! { strong { "The saved settings have a mistake, so the last valid ones are in use. " } (prose(mistake)) }))
                }
            }
            @if let Some(dataset) = &visit.dataset {
                h1 { a href=(HOME) { "Datasets" } span.slash aria-hidden="true" { " / " } (dataset) }
                nav.tabs aria-label="Dataset" {
                    @for (tab, route, label) in TABS {
                        @if tab != Tab::Repairs || visit.may_change() {
                            a href=(visit.url(route, &[])) aria-current=[(Some(tab) == self.tab).then_some("page")] { (label) }
                        }
                    }
                }
            }
            (content)
        };
        let title = visit
            .dataset
            .iter()
            .fold(self.title.to_owned(), |title, name| format!("{title} · {name}"));
        document(&title, bar, self.refresh, body).into_response()
    }
}

pub fn failure(failure: &Failure) -> Html<String> {
    let title = failure.status.canonical_reason().unwrap_or("Error");
    let body = html! {
        section.card.empty {
            h1 { (title) }
            p #failure { (prose(&failure.message)) }
            p { a.button href=(HOME) { "Go to the overview" } }
        }
    };
    document(title, html! {}, None, body)
}

fn document(title: &str, bar: Markup, refresh: Option<u32>, body: Markup) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Forebay" }
                link rel="icon" href="/console/icon.svg";
                link rel="stylesheet" href="/console/console.css";
                script type="module" src="/console/console.js" {}
            }
            body {
                header.bar {
                    a.skip href="#main" { "Skip to the content" }
                    a.brand href=(HOME) { img src="/console/icon.svg" alt="" width="20" height="20"; "Forebay" }
                    (bar)
                    span #status role="status" {}
                }
                main #main data-refresh=[refresh] { (body) }
            }
        }
    };
    Html(page.into_string())
}
