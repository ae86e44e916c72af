//! Whether all is well.

use axum::response::{IntoResponse, Redirect};
use forebay_core::{Dashboard, DatasetOverview};
use maud::{Markup, html};

use super::health::{self, at_least};
use crate::{
    HOME,
    layout::HtmlPage,
    parts::{ago, counted, number, pager, span, table},
    visit::{Answer, Visit, url},
};

pub async fn show(visit: Visit) -> Answer {
    let page = visit.values.parsed::<u16>("page")?.unwrap_or(1).max(1);
    let dashboard = visit.queries().dashboard(None, usize::from(page) - 1).await?;
    if dashboard.datasets.is_empty() && page > 1 {
        return Ok(Redirect::to(HOME).into_response());
    }
    let head = html! {
        th { "Dataset" } th { "State" } th { "Last arrival" } th.number { "Backlog" } th.number { "Retrying" } th.number { "Rejected" }
    };
    let content = html! {
        (verdict(&dashboard))
        (health::ignored(&dashboard.inbox))
        section.card {
            h2 { "Datasets" }
            (table("Datasets", head, html! { @for overview in &dashboard.datasets { (row(&dashboard, overview)) } }))
            (pager((page > 1).then(|| HOME.into()), dashboard.has_next.then(|| format!("{HOME}?page={}", u32::from(page) + 1))))
        }
        (health::notices(&dashboard.undelivered))
        (health::chart_and_errors(&dashboard))
        (health::refusals(&dashboard.refusals))
    };
    Ok(HtmlPage { title: "Overview", tab: None, refresh: Some(10) }.around(&visit, content))
}

fn verdict(dashboard: &Dashboard) -> Markup {
    // Only a closer look, which a page gets, finds a table with the wrong keys.
    let troubled = dashboard
        .datasets
        .iter()
        .filter(|it| health::state(it).1.is_some())
        .count()
        .max(dashboard.needing_attention);
    let refused = dashboard.refusals.iter().map(|it| it.count).sum::<u64>();
    let (tone, words) = match troubled {
        0 if refused > 0 || !dashboard.inbox.ignored.is_empty() => {
            ("warn", "Datasets are well, but not everything gets in".into())
        }
        0 if dashboard.undelivered.is_empty() => ("good", "All is well".into()),
        0 => ("warn", "Datasets are well, but not every notice gets out".into()),
        1 => ("warn", "1 dataset needs a look".into()),
        count => ("warn", format!("{} datasets need a look", number(count as u64))),
    };
    html! {
        div.heading {
            h1 class={ "verdict " (tone) } { (words) }
            p.quiet {
                (counted(dashboard.total as u64, "dataset"))
                @if refused > 0 { " · " (counted(refused, "post")) " refused" }
                @if dashboard.total > dashboard.datasets.len() { " · the chart and the errors are of this page's" }
            }
        }
    }
}

fn row(dashboard: &Dashboard, overview: &DatasetOverview) -> Markup {
    let (it, (badge, why)) = (overview, health::state(overview));
    html! {
        tr id={ "dataset-" (it.dataset) } {
            th scope="row" { a href=(url(&it.dataset, "", &[])) { (it.dataset) } }
            td.wide { (badge) @if let Some(why) = why { " " span.quiet { (why) } } }
            td.whole { @if let Some(time) = &it.last_arrival { (ago(time)) } @else { span.quiet { "none seen" } } }
            td.number {
                @if it.backlog > 0 { span.quiet { "oldest " (span(it.oldest_pending_seconds)) " · " } }
                (at_least(it.backlog, overview.has_more_pending))
                @if let Some(files) = dashboard.inbox.waiting.get(&it.dataset) { span.quiet { " · " (counted(*files, "file")) } }
            }
            td.number { (at_least(it.retrying, overview.has_more_set_aside)) }
            td.number { (at_least(it.rejected, overview.has_more_set_aside)) }
        }
    }
}
