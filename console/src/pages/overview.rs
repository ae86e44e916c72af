//! Whether all is well.

use axum::response::{IntoResponse, Redirect};
use forebay_core::bounded::{Glance, Glimpse};
use maud::{Markup, html};

use super::health::{self, at_least};
use crate::{
    HOME,
    layout::Page,
    parts::{ago, counted, number, pager, span, table},
    visit::{Answer, Visit, url},
};

pub async fn show(visit: Visit) -> Answer {
    let page = visit.values.parsed::<u16>("page")?.unwrap_or(1).max(1);
    let glance = visit.forebay.bounded().glance(None, usize::from(page) - 1).await?;
    if glance.datasets.is_empty() && page > 1 {
        return Ok(Redirect::to(HOME).into_response());
    }
    let head = html! {
        th { "Dataset" } th { "State" } th { "Last arrival" } th.number { "Backlog" } th.number { "Retrying" } th.number { "Rejected" }
    };
    let content = html! {
        (verdict(&glance))
        (health::strays(&glance.inbox))
        section.card {
            h2 { "Datasets" }
            (table("Datasets", head, html! { @for glimpse in &glance.datasets { (row(&glance, glimpse)) } }))
            (pager((page > 1).then(|| HOME.into()), glance.has_next.then(|| format!("{HOME}?page={}", u32::from(page) + 1))))
        }
        (health::notices(&glance.undelivered))
        (health::chart_and_errors(&glance))
        (health::refusals(&glance.refusals))
    };
    Ok(Page { title: "Overview", tab: None, refresh: Some(10) }.around(&visit, content))
}

fn verdict(glance: &Glance) -> Markup {
    // Only a closer look, which a page gets, finds a table with the wrong keys.
    let troubled = glance
        .datasets
        .iter()
        .filter(|it| health::state(it).1.is_some())
        .count()
        .max(glance.to_look_at);
    let refused = glance.refusals.iter().map(|it| it.count).sum::<u64>();
    let (tone, words) = match troubled {
        0 if refused > 0 || !glance.inbox.strays.is_empty() => {
            ("warn", "Datasets are well, but not everything gets in".into())
        }
        0 if glance.undelivered.is_empty() => ("good", "All is well".into()),
        0 => ("warn", "Datasets are well, but not every notice gets out".into()),
        1 => ("warn", "1 dataset needs a look".into()),
        count => ("warn", format!("{} datasets need a look", number(count as u64))),
    };
    html! {
        div.heading {
            h1 class={ "verdict " (tone) } { (words) }
            p.quiet {
                (counted(glance.total as u64, "dataset"))
                @if refused > 0 { " · " (counted(refused, "post")) " refused" }
                @if glance.total > glance.datasets.len() { " · the chart and the errors are of this page's" }
            }
        }
    }
}

fn row(glance: &Glance, glimpse: &Glimpse) -> Markup {
    let (it, (badge, why)) = (&glimpse.overview, health::state(glimpse));
    html! {
        tr id={ "dataset-" (it.dataset) } {
            th scope="row" { a href=(url(&it.dataset, "", &[])) { (it.dataset) } }
            td.wide { (badge) @if let Some(why) = why { " " span.quiet { (why) } } }
            td.whole { @if let Some(time) = &it.last_arrival { (ago(time)) } @else { span.quiet { "none seen" } } }
            td.number {
                @if it.backlog > 0 { span.quiet { "oldest " (span(it.oldest_pending_seconds)) " · " } }
                (at_least(it.backlog, glimpse.has_more_pending))
                @if let Some(files) = glance.inbox.waiting.get(&it.dataset) { span.quiet { " · " (counted(*files, "file")) } }
            }
            td.number { (at_least(it.retrying, glimpse.has_more_set_aside)) }
            td.number { (at_least(it.rejected, glimpse.has_more_set_aside)) }
        }
    }
}
