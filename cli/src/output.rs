//! Prints the commands' results, warnings, questions and progress bars.

use std::{
    io::{IsTerminal, Write, stderr, stdin, stdout},
    time::Duration,
};

pub use forebay_core::counted;
use forebay_core::{Escaping, Receipt, Warning};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

/// The outcome of a command that has printed its result. It decides the exit status.
#[derive(PartialEq)]
pub enum CommandOutcome {
    Done,
    NeedsAttention,
    Failed,
}

impl CommandOutcome {
    pub fn done_if(all_is_well: bool) -> Self {
        if all_is_well { Self::Done } else { Self::NeedsAttention }
    }
}

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints a result: as one line of JSON, or as `text`.
    pub fn show(self, result: &impl Serialize, text: impl AsRef<str>) {
        if self.json {
            let json = serde_json::to_string(result).unwrap_or_default();
            print_line(Escaping::json(stdout()), &json);
        } else {
            print_line(Escaping::text(stdout()), text.as_ref());
        }
    }

    pub fn error(self, error: &anyhow::Error) {
        let message = format!("{error:#}");
        warn(&format!("error: {message}"));
        if self.json {
            self.show(&serde_json::json!({"error": message}), "");
        }
    }
}

pub fn warn(text: &str) {
    print_line(Escaping::text(stderr()), text);
}

/// Prints `plan` and asks whether to go on. Fails with the message `declined` unless the answer is
/// yes. Without a terminal it does not ask, because a script's input is not meant as an answer.
pub fn confirm(plan: &str, declined: &str) -> anyhow::Result<()> {
    if !stdin().is_terminal() {
        warn(plan);
        anyhow::bail!(
            "{declined}, because there is no terminal to ask on; in a script, pass --yes"
        );
    }
    warn(&format!("{plan} Go on? [y/N]"));
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => anyhow::bail!("{declined}"),
    }
}

fn print_line(mut stream: impl Write, line: &str) {
    // A failed write is ignored, because a reader such as `head` may close the pipe early.
    let _ = stream.write_all(format!("{line}\n").as_bytes());
}

/// Returns a progress bar that is drawn on standard error, if that is a terminal. The bar escapes
/// nothing, so it must never be given a sender's text.
pub fn progress_bar(template: &str, length: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}

/// Returns a bar for one or more passes over a file of `size` bytes.
pub fn reading_bar(doing: &str, size: u64) -> ProgressBar {
    progress_bar(&format!("{{spinner}} {doing} {{wide_bar}} {{bytes}}/{{total_bytes}}"), size)
}

pub fn receipt_line(receipt: &Receipt) -> String {
    let mut detail = match (&receipt.rows, &receipt.error) {
        (Some(rows), _) => format!(": {rows}"),
        // The message advises a redrive, which is no longer possible.
        (_, Some(error)) if receipt.discarded || receipt.undone => format!(": {}", error.code),
        (_, Some(error)) => format!(": {}: {}", error.code, error.message),
        _ => receipt.preview.map_or(String::new(), |preview| {
            format!(": it would remove {}", counted(preview.removed, "item"))
        }),
    };
    if let Some(snapshot) = receipt.snapshot {
        detail += &format!("; {} removed", counted(snapshot.removed, "item"));
    }
    if let Some(name) = &receipt.source {
        detail += &format!("  from {}", serde_json::json!(name));
    }
    if let Some(original) = receipt.replay_of {
        detail += &format!("  a replay of {original}");
    }
    if receipt.discarded {
        detail += if receipt.error.is_some() { "  discarded" } else { "  rejected rows discarded" };
    }
    if receipt.undone {
        detail += "  undone";
    } else if receipt.cancelled {
        detail += "  cancelled";
    }
    let warnings = warning_lines(&receipt.warnings);
    format!("{}  {}  {}{detail}{warnings}", receipt.request_id, receipt.dataset, receipt.status)
}

/// Formats warnings as lines. Each line starts with a line break, so that it can follow other text.
pub fn warning_lines(warnings: &[Warning]) -> String {
    let line = |Warning { code, count, line, part, message, .. }: &Warning| {
        let place = line
            .map(|line| format!(", {}", forebay_core::place(line, part.as_deref())))
            .unwrap_or_default();
        let more = if *count > 1 { format!(" and {} more", count - 1) } else { String::new() };
        format!("\n  warning{place}{more}: {code}: {message}")
    };
    warnings.iter().map(line).collect()
}

/// Formats rows of cells as aligned columns.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        row.iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect::<String>()
            .trim_end()
            .to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
