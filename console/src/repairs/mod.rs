//! Repairs. Each is first a dry run, and only that job's page can confirm it.

mod job;
mod kind;
pub mod menu;
pub mod page;

use maud::{Markup, html};

pub use job::Jobs;
pub use kind::Kind;

use crate::visit::Visit;

/// Leads to what a repair with these values would do. A read-only console has none.
pub fn button(visit: &Visit, kind: Kind, values: &[(&str, &str)]) -> Markup {
    html! { @if visit.may_change() { (form(visit, kind, values, html! {})) } }
}

/// Fixed values go in the address, since a browser changes the line breaks in a hidden field.
fn form(visit: &Visit, kind: Kind, fixed: &[(&str, &str)], fields: Markup) -> Markup {
    html! {
        form.fields method="post" action=(visit.url("/repairs", fixed)) {
            (fields)
            button name="repair" value=(kind.name()) { (kind.name()) "…" }
        }
    }
}
