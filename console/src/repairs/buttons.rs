//! The buttons and forms that start the preview of a repair.

use maud::{Markup, html};

use crate::{context::PageContext, jobs::RepairAction};

/// Renders a button that previews a repair with these values. A read-only console has no such
/// buttons.
pub fn button(context: &PageContext, kind: RepairAction, values: &[(&str, &str)]) -> Markup {
    html! { @if context.may_change() { (form(context, kind, values, html! {})) } }
}

/// Renders a form that previews a repair. The `fixed` values go in the address, because a browser
/// changes the line breaks in a hidden field.
pub fn form(
    context: &PageContext,
    kind: RepairAction,
    fixed: &[(&str, &str)],
    fields: Markup,
) -> Markup {
    html! {
        form.fields method="post" action=(context.url("/repairs", fixed)) {
            (fields)
            button name="repair" value=(kind.name()) { (kind.name()) "…" }
        }
    }
}
