//! The overview page, which shows the health of all datasets.

use axum::response::{IntoResponse, Redirect};
use forebay_core::{Dashboard, DatasetOverview};
use maud::{Markup, html};

use super::health::{self, at_least};
use crate::{
    context::PageContext,
    error::PageResult,
    layout::HtmlPage,
    urls::HOME,
    urls::url,
    widgets::{ago, counted, duration, number, pager, table},
};

pub async fn show(context: PageContext) -> PageResult {
    let page = context.values.parsed::<u16>("page")?.unwrap_or(1).max(1);
    let dashboard = context.queries().dashboard(None, usize::from(page) - 1).await?;
    if dashboard.datasets.is_empty() && page > 1 {
        return Ok(Redirect::to(HOME).into_response());
    }
    let head = html! {
        th { "Dataset" }
        th { "State" }
        th { "Last arrival" }
        th.number { "Backlog" }
        th.number { "Retrying" }
        th.number { "Rejected" }
    };
    let content = html! {
        (headline(&dashboard))
        div { @if dashboard.is_unused { (first_steps(&context, &dashboard)) } }
        (health::ignored(&dashboard.inbox))
        section.card.wrapping { h2 { "Datasets" }
            (table(
                "Datasets",
                head,
                html! { @for overview in &dashboard.datasets { (row(&dashboard, overview)) } },
            ))
            (pager(
                (page > 1).then(|| HOME.into()),
                dashboard.has_next.then(|| format!("{HOME}?page={}", u32::from(page) + 1)),
            ))
        }
        (health::notifications(&dashboard.undelivered))
        (health::chart_and_errors(&dashboard))
        (health::refusals(&dashboard.refusals))
        p.quiet {
            "A dataset that has left the settings is shown only while it has rows to write or repair. "
            code { "forebay requests" } " still lists its requests."
        }
    };
    Ok(HtmlPage { title: "Overview", tab: None, refresh: Some(10) }.render(&context, content))
}

fn first_steps(context: &PageContext, dashboard: &Dashboard) -> Markup {
    html! {
        section.card #first {
            h2 { "Send a first request" }
            div.pad.stacked {
                p { "Run this in a terminal, and its rows appear here:" }
                p.mono.command { (context.first_command) }
                @if let Some(first) = dashboard.datasets.first() {
                    p { "Or " a href=(url(&first.dataset, "/try", &[])) { "try some records" } " in the browser." }
                }
            }
        }
    }
}

fn headline(dashboard: &Dashboard) -> Markup {
    let on_this_page = dashboard
        .datasets
        .iter()
        .filter(|overview| health::state(overview, &dashboard.refusals).1.is_some());
    let needing_attention = on_this_page.count() + dashboard.needing_attention_elsewhere;
    let refused = dashboard.refusals.iter().map(|refusal| refusal.count).sum::<u64>();
    let (tone, words) = match needing_attention {
        0 if refused > 0 || !dashboard.inbox.ignored.is_empty() => {
            ("warn", "Datasets are healthy, but some input is refused or ignored".into())
        }
        0 if dashboard.is_unused => ("plain", "Nothing has been sent yet".into()),
        0 if dashboard.undelivered.is_empty() => ("good", "All is well".into()),
        0 => ("warn", "Datasets are healthy, but some notifications are not delivered".into()),
        1 => ("warn", "1 dataset needs a look".into()),
        count => ("warn", format!("{} datasets need a look", number(count as u64))),
    };
    html! {
        div.heading {
            h1 class={ "verdict " (tone) } { (words) }
            p.quiet {
                (counted(dashboard.total as u64, "dataset"))
                @if refused > 0 { " · " (counted(refused, "post")) " refused" }
                @if dashboard.total > dashboard.datasets.len() {
                    " · the chart and the errors are of this page's"
                }
            }
        }
    }
}

fn row(dashboard: &Dashboard, overview: &DatasetOverview) -> Markup {
    let (badge, why) = health::state(overview, &dashboard.refusals);
    html! {
        tr id={ "dataset-" (overview.dataset) } {
            th scope="row" { a href=(url(&overview.dataset, "", &[])) { (overview.dataset) } }
            td.wide { (badge) @if let Some(why) = why { " " span.quiet { (why) } } }
            td.whole data-label="Last arrival" { @if let Some(time) = &overview.last_arrival {
                    (ago(time))
                } @else {
                    span.quiet { "none seen" }
                }
            }
            td.number data-label="Backlog" { @if overview.backlog > 0 {
                    span.quiet { "oldest " (duration(overview.oldest_pending_seconds)) " · " }
                }
                (at_least(overview.backlog, overview.has_more_pending))
                @if let Some(files) = dashboard.inbox.waiting.get(&overview.dataset) {
                    span.quiet { " · " (counted(*files, "file")) }
                }
            }
            td.number data-label="Retrying" { (at_least(overview.retrying, overview.has_more_set_aside)) }
            td.number data-label="Rejected" { (at_least(overview.rejected, overview.has_more_set_aside)) }
        }
    }
}
