//! The HTML document that holds every page, including the error page.

use axum::response::Html;
use maud::{DOCTYPE, Markup, html};

use crate::urls::HOME;

/// Returns a whole document. `bar` goes into its header, and `refresh` is the number of seconds
/// after which the script reloads `body`.
pub fn document(title: &str, bar: Markup, refresh: Option<u32>, body: Markup) -> Html<String> {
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
                    a.brand href=(HOME) {
                        img src="/console/icon.svg" alt="" width="20" height="20"; "Forebay"
                    }
                    (bar)
                    span #status role="status" {}
                }
                main #main data-refresh=[refresh] { (body) }
            }
        }
    };
    Html(page.into_string())
}
