//! The pieces that several pages use.

use std::collections::BTreeMap;

use forebay_core::{Cell, DatasetName, Receipt, RequestId, RowCounts, RowError, Status, Warning};
use jiff::Timestamp;
use maud::{Markup, html};

use crate::visit::{Values, url};

/// The error file and `forebay explain` have the rest.
const SHOWN_LETTERS: usize = 2000;
const SHOWN_COLUMNS: usize = 60;

/// Anything that a sender may have written. What would be invisible, or would reorder its
/// neighbours, is spelled out.
pub fn text(text: &str) -> Markup {
    let is_unseen = |letter: char| {
        letter.is_control()
            || matches!(letter, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
    };
    let (shown, rest) =
        text.split_at(text.char_indices().nth(SHOWN_LETTERS).map_or(text.len(), |(at, _)| at));
    html! {
        bdi {
            @for piece in shown.split_inclusive(is_unseen) {
                @let unseen = piece.chars().next_back().filter(|last| is_unseen(*last));
                (piece.trim_end_matches(is_unseen))
                @if let Some(letter) = unseen { span.mark { (letter.escape_default().to_string()) } }
            }
            @if !rest.is_empty() { span.mark { "… " (number(rest.len() as u64)) " more bytes" } }
        }
    }
}

/// A message of Forebay's, with its `code` set apart. One that quotes a sender is left as it is.
pub fn prose(message: &str) -> Markup {
    html! {
        @if message.contains('"') || message.matches('`').count() % 2 == 1 {
            (text(message))
        } @else {
            @for (at, piece) in message.split('`').enumerate() {
                @if at % 2 == 1 { code { (text(piece)) } } @else { (text(piece)) }
            }
        }
    }
}

pub fn number(count: u64) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    Vec::from_iter(groups).join(",")
}

/// As in `1 row` and `2 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub fn span(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds} s"),
        60..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    }
}

pub fn ago(time: &str) -> Markup {
    let seconds = time.parse().map_or(0, |time| Timestamp::now().duration_since(time).as_secs());
    html! { time datetime=(time) title=(time) { @if seconds < 2 { "just now" } @else { (span(seconds.unsigned_abs())) " ago" } } }
}

pub fn moment(time: &str) -> Markup {
    html! { time datetime=(time) { (time.get(..19).unwrap_or(time).replace('T', " ")) " UTC" } }
}

/// `tone` is `good`, `warn`, `bad`, `busy` or `plain`, here and below.
pub fn badge(tone: &str, label: &str) -> Markup {
    html! { span class={ "badge " (tone) } { (label.replace('_', " ")) } }
}

pub fn note(tone: &str, content: Markup) -> Markup {
    html! { div class={ "note " (tone) } { (content) } }
}

pub fn empty(title: &str, advice: Markup) -> Markup {
    html! { div.empty { p { strong { (title) } } p { (advice) } } }
}

pub fn is_held(receipt: &Receipt) -> bool {
    receipt.error.as_ref().is_some_and(|error| error.code == "too_many_deletes")
}

pub fn status(receipt: &Receipt) -> Markup {
    let tone = match receipt.status {
        Status::Completed => "good",
        Status::CompletedWithErrors | Status::Retrying => "warn",
        Status::Failed => "bad",
        _ => "busy",
    };
    html! {
        (badge(tone, &if is_held(receipt) { "held".into() } else { receipt.status.to_string() }))
        @for (is, label) in [(receipt.cancelled, "cancelled"), (receipt.replay_of.is_some(), "replay"), (receipt.snapshot.is_some(), "snapshot")] {
            @if is { " " (badge("plain", label)) }
        }
    }
}

/// By the end of its id, since the start is only its time.
pub fn request_link(dataset: &DatasetName, id: RequestId) -> Markup {
    let id = id.to_string();
    html! { a.mono.whole href=(url(dataset, &format!("/requests/{id}"), &[])) title=(id) { "…" (id[24..]) } }
}

pub fn row_counts(rows: &RowCounts) -> Markup {
    html! {
        ul.legend {
            @for (state, count) in rows.by_state().filter(|(_, count)| *count > 0) {
                li class=(state) { (number(count)) " " (state) }
            }
        }
    }
}

