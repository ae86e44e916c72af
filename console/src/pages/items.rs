//! The page that lists a dataset's items.

use forebay_core::cells_of;
use maud::html;

use crate::{
    context::PageContext,
    error::PageResult,
    form_fields::input,
    layout::{HtmlPage, Tab},
    widgets::{TableColumns, empty, pager, table},
};

pub async fn show(context: PageContext) -> PageResult {
    let dataset_form = context.dataset_form()?;
    let values = &context.values;
    let after =
        Some(Vec::from_iter(values.all("after").map(String::from))).filter(|key| !key.is_empty());
    let first = after.as_ref().map(|_| context.url_with("/items", "after", &[""; 0]));
    let page = context.queries().items(context.dataset()?, values.get("partition"), after).await?;

    let items = Vec::from_iter(page.items.iter().map(|(key, json)| (key, cells_of(json))));
    let columns = TableColumns::of(
        dataset_form
            .keys
            .iter()
            .chain(items.iter().flat_map(|(_, cells)| cells).map(|cell| &cell.name)),
    );
    let names = Vec::from_iter(dataset_form.keys.iter().map(|name| format!("f.{name}")));
    let rows = html! {
        @for (key, cells) in &items {
            @let pairs = names.iter().zip(*key);
            @let query = Vec::from_iter(pairs.map(|(name, value)| (name.as_str(), value.as_str())));
            tr { td { a href=(context.url("/key", &query)) { "Explain" } } (columns.cells(cells)) }
        }
    };
    let content = html! {
        section.card #items {
            h2 { "Items" }
            form.fields.pad action=(context.url("/items", &[])) {
                (input(
                    values,
                    &format!("Only where {} is", dataset_form.keys[0]),
                    "partition",
                    "text",
                ))
                button { "Show" }
            }
            @if !items.is_empty() {
                (table("Items", html! { th { span.unseen { "Link" } } (columns.head()) }, rows))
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
