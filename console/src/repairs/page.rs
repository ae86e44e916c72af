//! The page of one repair, which shows its preview, asks for confirmation, and then shows its
//! progress and its result.

use std::sync::Arc;

use axum::response::{IntoResponse, Redirect, Response};
use forebay_core::{DatasetReport, Receipt, RepairEffect, RequestId};
use maud::{Markup, html};

use super::{buttons::button, undo};
use crate::{
    context::PageContext,
    error::{PageError, PageResult},
    jobs::{JobState, RepairAction, RepairJob},
    layout::{HtmlPage, Tab},
    short_ids::complete_request_id,
    widgets::{
        badge, counted, duration, formatted, is_held, note, request_link, row_counts, status, text,
    },
};

const IDS_SHOWN: usize = 10;

pub async fn preview(mut context: PageContext) -> PageResult {
    context.check_may_change()?;
    context.dataset_form()?;
    complete_request_id(&mut context).await?;
    let kind = context
        .values
        .get("repair")
        .and_then(RepairAction::named)
        .ok_or_else(|| PageError::missing("There is no such repair."))?;
    let request = context.values.selection(context.dataset()?)?.request;
    let receipt = receipt_of(&context, request).await?;
    if request.is_some() && receipt.is_none() {
        return Err(PageError::missing(
            "This dataset has no such request. Check the id, and the dataset.",
        ));
    } else if kind == RepairAction::Release && !receipt.as_ref().is_some_and(is_held) {
        return Err(PageError::invalid(
            "That is no held snapshot. The status `failed` lists those.".into(),
        ));
    }

    let job = context
        .console
        .jobs
        .preview(context.forebay.clone(), kind, context.dataset()?.clone(), context.values.clone())
        .await?;
    Ok(redirect_to_job(&context, &job))
}

pub async fn confirm(context: PageContext) -> PageResult {
    let job = find(&context)?;
    job.clone().confirm(context.forebay.clone()).await;
    Ok(redirect_to_job(&context, &job))
}

async fn receipt_of(
    context: &PageContext,
    id: Option<RequestId>,
) -> Result<Option<Receipt>, PageError> {
    let Some(id) = id else { return Ok(None) };
    Ok(context.queries().find_in(Some(context.dataset()?), id).await?)
}

fn redirect_to_job(context: &PageContext, job: &RepairJob) -> Response {
    Redirect::to(&context.url(&format!("/repairs/{}", job.id), &[])).into_response()
}

fn find(context: &PageContext) -> Result<Arc<RepairJob>, PageError> {
    context.check_may_change()?;
    let job =
        context.console.jobs.of(context.dataset()?).into_iter().find(|job| job.id == context.id);
    job.ok_or_else(|| {
        PageError::missing(
            "The console has been started again since this repair. Repeating one is safe.",
        )
    })
}

pub async fn show(context: PageContext) -> PageResult {
    let job = find(&context)?;
    let receipt = receipt_of(&context, job.values.parsed("request")?).await?;
    let is_paused = context.queries().is_paused(&job.dataset).await?;
    let given = Vec::from_iter(
        job.values.0.iter().filter(|(name, value)| name != "repair" && !value.is_empty()),
    );
    let state = job.state.lock();
    let content = html! {
        section.card.narrow {
            div.title { h2 { (job.kind.name()) } span #stage role="status" { (stage(&job, &state)) } }
            p.pad { (job.kind.purpose()) }
            dl.pairs {
                div {
                    dt { "dataset" }
                    dd {
                        (job.dataset)
                        @if is_paused {
                            " " (badge("warn", "paused")) " Nothing is written until it is resumed."
                        }
                    }
                }
                @for (name, value) in &given {
                    div {
                        dt { (text(name.strip_prefix("f.").unwrap_or(name))) }
                        dd.mono { (text(value)) }
                    }
                }
                @if let Some(receipt) = &receipt { (about(receipt)) }
            }
            div.pad #effect {
                @match &state.result {
                    None => {
                        progress aria-label="Working" {}
                        p {
                            (counted(state.requests, "request")) " and "
                            (counted(state.rows.total, "row")) " in "
                            (duration(state.since.elapsed().as_secs()))
                            ". It goes on if you leave this page."
                        }
                    }
                    Some(Err(message)) => { (note("bad", formatted(message))) }
                    Some(Ok(result)) => {
                        (effect(&job, result, state.is_confirmed))
                        @if state.is_confirmed { p.quiet { (timing(&state)) } }
                    }
                }
            }
            div.pager {
                @if state.may_be_confirmed() {
                    a.button href=(context.url("", &[])) { "Not now" }
                    form method="post" {
                        button #confirm .primary.danger[job.kind.is_irreversible()] {
                            (job.kind.name())
                            @if matches!(job.kind, RepairAction::Cancel | RepairAction::Undo) { " the request" }
                        }
                    }
                } @else {
                    @if !state.is_confirmed && state.result.is_some() {
                        span.quiet { "Preview it afresh:" }
                        @let pairs = given.iter().map(|(name, value)| (&**name, &**value));
                        (button(&context, job.kind, &Vec::from_iter(pairs)))
                    }
                    a.button href=(context.url("", &[])) { "Go to the dataset" }
                }
            }
        }
    };
    Ok(HtmlPage {
        title: job.kind.name(),
        tab: Some(Tab::Repairs),
        refresh: state.result.is_none().then_some(1),
    }
    .render(&context, content))
}

