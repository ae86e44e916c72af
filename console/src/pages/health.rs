//! The sections about datasets' health, which the overview and each dataset's page share.

use std::{cmp::Reverse, collections::BTreeMap};

use forebay_core::{Dashboard, DatasetOverview, InboxOverview, Refusals, Undelivered};
use maud::{Markup, html};

use crate::{
    chart,
    urls::url,
    widgets::{ago, badge, counted, empty, formatted, note, number, table, text},
};

const CODES_SHOWN: usize = 6;

/// Returns a badge for the dataset's state, and the reason if the dataset needs attention.
pub fn state(overview: &DatasetOverview, refusals: &[Refusals]) -> (Markup, Option<Markup>) {
    // The rows of a cancelled request are where the operator wants them.
    let rejected = overview.rejected
        - overview.codes.get("cancelled").map_or(0, |rows| overview.rejected.min(*rows));
    let refused_last = refusals.iter().find(|refusal| {
        refusal.dataset.as_ref() == Some(&overview.dataset)
            && Some(&refusal.last_at) > overview.last_arrival.as_ref()
    });
    let (tone, label, why) = match &overview.blocked {
        Some(blocked) if overview.paused && overview.in_settings => {
            ("warn", blocked.code, "Requests are accepted, and wait until it is resumed.".into())
        }
        Some(blocked) => ("bad", "blocked", blocked.message.clone()),
        None if overview.silent => {
            ("warn", "silent", "Nothing has arrived for longer than its `expect_every`.".into())
        }
        None if overview.failed_requests > 0 => (
            "bad",
            "needs repair",
            format!("{} unreadable or held.", counted(overview.failed_requests, "request")),
        ),
        None if rejected > 0 => {
            ("warn", "needs repair", "Rejected rows wait for a redrive or a discard.".into())
        }
        None if overview.retrying > 0 => {
            ("warn", "retrying", "Failed rows wait for the next retry.".into())
        }
        None => match refused_last {
            Some(refusal) => {
                ("warn", "refusing", format!("Its latest post was refused as `{}`.", refusal.code))
            }
            None if overview.backlog > 0 => return (badge("busy", "working"), None),
            None => return (badge("good", "healthy"), None),
        },
    };
    (badge(tone, label), Some(formatted(&why)))
}

/// Renders a count, with a `+` if counting stopped at a limit.
pub fn at_least(count: u64, has_more: bool) -> Markup {
    html! { span.quiet[count == 0] { (number(count)) @if has_more && count > 0 { "+" } } }
}

pub fn chart_and_errors(dashboard: &Dashboard) -> Markup {
    let mut codes = BTreeMap::new();
    for overview in &dashboard.datasets {
        codes.extend(overview.codes.iter().map(|(code, count)| {
            ((Reverse(*count), *code, &overview.dataset), overview.has_more_set_aside)
        }));
    }
    html! {
        div.split {
            section.card { h2 { "Rows by outcome" } (chart::timeline(&dashboard.timeline)) }
            section.card {
                h2 { "Commonest errors" }
                @if codes.is_empty() {
                    (empty(
                        "Nothing is set aside",
                        html! { "Rejected and retrying rows would show here." },
                    ))
                }
                ul.ranking {
                    @for ((Reverse(count), code, dataset), has_more) in
                        codes.into_iter().take(CODES_SHOWN) {
                        li {
                            span {
                                a.mono href=(url(dataset, "", &[("code", code)])) { (code) }
                                @if dashboard.total > 1 { span.quiet { " in " (dataset) } }
                            }
                            (at_least(count, has_more))
                        }
                    }
                }
            }
        }
    }
}

pub fn refusals(refusals: &[Refusals]) -> Markup {
    let unknown = html! { span.quiet { "unknown" } };
    let rows = html! {
        @for refusal in refusals {
            tr {
                td { code { (refusal.code) } }
                td { @if let Some(name) = &refusal.dataset { (name) } @else { (unknown) } }
                td { @if let Some(name) = &refusal.sender { (name) } @else { (unknown) } }
                td.number { (number(refusal.count)) }
                td.whole { (ago(&refusal.last_at)) }
            }
        }
    };
    html! {
        section.card {
            h2 { "Refused in the last day" }
            @if refusals.is_empty() {
                p.pad.quiet { "No post has been refused." }
            } @else {
                (table(
                    "Refusals",
                    html! {
                        th { "Code" }
                        th { "Dataset" }
                        th { "Sender" }
                        th.number { "At least" }
                        th { "Last" }
                    },
                    rows,
                ))
            }
        }
    }
}

/// Renders the undelivered notifications. The markup is empty if there are none.
pub fn notifications(undelivered: &[Undelivered]) -> Markup {
    let head = html! {
        th { "To" }
        th.number { "Overdue" }
        th.number { "Given up" }
        th { "Oldest" }
        th { "Last problem" }
    };
    let rows = html! {
        @for destination in undelivered {
            tr {
                th scope="row" {
                    @if let Some(name) = &destination.sender { (name) } @else { "the event bus" }
                }
                td.number { (at_least(destination.overdue, destination.has_more)) }
                td.number { (number(destination.given_up)) }
                td.whole { (ago(&destination.since)) }
                td.wide {
                    (formatted(destination.problem.as_deref().unwrap_or("No run has tried them.")))
                }
            }
        }
    };
    html! {
        @if !undelivered.is_empty() {
            section.card { h2 { "Notifications not delivered" } (table("Notifications", head, rows)) }
        }
    }
}

pub fn ignored(inbox: &InboxOverview) -> Markup {
    html! {
        div {
            @for ignored in &inbox.ignored {
                (note("warn", html! {
                    strong { (counted(ignored.count, "file")) " in the inbox will not be taken: " }
                    (formatted(ignored.message))
                    @for key in &ignored.keys { p.mono { (text(key)) } }
                }))
            }
        }
    }
}
