//! The page of one sender, with the forms that change it.

use forebay_core::{SenderName, SenderOverview};
use jiff::Timestamp;
use maud::{Markup, html};

use super::parts::{last_arrival, settings_fields, state, url_of};
use crate::{
    context::PageContext,
    error::{PageError, PageResult},
    form_fields::{checkbox, input},
    form_values::FormValues,
    layout::HtmlPage,
    urls::{SENDERS, url},
    widgets::utc_time,
};

pub fn name_in(context: &PageContext) -> Result<SenderName, PageError> {
    context.id.parse().map_err(|_| no_sender())
}

fn no_sender() -> PageError {
    PageError::missing("There is no such sender. The page Senders lists those that there are.")
}

pub async fn show(context: PageContext) -> PageResult {
    page(&context, &name_in(&context)?, html! {}).await
}

/// `outcome` says what a form has just done.
pub async fn page(context: &PageContext, name: &SenderName, outcome: Markup) -> PageResult {
    let sender =
        context.queries().senders(Some(name)).await?.senders.pop().ok_or_else(no_sender)?;
    let content = html! {
        div.heading {
            h1 { a href=(SENDERS) { "Senders" } span.slash aria-hidden="true" { " / " } (name) }
        }
        (outcome)
        section.card aria-label="State" {
            dl.figures {
                div { dt { "State" } dd { (state(&sender)) } }
                div { dt { "Last arrival" } dd { (last_arrival(&sender)) } }
            }
            dl.pairs {
                div { dt { "Tokens" } dd { (expiries(&sender.tokens)) } }
                div { dt { "Links" } dd { (expiries(&sender.links)) } }
                @for dataset in &sender.datasets {
                    @let link = |route| url(dataset, route, &[("sender", name.as_str())]);
                    div {
                        dt { (dataset) }
                        dd {
                            a href=(link("")) { "Requests" } " · " a href=(link("/try")) { "Try" }
                            @if context.may_change() { " · " a href=(link("/repairs")) { "Repairs" } }
                        }
                    }
                }
            }
        }
        @if context.may_change() { (changes(context, &sender)) }
    };
    Ok(HtmlPage { title: name.as_str(), tab: None, refresh: None }.render(context, content))
}

fn expiries(all: &[Option<Timestamp>]) -> Markup {
    html! {
        @if all.is_empty() { span.quiet { "none" } }
        @for expiry in all {
            p { @if let Some(time) = expiry { "until " (utc_time(&time.to_string())) } @else { "does not expire" } }
        }
    }
}

fn changes(context: &PageContext, sender: &SenderOverview) -> Markup {
    let is_added = sender.settings.is_some();
    let is_revoked = sender.state == "revoked";
    let defaults =
        &FormValues(vec![("link_expires".into(), "7d".into()), ("overlap".into(), "24h".into())]);
    let form = |action: &str, label: &str, effect: &str, fields: Markup| {
        html! {
            form.repair method="post" action=(url_of(&sender.name)) {
                p { (effect) }
                div.fields { (fields) button name="action" value=(action) { (label) } }
            }
        }
    };
    html! {
        section.card {
            h2 { "Access" }
            @if !is_revoked {
                (form("link", "Make a link", "A link opens the sender's upload page.",
                    input(defaults, "Expires after", "link_expires", "text")))
                (form("revoke_links", "Revoke links", "Its tokens go on working.", html! {}))
            }
            @if is_added && !is_revoked {
                (form("rotate", "Rotate", "It gets a new token. If the old one has leaked, give 0s.", html! {
                    (input(defaults, "Old tokens work for", "overlap", "text"))
                    (input(defaults, "New one expires after", "expires", "text"))
                }))
            }
            @if sender.paused {
                (form("resume", "Resume", "Its waiting requests are written.", html! {}))
            } @else if is_added {
                (form("pause", "Pause", "Its requests are accepted, and wait.", html! {}))
            }
            @if is_added && !is_revoked {
                (form("revoke", "Revoke", "All its tokens and links end. Its items stay.",
                    checkbox(defaults, "I mean it", "sure")))
            }
        }
        @if is_added && !is_revoked {
            section.card {
                h2 { "Settings" }
                form #settings .pad.stacked method="post" action=(url_of(&sender.name)) {
                    @let shown = as_form(sender);
                    (settings_fields(&shown, context.forebay.settings().dataset_names()))
                    @for (name, value) in &shown.0 { input type="hidden" name={ "old_" (name) } value=(value); }
                    p { button name="action" value="update" { "Save" } }
                }
            }
        }
    }
}

fn as_form(sender: &SenderOverview) -> FormValues {
    let settings = sender.settings.iter().flatten().filter(|(name, _)| *name != "datasets");
    let lines = String::from_iter(settings.map(|(name, value)| format!("{name}={value}\n")));
    let datasets = sender.datasets.iter().map(|name| ("dataset".into(), name.to_string()));
    FormValues(datasets.chain([("settings".into(), lines)]).collect())
}