/// Renders a badge that says how far a job has got.
pub fn stage(job: &RepairJob, state: &JobState) -> Markup {
    match (&state.result, state.is_confirmed) {
        (None, false) => badge("busy", "counting"),
        (None, true) => badge("busy", "running"),
        (Some(Err(_)), _) => badge("bad", "failed"),
        (Some(Ok(effect)), true) if leaves_work(job, effect) => badge("warn", "partly done"),
        (Some(Ok(effect)), _) if job.does_nothing(effect) => badge("plain", "nothing to do"),
        (Some(Ok(_)), false) => badge("plain", "preview"),
        (Some(Ok(_)), true) => badge("good", "done"),
    }
}

fn leaves_work(job: &RepairJob, effect: &RepairEffect) -> bool {
    match effect {
        RepairEffect::Report(report) => {
            let rows = report.rows();
            let writes_rows_again = matches!(job.kind, RepairAction::Retry | RepairAction::Redrive);
            (writes_rows_again && rows.retrying + rows.rejected > 0)
                || report
                    .datasets
                    .values()
                    .any(|dataset| dataset.unfinished || !dataset.problems.is_empty())
        }
        RepairEffect::Undone(undo) => !undo.is_complete(),
        RepairEffect::Erased(erasure) => !erasure.left.is_empty(),
        RepairEffect::Reset(_) | RepairEffect::Switched(_) => false,
    }
}

/// Says how long a finished job took, and when it ended.
pub fn timing(state: &JobState) -> String {
    format!(
        "It took {:.1} s, and ended {} ago.",
        state.took.as_secs_f64(),
        duration(state.since.elapsed().as_secs())
    )
}

fn about(receipt: &Receipt) -> Markup {
    html! {
        div {
            dt { "its receipt" }
            dd {
                p {
                    (request_link(&receipt.dataset, receipt.request_id)) " from " (receipt.sender)
                    " " (status(receipt))
                }
                @if let Some(rows) = &receipt.rows { (row_counts(rows)) }
                @if let Some(error) = &receipt.error { p { (formatted(&error.message)) } }
            }
        }
    }
}

fn effect(job: &RepairJob, effect: &RepairEffect, is_done: bool) -> Markup {
    let verb = if is_done { "It has touched " } else { "It would touch " };
    html! {
        @match effect {
            RepairEffect::Erased(erasure) => {
                p.lead { (verb) (counted(erasure.objects.len() as u64, "object")) "." }
            }
            RepairEffect::Undone(undone) => { (undo::effect(undone, is_done)) }
            RepairEffect::Switched(_) => {
                p.lead {
                    "The dataset "
                    @if is_done { "is " } @else { "would be " }
                    (job.kind.name().to_lowercase()) "d."
                }
            }
            RepairEffect::Reset(reset) => {
                p.lead {
                    (verb) (counted(reset.items, "item")) " and "
                    (counted(reset.deletes, "tombstone"))
                    @if reset.watermark { ", and a snapshot's watermark" }
                    "."
                }
                @if reset.watermark_remains {
                    (note(
                        "warn",
                        html! {
                            "A snapshot's watermark still beats rows that rank below it. Resetting \
                             the scope clears that."
                        },
                    ))
                }
            }
            RepairEffect::Report(all) => {
                @let empty = DatasetReport::default();
                @let report = all.datasets.get(job.dataset.as_str()).unwrap_or(&empty);
                @if job.kind == RepairAction::Cancel {
                    p.lead {
                        "The request " @if is_done { "is" } @else { "would be" } " cancelled."
                    }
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

fn details(job: &RepairJob, report: &DatasetReport, is_done: bool) -> Markup {
    html! {
        @if job.kind != RepairAction::Discard { (row_counts(&report.rows)) }
        @if !report.replays.is_empty() {
            p {
                "The next run writes them: "
                @for id in report.replays.values().take(IDS_SHOWN) {
                    (request_link(&job.dataset, *id)) " "
                }
            }
        }
        @let not_recreated = report.not_recreated + report.not_recreated_unsure;
        @if not_recreated > 0 {
            (note("warn", html! {
                "It leaves out " (counted(not_recreated, "row"))
                " whose items have been deleted or replaced in the table. "
                @if report.not_recreated_unsure > 0 { "Some may have had other keys instead. " }
                "To write them, replay from the Repairs page with that box ticked."
            }))
        }
        @for id in &report.cancellations_lifted {
            (note("warn", html! {
                "This overrides the cancellation of " (request_link(&job.dataset, *id))
                ". Its rows are written, and later redrives and replays include it."
            }))
        }
        @if !report.left_out.is_empty() {
            p {
                "Left out as cancelled: "
                @for id in report.left_out.iter().take(IDS_SHOWN) {
                    (request_link(&job.dataset, *id)) " "
                }
            }
        }
        @if !report.left_out_as_undone.is_empty() {
            p { "It leaves out " (counted(report.left_out_as_undone.len() as u64, "undone request")) "." }
        }
        @if report.paused && job.kind != RepairAction::Cancel {
            (note(
                "warn",
                html! { "The dataset is paused, so nothing is written until it is resumed." },
            ))
        } @else if report.unfinished && is_done {
            (note("warn", html! { "Some work is left. Run it again once the table accepts writes." }))
        }
        @for problem in &report.problems { (note("bad", formatted(problem))) }
    }
}
