//! Shows what an undo would change, or has changed.

use forebay_core::{BeforeAndAfter, Undo};
use maud::{Markup, html};

use crate::widgets::{changes, counted, formatted, note, number, request_link, table, text};

const KEYS_SHOWN: usize = 20;

pub fn effect(undo: &Undo, is_done: bool) -> Markup {
    html! {
        p.lead {
            @if is_done { "It has restored " } @else { "It would restore " }
            (counted(undo.restored, "item"))
            @if is_done { " and deleted " } @else { " and delete " }
            (number(undo.deleted)) "."
        }
        @if !undo.examples.is_empty() {
            (table("Examples", html! { th { "For example" } th { "Change" } }, html! {
                @for example in &undo.examples { (example_row(example)) }
            }))
        }
        @for id in &undo.replayed_snapshots {
            p {
                "The snapshot " (request_link(&undo.dataset, *id))
                ", which it had overtaken, is replayed. The next run applies or holds it."
            }
        }
        @if !undo.uncertain.is_empty() { (uncertain_keys(undo)) }
        @if undo.rows_under_other_keys > 0 {
            (note("warn", html! {
                "It wrote " (counted(undo.rows_under_other_keys, "item"))
                " under other keys than the settings give now. Those stay."
            }))
        }
        @if undo.left > 0 {
            (note("warn", html! {
                "Undo it again for " (counted(undo.left, "remaining change")) ". A write has failed, a \
                 snapshot is being applied, or the table has changed since the preview."
            }))
        }
        @if !is_done && undo.was_undone { p { "The request is already marked as undone." } }
        @if is_done && undo.has_rejected_data {
            p { "Its rejected rows or its payload stay until you discard them." }
        }
        @if is_done && undo.may_be_written_late {
            p.quiet {
                "It was still being written in the last five minutes. If a write timed out or a run \
                 was killed then, undo it again in five minutes."
            }
        }
        @for problem in &undo.problems { (note("bad", formatted(problem))) }
    }
}

fn example_row(item: &BeforeAndAfter) -> Markup {
    html! {
        tr {
            th.mono scope="row" { (text(item.key.get())) }
            td.wide {
                @if item.after.is_none() { p { "The item is deleted." } }
                @else if item.before.is_none() { p { "The item comes back." } }
                (changes(item))
            }
        }
    }
}

fn uncertain_keys(undo: &Undo) -> Markup {
    let content = html! {
        strong { "The earlier state of " (counted(undo.uncertain.len() as u64, "key")) " is unknown. " }
        "Values stay as they are there, and any row can replace them."
        @for uncertain in undo.uncertain.iter().take(KEYS_SHOWN) {
            p { span.mono { (text(uncertain.key.get())) } ": " (uncertain.reason) }
        }
        @if undo.uncertain.len() > KEYS_SHOWN {
            p { (formatted("`forebay undo --dry-run --json` lists all of these keys.")) }
        }
    };
    note("warn", content)
}
