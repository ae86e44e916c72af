//! The page that lists the senders, and has the form that adds one.

use forebay_core::SenderOverview;
use maud::{Markup, html};

use super::parts::{last_arrival, settings_fields, state, url_of};
use crate::{
    context::PageContext,
    error::PageResult,
    form_fields::{checkbox, input, select},
    layout::HtmlPage,
    urls::SENDERS,
    widgets::{counted, empty, formatted, note, pager, table},
};

const SENDERS_PER_PAGE: usize = 50;
const STATES: [&str; 5] = ["active", "paused", "silent", "revoked", "in_settings"];

pub async fn show(context: PageContext) -> PageResult {
    page(&context, None).await
}

/// `refusal` says why the sender in the form was not added.
pub async fn page(context: &PageContext, refusal: Option<&str>) -> PageResult {
    let values = &context.values;
    let mut list = context.queries().senders(None).await?;
    let text = values.get("find").unwrap_or_default().trim().to_lowercase();
    list.senders.retain(|sender| {
        let has_state = |state| sender.state == state || (state == "silent" && sender.silent);
        sender.name.as_str().to_lowercase().contains(&text)
            && values.get("state").is_none_or(has_state)
    });
    let first: usize = values.parsed("from")?.unwrap_or(0);
    let shown = Vec::from_iter(list.senders.iter().skip(first).take(SENDERS_PER_PAGE));
    let from = |first: usize| {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query
            .append_pair("find", &text)
            .append_pair("state", values.get("state").unwrap_or_default());
        format!("{SENDERS}?{}&from={first}", query.finish())
    };
    let next = first.saturating_add(SENDERS_PER_PAGE);

    let head = html! {
        th { "Sender" } th { "State" } th { "Datasets" } th { "Last arrival" }
        th.number { "Tokens" } th.number { "Links" }
    };
    let content = html! {
        div.heading { h1 { "Senders" } p.quiet { (counted(list.senders.len() as u64, "sender")) } }
        @for problem in &list.problems { (note("bad", formatted(problem))) }
        @if context.may_change() { (add_form(context, refusal)) }
        section.card.wrapping #senders {
            h2 { "All senders" }
            form.fields.pad action=(SENDERS) {
                (input(values, "Name contains", "find", "text"))
                (select(values, "State", "state", Some("any"), STATES))
                button { "Filter" }
            }
            @if shown.is_empty() {
                (empty("No such sender", html! { "Added senders, and those in the settings file, show here." }))
            } @else {
                (table("Senders", head, html! { @for sender in shown { (row(sender)) } }))
            }
            (pager((first > 0).then(|| from(0)), (next < list.senders.len()).then(|| from(next))))
        }
    };
    Ok(HtmlPage { title: "Senders", tab: None, refresh: None }.render(context, content))
}

fn add_form(context: &PageContext, refusal: Option<&str>) -> Markup {
    let values = &context.values;
    html! {
        section.card {
            h2 { "Add a sender" }
            form #add .pad.stacked method="post" action=(SENDERS) {
                div.fields {
                    (input(values, "Name", "name", "text"))
                    (input(values, "Token expires after, such as 90d", "expires", "text"))
                    (checkbox(values, "It had this name before, and gets its items back", "reuse"))
                }
                (settings_fields(values, context.forebay.settings().dataset_names()))
                @if let Some(refusal) = refusal { p.mistake role="alert" { (formatted(refusal)) } }
                p { button.primary { "Add" } }
            }
        }
    }
}

fn row(sender: &SenderOverview) -> Markup {
    html! {
        tr {
            th scope="row" { a href=(url_of(&sender.name)) { (sender.name) } }
            td { (state(sender)) }
            td { (Vec::from_iter(sender.datasets.iter().map(ToString::to_string)).join(", ")) }
            td.whole data-label="Last arrival" { (last_arrival(sender)) }
            td.number data-label="Tokens" { (sender.tokens.len()) }
            td.number data-label="Links" { (sender.links.len()) }
        }
    }
}
