//! The page that lists a dataset's items.

use forebay_core::cells_of;
use maud::html;

use crate::{
    context::PageContext,
    error::PageResult,
    form_fields::{input, select},
    layout::{HtmlPage, Tab},
    widgets::{TableColumns, empty, pager, table},
};

pub async fn show(context: PageContext) -> PageResult {
    let dataset_form = context.dataset_form()?;
    let values = &context.values;
    let after =
        Some(Vec::from_iter(values.all("after").map(String::from))).filter(|key| !key.is_empty());
    let first = after.as_ref().map(|_| context.url_with("/items", "after", &[""; 0]));
    let (kind, partition) = (values.get("kind"), values.get("partition"));
    let page = context.queries().items(context.dataset()?, kind, partition, after).await?;
    let items = Vec::from_iter(page.items.iter().map(|item| (item, cells_of(&item.json))));
    let columns = TableColumns::of(
        page.keys.iter().chain(items.iter().flat_map(|(_, cells)| cells).map(|cell| &cell.name)),
    );
    let names = page.keys.iter().chain([&dataset_form.name_for_kind]);
    let names = Vec::from_iter(names.map(|name| format!("f.{name}")));
    let has_kinds = !dataset_form.kinds.is_empty();

    let rows = html! {
        @for (item, cells) in &items {
            @let pairs = names.iter().zip(item.key.iter().chain(&item.kind));
            @let query = Vec::from_iter(pairs.map(|(name, value)| (name.as_str(), value.as_str())));
            tr { td { a href=(context.url("/key", &query)) { "Explain" } } @if has_kinds { td { (item.kind.as_deref().unwrap_or_default()) } }
                (columns.cells(cells)) }
        }
    };
    let content = html! {
        section.card #items {
            h2 { "Items" }
            form.fields.pad action=(context.url("/items", &[])) {
                @if has_kinds {
                    (select(values, "Kind of item", "kind", Some("all in the first table"), &dataset_form.kinds))
                }
                (input(
                    values,
                    &format!("Only where {} is", page.keys[0]),
                    "partition",
                    "text",
                ))
                button { "Show" }
            }
            @if !items.is_empty() {
                (table("Items", html! { th { span.unseen { "Link" } } @if has_kinds { th { "Kind" } } (columns.head()) }, rows))
            } @else if page.next.is_some() {
                (empty(
                    "None in this part of the table",
                    html! {
                        "It holds other items too. Go on to the next page, or name a partition."
                    },
                ))
            } @else {
                (empty(
                    "No items",
                    html! {
                        "Only those that this dataset has written are shown. A partition must be \
                         given whole, with its prefix."
                    },
                ))
            }
            (pager(first, page.next.as_ref().map(|key| context.url_with("/items", "after", key))))
        }
    };
    Ok(HtmlPage { title: "Items", tab: Some(Tab::Items), refresh: Some(30) }
        .render(&context, content))
}
