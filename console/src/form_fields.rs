//! The fields of the console's forms.

use maud::{Markup, html};

use crate::{form_values::FormValues, widgets::text};

/// Renders an input field, which keeps the value that the form was submitted with.
pub fn input(values: &FormValues, label: &str, name: &str, kind: &str) -> Markup {
    html! {
        label {
            span { (text(label)) }
            input type=(kind) name=(name) value=[values.get(name)] autocomplete="off"
                spellcheck="false";
        }
    }
}

pub fn checkbox(values: &FormValues, label: &str, name: &str) -> Markup {
    html! {
        label.check {
            input type="checkbox" name=(name) checked[values.get(name).is_some()]; (label)
        }
    }
}

/// Renders a drop-down list. If `none` is given, it is the label of an empty first choice.
pub fn select(
    values: &FormValues,
    label: &str,
    name: &str,
    none: Option<&str>,
    choices: impl IntoIterator<Item = impl ToString>,
) -> Markup {
    html! {
        label {
            span { (label) }
            select name=(name) {
                @if let Some(none) = none { option value="" { (none) } }
                @for choice in choices {
                    @let choice = choice.to_string();
                    option selected[values.get(name) == Some(&choice)] { (choice) }
                }
            }
        }
    }
}

/// Returns the choice of a kind for a key, or nothing if the dataset lists no kinds.
pub fn kind_of_item(values: &FormValues, form: &forebay_core::DatasetForm) -> Markup {
    let name = format!("f.{}", form.name_for_kind);
    html! {
        @if !form.kinds.is_empty() { (select(values, "Kind of item", &name, Some("any"), &form.kinds)) }
    }
}
