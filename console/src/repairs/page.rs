//! One repair: what it would touch, the question, its progress and its result.

use std::sync::Arc;

use axum::response::{IntoResponse, Redirect, Response};
use forebay_core::{DatasetReport, Effect, Receipt, RequestId};
use maud::{Markup, html};

use super::{
    Kind, button,
    job::{Job, State},
};
use crate::{
    layout::{HtmlPage, Tab},
    parts::{badge, counted, is_held, note, prose, request_link, row_counts, span, status, text},
    visit::{Answer, Failure, Visit},
};

const IDS_SHOWN: usize = 10;

pub async fn preview(visit: Visit) -> Answer {
    visit.check_may_change()?;
    visit.shape()?;
    let kind = visit
        .values
        .get("repair")
        .and_then(Kind::named)
        .ok_or_else(|| Failure::missing("There is no such repair."))?;
    let request = visit.values.selection(visit.dataset()?)?.request;
    let receipt = receipt_of(&visit, request).await?;
    if request.is_some() && receipt.is_none() {
        return Err(Failure::missing(
            "This dataset has no such request. Check the id, and the dataset.",
        ));
    } else if kind == Kind::Release && !receipt.as_ref().is_some_and(is_held) {
        return Err(Failure::invalid(
            "That is no held snapshot. The status `failed` lists those.".into(),
        ));
    }
    let job = visit
        .console
        .jobs
        .preview(visit.forebay.clone(), kind, visit.dataset()?.clone(), visit.values.clone())
        .await?;
    Ok(to_page_of(&visit, &job))
}

pub async fn confirm(visit: Visit) -> Answer {
    let job = find(&visit)?;
    job.clone().confirm(visit.forebay.clone()).await;
    Ok(to_page_of(&visit, &job))
}

async fn receipt_of(visit: &Visit, id: Option<RequestId>) -> Result<Option<Receipt>, Failure> {
    let Some(id) = id else { return Ok(None) };
    Ok(visit.queries().find_in(Some(visit.dataset()?), id).await?)
}

fn to_page_of(visit: &Visit, job: &Job) -> Response {
    Redirect::to(&visit.url(&format!("/repairs/{}", job.id), &[])).into_response()
}

fn find(visit: &Visit) -> Result<Arc<Job>, Failure> {
    visit.check_may_change()?;
    let job = visit.console.jobs.of(visit.dataset()?).into_iter().find(|job| job.id == visit.id);
    job.ok_or_else(|| {
        Failure::missing(
            "The console has been started again since this repair. Repeating one is safe.",
        )
    })
}

