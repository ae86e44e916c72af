//! The page that explains one key, as `forebay explain` does.

use forebay_core::{
    AttributeOrigin, Candidate, DatasetName, Explanation, KeyError, Provenance, cells_of,
};
use maud::{Markup, html};
use serde_json::value::RawValue;

use crate::{
    context::PageContext,
    error::PageResult,
    form_fields::{checkbox, input, kind_of_item},
    jobs::RepairAction,
    layout::{HtmlPage, Tab},
    repairs::button,
    widgets::{TableColumns, badge, empty, formatted, note, request_link, table, text, utc_time},
};

pub async fn show(context: PageContext) -> PageResult {
    let dataset = context.dataset()?;
    let dataset_form = context.dataset_form()?;
    let values = &context.values;
    let fields = values.key_fields();
    let selection = values.selection(dataset)?;
    let history = values.get("history").map(|_| &selection);
    let found = if fields.is_empty() && !dataset_form.key_fields.is_empty() {
        None
    } else {
        Some(context.forebay.queries().explain(dataset, &fields, history).await)
    };

    // A link from an item names the key's attributes, and the form then asks for those attributes
    // instead of the key's fields.
    let is_by_attributes = (fields.iter().map(|(name, _)| name))
        .any(|name| dataset_form.keys.contains(name) && !dataset_form.key_fields.contains(name));
    let field_names = if is_by_attributes { &dataset_form.keys } else { &dataset_form.key_fields };
    let result = match found {
        None => {
            html! {
                section.card {
                    (empty(
                        "Why does an item have its value?",
                        html! {
                            "Give its key, to see the request, the sender and the line that made \
                             it."
                        },
                    ))
                }
            }
        }
        Some(Err(KeyError::Wrong(wrong))) => note("bad", formatted(&wrong.to_string())),
        Some(found) => explanation(&context, dataset, &fields, &found?),
    };
    let content = html! {
        section.card {
            h2 { "Look up a key" }
            form.fields.pad action=(context.url("/key", &[])) {
                (kind_of_item(values, &dataset_form))
                @for name in field_names { (input(values, name, &format!("f.{name}"), "text")) }
                (checkbox(values, "With its history, which reads the archive", "history"))
                (input(values, "History since (UTC)", "since", "datetime-local"))
                button.primary { "Look up" }
            }
        }
        (result)
    };
    // The page never reloads itself, because a lookup may read a whole payload or the archive.
    Ok(HtmlPage { title: "Look up", tab: Some(Tab::Key), refresh: None }.render(&context, content))
}

fn explanation(
    context: &PageContext,
    dataset: &DatasetName,
    fields: &[(String, String)],
    found: &Explanation,
) -> Markup {
    let names = Vec::from_iter(fields.iter().map(|(name, _)| format!("f.{name}")));
    let key = Vec::from_iter(
        names.iter().zip(fields).map(|(name, (_, value))| (name.as_str(), value.as_str())),
    );
    let origins = [
        ("Written by", &found.written_by),
        ("Deleted by", &found.deleted_by),
        ("Highest snapshot", &found.snapshot),
    ];

    html! {
        section.card id=(if found.parent.is_some() { "child" } else { "item" }) {
            div.title {
                h2.mono { (text(found.key.get())) }
                @if let Some(kind) = &found.kind { (badge("plain", kind)) }
                div.actions {
                    @if let Some(from) = found.written_by.as_ref().or(found.deleted_by.as_ref()) {
                        (button(context, RepairAction::Undo, &[("request", &from.request_id.to_string())]))
                        @if found.parent.is_none() && (!key.is_empty() || found.kind.is_none()) { (button(context, RepairAction::Reset, &key)) }
                    }
                }
            }
            dl.pairs {
                @for (label, from) in origins {
                    @if let Some(from) = from {
                        div { dt { (label) } dd { (origin(dataset, from)) } }
                    }
                }
                @if found.item.is_some() && found.written_by.is_none() {
                    div { dt { "Written by" } dd { "another writer, so any row beats it" } }
                }
            }
            @if !found.children.is_empty() {
                details.pad {
                    summary { "Children: " (found.children.len()) }
                    @for child in &found.children { p.mono { (text(child.get())) } }
                }
            }
            @if let Some(item) = &found.item {
                (attributes(dataset, item, &found.attributes))
            } @else {
                (empty(
                    "There is no item with this key",
                    html! {
                        "Its history shows whether a row for it was rejected, or still waits."
                    },
                ))
            }
        }
        @if let Some(parent) = &found.parent {
            (note("plain", html! { "Its parent's highest row decides which children exist." }))
            (explanation(context, dataset, &[], parent))
        }
        @if let Some(rows) = &found.history { (history(dataset, rows)) }
        @for key in &found.unread { (note("warn", html! { "Could not read " (text(key)) })) }
    }
}

/// Shows an item's attributes. For a patched item, each comes with the row that has set or removed it.
fn attributes(dataset: &DatasetName, item: &RawValue, origins: &[AttributeOrigin]) -> Markup {
    let head =
        html! { th { "Attribute" } th { "Value" } @if !origins.is_empty() { th { "From" } } };
    let rows = html! {
        @for cell in cells_of(item) {
            @let own = origins.iter().find(|own| own.set.contains(&cell.name));
            tr {
                th.own scope="row" { (text(&cell.name)) }
                td.value.wide { (text(&cell.text)) }
                @if !origins.is_empty() { td.wide { @if let Some(own) = own { (origin(dataset, &own.from)) } } }
            }
        }
        @for own in origins {
            @for name in &own.removed {
                tr {
                    th.own scope="row" { (text(name)) }
                    td.wide { (badge("plain", "removed")) }
                    td.wide { (origin(dataset, &own.from)) }
                }
            }
        }
    };
    table("Item", head, rows)
}

fn history(dataset: &DatasetName, rows: &[Candidate]) -> Markup {
    let records = Vec::from_iter(rows.iter().map(|row| cells_of(&row.record)));
    let columns = TableColumns::of(records.iter().flatten().map(|cell| &cell.name));
    let tone = |verdict| match verdict {
        "won" => "good",
        "rejected" => "bad",
        "ahead" => "busy",
        _ => "plain",
    };
    let body = html! {
        @for (row, cells) in rows.iter().zip(&records) {
            tr {
                td { (badge(tone(row.verdict), row.verdict)) }
                td.wide { p { (formatted(&row.why)) } p.quiet { (origin(dataset, &row.from)) } }
                (columns.cells(cells))
            }
        }
    };
    html! {
        section.card #history {
            h2 { "Its rows, the highest first" }
            @if rows.is_empty() { p.pad.quiet { "No stored row has this key." } }
            @else {
                (table("History", html! { th { "Verdict" } th { "Why" } (columns.head()) }, body))
            }
        }
    }
}

fn origin(dataset: &DatasetName, from: &Provenance) -> Markup {
    html! {
        (request_link(dataset, from.request_id))
        @if let Some(sender) = &from.sender { " from " (sender) }
        " at " (utc_time(&from.received_at))
        @if let Some(name) = &from.source { ", file " (text(name)) }
        @if let Some(line) = from.line {
            ", " (forebay_core::place(line, from.part.as_deref()))
        } @else if let Some(row) = from.row {
            ", record " (row + 1)
        }
        @if !from.version.is_empty() { ", version " code { (text(&from.version.join(", "))) } }
        @if from.cancelled { " " (badge("plain", if from.undone { "undone" } else { "cancelled" })) }
        @if from.reset { " " (badge("warn", "reset")) }
    }
}
