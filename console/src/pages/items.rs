//! A dataset's items.

use forebay_core::cells_of;
use maud::html;

use crate::{
    layout::{HtmlPage, Tab},
    parts::{Columns, empty, input, pager, table},
    visit::{Answer, Visit},
};

pub async fn show(visit: Visit) -> Answer {
    let (shape, values) = (visit.shape()?, &visit.values);
    let after =
        Some(Vec::from_iter(values.all("after").map(String::from))).filter(|key| !key.is_empty());
    let first = after.as_ref().map(|_| visit.url_with("/items", "after", &[""; 0]));
    let page = visit.queries().items(visit.dataset()?, values.get("partition"), after).await?;
    let items = Vec::from_iter(page.items.iter().map(|(key, json)| (key, cells_of(json))));
    let columns = Columns::of(
        shape.keys.iter().chain(items.iter().flat_map(|(_, cells)| cells).map(|cell| &cell.name)),
    );
    let names = Vec::from_iter(shape.keys.iter().map(|name| format!("f.{name}")));
    let rows = html! {
        @for (key, cells) in &items {
            @let query = Vec::from_iter(names.iter().zip(*key).map(|(name, value)| (name.as_str(), value.as_str())));
            tr { td { a href=(visit.url("/key", &query)) { "Explain" } } (columns.cells(cells)) }
        }
    };
    let content = html! {
        section.card #items {
            h2 { "Items" }
            form.fields.pad action=(visit.url("/items", &[])) {
                (input(values, &format!("Only where {} is", shape.keys[0]), "partition", "text"))
                button { "Show" }
            }
            @if !items.is_empty() {
                (table("Items", html! { th { span.unseen { "Link" } } (columns.head()) }, rows))
            } @else if page.next.is_some() {
                (empty("None in this stretch of the table", html! { "It holds other items too. Go on to the next page, or name a partition." }))
            } @else {
                (empty("No items", html! { "Only those that this dataset has written are shown. A partition must be given whole, with its prefix." }))
            }
            (pager(first, page.next.as_ref().map(|key| visit.url_with("/items", "after", key))))
        }
    };
    Ok(HtmlPage { title: "Items", tab: Some(Tab::Items), refresh: Some(30) }
        .around(&visit, content))
}
