//! The fragments of HTML and the text formats that several pages use.

use std::collections::BTreeMap;

use forebay_core::{
    BeforeAndAfter, Cell, ChangedAttribute, DatasetName, Receipt, RequestId, RowCounts, RowError,
    Status, Warning,
};
use jiff::Timestamp;
use maud::{Markup, html};

use crate::urls::url;

/// A text is cut off after this many characters. The error file and `forebay explain` show all of
/// it.
const SHOWN_CHARACTERS: usize = 2000;
const SHOWN_COLUMNS: usize = 60;

/// Renders text that a sender may have written. Characters that are invisible, or that would
/// reorder their neighbours, are shown as escapes.
pub fn text(text: &str) -> Markup {
    let is_invisible = |character: char| {
        character.is_control()
            || matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
    };
    let (shown, rest) =
        text.split_at(text.char_indices().nth(SHOWN_CHARACTERS).map_or(text.len(), |(at, _)| at));
    html! {
        bdi {
            @for piece in shown.split_inclusive(is_invisible) {
                @let unseen = piece.chars().next_back().filter(|last| is_invisible(*last));
                (piece.trim_end_matches(is_invisible))
                @if let Some(character) = unseen {
                    span.mark { (character.escape_default().to_string()) }
                }
            }
            @if !rest.is_empty() { span.mark { "… " (number(rest.len() as u64)) " more bytes" } }
        }
    }
}

/// Renders one of Forebay's messages, with the parts between backticks as code. A message that
/// quotes a sender is rendered as plain text.
pub fn formatted(message: &str) -> Markup {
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

/// Formats a number with commas between the thousands.
pub fn number(count: u64) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    Vec::from_iter(groups).join(",")
}

/// Formats a count with its noun, as in `1 row` and `2 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub fn duration(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds} s"),
        60..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    }
}

pub fn ago(time: &str) -> Markup {
    let seconds = time.parse().map_or(0, |time| Timestamp::now().duration_since(time).as_secs());
    html! {
        time datetime=(time) title=(time) {
            @if seconds < 2 { "just now" } @else { (duration(seconds.unsigned_abs())) " ago" }
        }
    }
}

pub fn utc_time(time: &str) -> Markup {
    html! { time datetime=(time) { (time.get(..19).unwrap_or(time).replace('T', " ")) " UTC" } }
}

/// Renders a label in the colour of `tone`, which is `good`, `warn`, `bad`, `busy` or `plain`.
pub fn badge(tone: &str, label: &str) -> Markup {
    html! { span class={ "badge " (tone) } { (label.replace('_', " ")) } }
}

/// Renders a message box. `tone` takes the same values as in [`badge`].
pub fn note(tone: &str, content: Markup) -> Markup {
    html! { div class={ "note " (tone) } { (content) } }
}

/// Renders the placeholder for a list that has no entries.
pub fn empty(title: &str, advice: Markup) -> Markup {
    html! { div.empty { p { strong { (title) } } p { (advice) } } }
}

pub fn is_held(receipt: &Receipt) -> bool {
    receipt.kept_rejected > 0
        && receipt.error.as_ref().is_some_and(|error| error.code == "too_many_deletes")
}

pub fn status(receipt: &Receipt) -> Markup {
    if receipt.discarded && receipt.status == Status::Failed {
        return badge("plain", "discarded");
    }
    let tone = match receipt.status {
        Status::Completed => "good",
        Status::CompletedWithErrors | Status::Retrying => "warn",
        Status::Failed => "bad",
        _ => "busy",
    };
    html! {
        (badge(tone, &if is_held(receipt) { "held".into() } else { receipt.status.to_string() }))
        @let flags = [
            (receipt.discarded, "discarded"),
            (receipt.undone, "undone"),
            (receipt.cancelled && !receipt.undone, "cancelled"),
            (receipt.replay_of.is_some(), "replay"),
            (receipt.snapshot.is_some(), "snapshot"),
        ];
        @for (is_set, label) in flags {
            @if is_set { " " (badge("plain", label)) }
        }
    }
}

/// Renders a link to a request. The link shows the end of the id, because the start encodes only
/// the request's time.
pub fn request_link(dataset: &DatasetName, id: RequestId) -> Markup {
    let id = id.to_string();
    html! {
        a.mono.whole href=(url(dataset, &format!("/requests/{id}"), &[])) title=(id) {
            "…" (id[24..])
        }
    }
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
                strong { "Warning: " code { (warning.code) } }
                @if let Some(line) = warning.line {
                    " in " (counted(warning.count, "row")) ", first on "
                    (forebay_core::place(line, warning.part.as_deref()))
                }
                ". " (formatted(&warning.message))
            }))
        }
    }
}

pub fn error(error: &RowError<impl AsRef<str>>) -> Markup {
    html! {
        p {
            @if let Some(field) = error.place() { strong { (text(field)) } ": " }
            (formatted(&error.message)) " " code.quiet { (error.code.as_ref()) }
        }
    }
}

/// Shows what the dataset's owner could do about an error, if anything.
pub fn hint<C>(error: &RowError<C>) -> Markup {
    html! {
        @if let Some(hint) = &error.hint { p.quiet { "Or, in the settings: " (formatted(hint)) } }
    }
}

/// Names a row as its sender would find it. Records that may share a line are named by position.
pub fn row_position(row: u32, line: Option<u32>, part: Option<&str>) -> Markup {
    html! {
        @match line {
            Some(line) if part.is_some() => { "Line " (line) " of " (text(part.unwrap_or_default())) }
            Some(line) if line > row.max(1) => { "Line " (line) }
            Some(line) => { "Record " (row + 1) ", line " (line) }
            None => { "Record " (row + 1) }
        }
    }
}

/// Renders each attribute that differs, with its old and its new value.
pub fn changes(item: &BeforeAndAfter) -> Markup {
    let shown = |value: Option<String>| {
        value.map_or_else(|| html! { span.quiet { "none" } }, |value| text(&value))
    };
    html! {
        @for ChangedAttribute { name, before, after } in item.changed_attributes().into_iter().take(SHOWN_COLUMNS) {
            p.mono { (text(&name)) ": " (shown(before)) " → " (shown(after)) }
        }
    }
}

/// Renders a table that scrolls sideways on a narrow screen, and can be scrolled with the keyboard.
pub fn table(label: &str, head: Markup, rows: Markup) -> Markup {
    html! {
        div.scroll tabindex="0" role="group" aria-label=(label) {
            table { thead { tr { (head) } } tbody { (rows) } }
        }
    }
}

/// The union of several records' columns, in the order in which they first appear.
pub struct TableColumns<'a> {
    names: Vec<&'a str>,
    left_out: bool,
}

impl<'a> TableColumns<'a> {
    pub fn of(names: impl IntoIterator<Item = &'a String>) -> Self {
        let mut columns = Self { names: Vec::new(), left_out: false };
        for name in names.into_iter().map(String::as_str) {
            if !columns.names.contains(&name) {
                if columns.names.len() == SHOWN_COLUMNS {
                    columns.left_out = true;
                } else {
                    columns.names.push(name);
                }
            }
        }
        columns
    }

    pub fn head(&self) -> Markup {
        html! {
            @for name in &self.names {
                th.own { @if name.is_empty() { span.mark { "no name" } } @else { (text(name)) } }
            }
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