pub async fn show(visit: Visit) -> Answer {
    let job = find(&visit)?;
    let receipt = receipt_of(&visit, job.values.parsed("request")?).await?;
    let is_paused = visit.queries().is_paused(&job.dataset).await?;
    let given = Vec::from_iter(
        job.values.0.iter().filter(|(name, value)| name != "repair" && !value.is_empty()),
    );
    let state = job.state.lock();
    let content = html! {
        section.card.narrow {
            div.title { h2 { (job.kind.name()) } span #stage role="status" { (stage(&state)) } }
            p.pad { (job.kind.purpose()) }
            dl.pairs {
                div { dt { "dataset" } dd { (job.dataset) @if is_paused { " " (badge("warn", "paused")) " Nothing is written until it is resumed." } } }
                @for (name, value) in &given { div { dt { (text(name.strip_prefix("f.").unwrap_or(name))) } dd.mono { (text(value)) } } }
                @if let Some(receipt) = &receipt { (about(receipt)) }
            }
            div.pad #effect {
                @match &state.result {
                    None => {
                        progress aria-label="Working" {}
                        p { (counted(state.requests, "request")) " and " (counted(state.rows.total, "row")) " in " (span(state.since.elapsed().as_secs())) ". It goes on if you leave this page." }
                    }
                    Some(Err(message)) => { (note("bad", prose(message))) }
                    Some(Ok(result)) => { (effect(&job, result, state.is_confirmed)) }
                }
            }
            div.pager {
                @if state.may_be_confirmed() {
                    a.button href=(visit.url("", &[])) { "Not now" }
                    form method="post" { button #confirm .primary.danger[job.kind.is_final()] { (job.kind.name()) @if job.kind == Kind::Cancel { " the request" } } }
                } @else {
                    @if !state.is_confirmed && state.result.is_some() {
                        span.quiet { "Preview it afresh:" }
                        (button(&visit, job.kind, &Vec::from_iter(given.iter().map(|(name, value)| (name.as_str(), value.as_str())))))
                    }
                    a.button href=(visit.url("", &[])) { "Go to the dataset" }
                }
            }
        }
    };
    Ok(HtmlPage {
        title: job.kind.name(),
        tab: Some(Tab::Repairs),
        refresh: state.result.is_none().then_some(1),
    }
    .around(&visit, content))
}

pub fn stage(state: &State) -> Markup {
    match (&state.result, state.is_confirmed) {
        (None, false) => badge("busy", "counting"),
        (None, true) => badge("busy", "running"),
        (Some(Err(_)), _) => badge("bad", "failed"),
        (Some(Ok(_)), false) => badge("plain", "preview"),
        (Some(Ok(Effect::Report(report))), true)
            if report.datasets.values().any(|it| it.unfinished || !it.problems.is_empty()) =>
        {
            badge("warn", "partly done")
        }
        (Some(Ok(_)), true) => badge("good", "done"),
    }
}

fn about(receipt: &Receipt) -> Markup {
    html! {
        div {
            dt { "its receipt" }
            dd {
                p { (request_link(&receipt.dataset, receipt.request_id)) " from " (receipt.sender) " " (status(receipt)) }
                @if let Some(rows) = &receipt.rows { (row_counts(rows)) }
                @if let Some(error) = &receipt.error { p { (prose(&error.message)) } }
            }
        }
    }
}

fn effect(job: &Job, effect: &Effect, is_done: bool) -> Markup {
    let verb = if is_done { "It has touched " } else { "It would touch " };
    html! {
        @match effect {
            Effect::Erased(objects) => {
                p.lead { (verb) (counted(objects.len() as u64, "archived object")) "." }
            }
            Effect::Switched(_) => { p.lead { "The dataset " @if is_done { "is " } @else { "would be " } (job.kind.name().to_lowercase()) "d." } }
            Effect::Reset(reset) => {
                p.lead { (verb) (counted(reset.items, "item")) " and " (counted(reset.deletes, "tombstone")) @if reset.watermark { ", and a snapshot's watermark" } "." }
                @if reset.watermark_remains { (note("warn", html! { "A snapshot's watermark still beats rows that rank below it. Resetting the scope clears that." })) }
            }
            Effect::Report(all) => {
                @let empty = DatasetReport::default();
                @let report = all.datasets.get(job.dataset.as_str()).unwrap_or(&empty);
                @if job.kind == Kind::Cancel {
                    p.lead { "The request " @if is_done { "is" } @else { "would be" } " cancelled." }
                } @else {
                    p.lead { (verb) (amounts(report)) "." }
                }
                (details(job, report, is_done))
            }
        }
    }
}

fn amounts(report: &DatasetReport) -> String {
    let all = [
        (report.requests, "request"),
        (report.rows.total, "row"),
        (report.removed, "removed item"),
    ];
    let some = Vec::from_iter(
        all.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun)),
    );
    if some.is_empty() { "nothing".into() } else { some.join(" and ") }
}

fn details(job: &Job, report: &DatasetReport, is_done: bool) -> Markup {
    html! {
        @if job.kind != Kind::Discard { (row_counts(&report.rows)) }
        @if !report.replays.is_empty() {
            p { "The next run writes them: " @for id in report.replays.values().take(IDS_SHOWN) { (request_link(&job.dataset, *id)) " " } }
        }
        @let not_recreated = report.not_recreated + report.not_recreated_unsure;
        @if not_recreated > 0 {
            (note("warn", html! {
                "It leaves out " (counted(not_recreated, "row")) " whose items have been deleted or replaced in the table. "
                @if report.not_recreated_unsure > 0 { "Some may have had other keys instead. " }
                "To write them, replay from the Repairs page with that box ticked."
            }))
        }
        @if !report.left_out.is_empty() {
            p { "Left out as cancelled: " @for id in report.left_out.iter().take(IDS_SHOWN) { (request_link(&job.dataset, *id)) " " } }
        }
        @if report.paused && job.kind != Kind::Cancel {
            (note("warn", html! { "The dataset is paused, so nothing is written until it is resumed." }))
        } @else if report.unfinished && is_done {
            (note("warn", html! { "Some work is left. Run it again once the table is well." }))
        }
        @for problem in &report.problems { (note("bad", prose(problem))) }
    }
}
