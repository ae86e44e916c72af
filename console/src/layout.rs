//! The header, the tabs and the title that surround a page's content.

use axum::response::{IntoResponse, Response};
use maud::{Markup, html};

use crate::{
    context::PageContext,
    document::document,
    urls::{HOME, SENDERS},
    widgets::{formatted, note},
};

/// One of the tabs on a dataset's pages.
#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Requests,
    Errors,
    Items,
    Key,
    Try,
    Repairs,
}

/// Each entry holds a tab, its route and its label.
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
    /// The number of seconds after which the script reloads the page, while the user is active.
    /// This is `None` for a page that is never reloaded.
    pub refresh: Option<u32>,
}

impl HtmlPage<'_> {
    pub fn render(self, context: &PageContext, content: Markup) -> Response {
        let bar = html! {
            span.stack { (context.console.name) }
            nav.stack aria-label="Console" { a href=(SENDERS) { "Senders" } }
            @if !context.may_change() { span.badge { "read-only" } }
        };
        let body = html! {
            div #mistake {
                @if let Some(mistake) = &context.mistake {
                    (note(
                        "bad",
                        html! {
                            strong {
                                "The saved settings have a mistake, so the last valid ones are in \
                                 use. "
                            }
                            (formatted(mistake))
                        },
                    ))
                }
            }
            @if let Some(dataset) = &context.dataset {
                h1 {
                    a href=(HOME) { "Datasets" } span.slash aria-hidden="true" { " / " } (dataset)
                }
                nav.tabs aria-label="Dataset" {
                    @for (tab, route, label) in TABS {
                        @if tab != Tab::Repairs || context.may_change() {
                            a href=(context.url(route, &[]))
                                aria-current=[(Some(tab) == self.tab).then_some("page")] {
                                (label)
                            }
                        }
                    }
                }
            }
            (content)
        };
        let title = match &context.dataset {
            Some(name) => format!("{} · {name}", self.title),
            None => self.title.to_owned(),
        };
        document(&title, bar, self.refresh, body).into_response()
    }
}
