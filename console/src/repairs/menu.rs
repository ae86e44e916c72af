//! A form for each repair.

use forebay_core::{DatasetForm, Selection};
use maud::{Markup, html};

use super::{Kind, form, page::stage};
use crate::{
    layout::{HtmlPage, Tab},
    parts::{checkbox, input, select},
    visit::{Answer, Values, Visit},
};

const RECENT_SHOWN: usize = 10;

pub async fn show(visit: Visit) -> Answer {
    visit.check_may_change()?;
    let shape = visit.shape()?;
    let groups: [(&str, &[Kind]); 3] = [
        ("Rows that are set aside", &[Kind::Retry, Kind::Redrive, Kind::Discard, Kind::Release]),
        ("Wrong values", &[Kind::Replay, Kind::Cancel, Kind::Reset, Kind::ResetScope]),
        ("Flow", &[Kind::Process, Kind::Pause, Kind::Resume]),
    ];
    let applies = |kind: &&Kind| {
        shape.scope_fields.is_some() || !matches!(kind, Kind::Release | Kind::ResetScope)
    };
    let mut recent = visit.console.jobs.of(visit.dataset()?);
    recent.retain(|job| job.state.lock().is_confirmed);
    let content = html! {
        p.quiet { "Each shows what it would touch before it asks." }
        @if !recent.is_empty() {
            section.card {
                h2 { "Started here" }
                ul.ranking {
                    @for job in recent.iter().take(RECENT_SHOWN) {
                        li { a href=(visit.url(&format!("/repairs/{}", job.id), &[])) { (job.kind.name()) } (stage(&job.state.lock())) }
                    }
                }
            }
        }
        @for (title, kinds) in groups {
            section.card {
                h2 { (title) }
                @for kind in kinds.iter().filter(applies) {
                    div.repair { div { h3 { (kind.name()) } p.quiet { (kind.purpose()) } } (form(&visit, *kind, &[], fields(*kind, &shape))) }
                }
            }
        }
    };
    Ok(HtmlPage { title: "Repairs", tab: Some(Tab::Repairs), refresh: None }
        .around(&visit, content))
}

fn fields(kind: Kind, shape: &DatasetForm) -> Markup {
    let none = &Values::default();
    let key = |names: &[String]| html! { @for name in names { (input(none, name, &format!("f.{name}"), "text")) } };
    let codes = std::collections::BTreeSet::from_iter(Selection::codes());
    html! {
        @match kind {
            Kind::Retry | Kind::Redrive | Kind::Discard | Kind::Replay => {
                @if kind != Kind::Replay { (select(none, "Error", "code", Some("any"), codes)) }
                (select(none, "Sender", "sender", Some("any"), &shape.senders))
                (input(none, "Since (UTC)", "since", "datetime-local"))
                @if kind == Kind::Replay { (input(none, "Until (UTC)", "until", "datetime-local")) }
                @if kind == Kind::Replay { (checkbox(none, "Also items that were deleted or replaced in the table", "recreate")) }
                @if shape.has_deletes && matches!(kind, Kind::Redrive | Kind::Replay) {
                    (checkbox(none, "Also rows older than deletes are remembered", "force"))
                }
            }
            Kind::Cancel | Kind::Release => { label { span { "Request id" } input name="request" required autocomplete="off"; } }
            Kind::Reset => { (key(&shape.key_fields)) }
            Kind::ResetScope => { (key(shape.scope_fields.as_deref().unwrap_or_default())) }
            Kind::Process | Kind::Pause | Kind::Resume => {}
        }
    }
}
