//! The page that offers a form for each repair, and lists the recent repairs.

use forebay_core::{DatasetForm, Selection};
use maud::{Markup, html};

use super::{
    buttons::form,
    page::{stage, timing},
};
use crate::{
    context::PageContext,
    error::PageResult,
    form_fields::{checkbox, input, kind_of_item, select},
    form_values::FormValues,
    jobs::RepairAction,
    layout::{HtmlPage, Tab},
};

const RECENT_SHOWN: usize = 10;

pub async fn show(context: PageContext) -> PageResult {
    context.check_may_change()?;
    let dataset_form = context.dataset_form()?;
    let selection = Selection { dataset: Some(context.dataset()?.clone()), ..Selection::default() };
    let overviews = context.queries().overview(&selection).await?;
    let codes =
        Vec::from_iter(overviews.iter().flat_map(|overview| overview.codes.keys().copied()));
    let groups: [(&str, &[RepairAction]); 3] = [
        (
            "Rows that are set aside",
            &[
                RepairAction::Retry,
                RepairAction::Redrive,
                RepairAction::Discard,
                RepairAction::Release,
            ],
        ),
        (
            "Wrong values",
            &[
                RepairAction::Undo,
                RepairAction::Replay,
                RepairAction::Cancel,
                RepairAction::Reset,
                RepairAction::ResetScope,
            ],
        ),
        ("Flow", &[RepairAction::Process, RepairAction::Pause, RepairAction::Resume]),
    ];
    let applies = |kind: &&RepairAction| {
        dataset_form.scope_fields.is_some()
            || !matches!(kind, RepairAction::Release | RepairAction::ResetScope)
    };
    let mut recent = context.console.jobs.of(context.dataset()?);
    recent.retain(|job| job.state.lock().is_confirmed);
    let content = html! {
        p.quiet { "Each shows what it would touch before it asks." }
        @if !recent.is_empty() {
            section.card {
                h2 { "Started here" }
                ul.ranking {
                    @for job in recent.iter().take(RECENT_SHOWN) {
                        li {
                            a href=(context.url(&format!("/repairs/{}", job.id), &[])) {
                                (job.kind.name())
                            }
                            @let state = job.state.lock();
                            @if state.result.is_some() { span.quiet { (timing(&state)) } }
                            (stage(job, &state))
                        }
                    }
                }
            }
        }
        @for (title, kinds) in groups {
            section.card {
                h2 { (title) }
                @for kind in kinds.iter().filter(applies) {
                    div.repair {
                        div { h3 { (kind.name()) } p.quiet { (kind.purpose()) } }
                        (form(&context, *kind, &[], fields(*kind, &context.values, &dataset_form, &codes)))
                    }
                }
            }
        }
    };
    Ok(HtmlPage { title: "Repairs", tab: Some(Tab::Repairs), refresh: None }
        .render(&context, content))
}

/// `codes` are the error codes that the dataset's set-aside rows and payloads have.
fn fields(
    kind: RepairAction,
    values: &FormValues,
    dataset_form: &DatasetForm,
    codes: &[&str],
) -> Markup {
    let none = &FormValues::default();
    let key = |names: &[String]| {
        html! {
            @for name in names { (input(none, name, &format!("f.{name}"), "text")) }
        }
    };
    let is_retried = |code: &&&str| matches!(**code, "write_failed" | "throttled");
    let codes = codes.iter().filter(|code| is_retried(code) == (kind == RepairAction::Retry));
    html! {
        @match kind {
            RepairAction::Retry | RepairAction::Redrive | RepairAction::Discard |
                RepairAction::Replay => {
                @if kind != RepairAction::Replay {
                    (select(none, "Error", "code", Some("any"), codes))
                }
                (select(values, "Sender", "sender", Some("any"), &dataset_form.senders))
                (input(none, "Since (UTC)", "since", "datetime-local"))
                @if kind == RepairAction::Replay {
                    (input(none, "Until (UTC)", "until", "datetime-local"))
                }
                @if kind == RepairAction::Replay {
                    (checkbox(
                        none,
                        "Also items that were deleted or replaced in the table",
                        "recreate",
                    ))
                }
                @if dataset_form.has_deletes &&
                    matches!(kind, RepairAction::Redrive | RepairAction::Replay) {
                    (checkbox(none, "Also rows older than remember_deletes", "force"))
                }
            }
            RepairAction::Undo | RepairAction::Cancel | RepairAction::Release => {
                label { span { "Request id" } input name="request" required autocomplete="off"; }
            }
            RepairAction::Reset => { (kind_of_item(none, dataset_form)) (key(&dataset_form.key_fields)) }
            RepairAction::ResetScope => {
                (key(dataset_form.scope_fields.as_deref().unwrap_or_default()))
            }
            RepairAction::Process | RepairAction::Pause | RepairAction::Resume => {}
        }
    }
}