pub fn warnings(warnings: &[Warning]) -> Markup {
    html! {
        @for warning in warnings {
            (note("warn", html! {
                strong { "Warning: " code { (warning.code) } } @if let Some(line) = warning.line { " in " (counted(warning.count, "row")) ", first on line " (line) }
                ". " (prose(&warning.message))
            }))
        }
    }
}

pub fn error(error: &RowError<impl AsRef<str>>) -> Markup {
    html! {
        p {
            @if let Some(field) = error.place() { strong { (text(field)) } ": " }
            (prose(&error.message)) " " code.quiet { (error.code.as_ref()) }
        }
    }
}

/// Shows what the dataset's owner could do about an error, if anything.
pub fn hint<C>(error: &RowError<C>) -> Markup {
    html! { @if let Some(hint) = &error.hint { p.quiet { "Or, in the settings: " (prose(hint)) } } }
}

/// Names a row as its sender would find it.
pub fn place(row: u32, line: Option<u32>) -> Markup {
    html! { @if let Some(line) = line { "Line " (line) } @else { "Record " (row + 1) } }
}

/// A table that scrolls by itself on a narrow screen, also by keyboard.
pub fn table(label: &str, head: Markup, rows: Markup) -> Markup {
    html! { div.scroll tabindex="0" role="group" aria-label=(label) { table { thead { tr { (head) } } tbody { (rows) } } } }
}

/// The columns that some records have between them, in the order in which they first appear.
pub struct Columns<'a> {
    names: Vec<&'a str>,
    left_out: bool,
}

impl<'a> Columns<'a> {
    pub fn of(names: impl IntoIterator<Item = &'a String>) -> Self {
        let mut columns = Self { names: Vec::new(), left_out: false };
        for name in names.into_iter().map(String::as_str) {
            if !columns.names.contains(&name) {
                columns.left_out |= columns.names.len() == SHOWN_COLUMNS;
                columns.names.extend((!columns.left_out).then_some(name));
            }
        }
        columns
    }

    pub fn head(&self) -> Markup {
        html! {
            @for name in &self.names { th.own { @if name.is_empty() { span.mark { "no name" } } @else { (text(name)) } } }
            @if self.left_out { th { "More columns are left out" } }
        }
    }

    pub fn cells(&self, cells: &[Cell]) -> Markup {
        let cells = BTreeMap::from_iter(cells.iter().map(|cell| (cell.name.as_str(), cell)));
        html! {
            @for name in &self.names {
                @let cell = cells.get(name);
                @let is_wrong = cell.is_some_and(|cell| cell.is_wrong);
                td.value.wrong[is_wrong] {
                    @if is_wrong { span.unseen { "Wrong: " } }
                    @if let Some(cell) = cell { (text(&cell.text)) }
                }
            }
            @if self.left_out { td {} }
        }
    }
}

pub fn pager(first: Option<String>, next: Option<String>) -> Markup {
    html! {
        @if first.is_some() || next.is_some() {
            div.pager {
                @if let Some(url) = first { a.button href=(url) { "First page" } }
                @if let Some(url) = next { a.button href=(url) rel="next" { "Next page" } }
            }
        }
    }
}

/// A field of a form, which keeps the value that it was sent with.
pub fn input(values: &Values, label: &str, name: &str, kind: &str) -> Markup {
    html! { label { span { (text(label)) } input type=(kind) name=(name) value=[values.get(name)] autocomplete="off" spellcheck="false"; } }
}

pub fn checkbox(values: &Values, label: &str, name: &str) -> Markup {
    html! { label.check { input type="checkbox" name=(name) checked[values.get(name).is_some()]; (label) } }
}

/// `none` is the label of an empty first choice, if there is to be one.
pub fn select(
    values: &Values,
    label: &str,
    name: &str,
    none: Option<&str>,
    choices: impl IntoIterator<Item = impl ToString>,
) -> Markup {
    html! {
        label {
            span { (label) }
            select name=(name) {
                @if let Some(none) = none { option value="" { (none) } }
                @for choice in choices {
                    @let choice = choice.to_string();
                    option selected[values.get(name) == Some(&choice)] { (choice) }
                }
            }
        }
    }
}
