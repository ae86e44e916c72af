//! `forebay rows`, which shows an operator the rows of any sender's request.

use std::path::Path;

use anyhow::{Context, Result};
use forebay_core::{ErrorFileKind, Forebay, RowView, Selection};
use serde::Serialize;
use serde_json::{json, value::RawValue};

use crate::{
    args::RowsArgs,
    deployment::TargetDeployment,
    inspect::no_such_request,
    output::{CommandOutcome, Output, counted},
    row_errors::{ErrorLines, row_position},
};

const PAGE_ROWS: usize = 1000;

/// The command's JSON output. It is a struct because a `Value` would round the records' numbers.
#[derive(Serialize)]
struct RowsOutput {
    rows: Vec<RowView>,
    more: bool,
}

pub async fn run(args: &RowsArgs, output: Output) -> Result<CommandOutcome> {
    let forebay = TargetDeployment::open(&args.target, &Selection::default()).await?;
    if let Some((path, kind)) = &args.output {
        return save(&forebay, args, path, *kind, output).await;
    }

    let id = args.request_id;
    let limit = args.limit as usize;
    let mut rows = Vec::new();
    let mut next = Some(0);
    while rows.len() < limit
        && let Some(from) = next
    {
        let page =
            forebay.queries().rows(id, &args.state, from, PAGE_ROWS.min(limit - rows.len()) as u16);
        let page = page.await?.ok_or_else(|| no_such_request(id))?;
        rows.extend(page.rows);
        next = page.next;
    }

    let mut errors = ErrorLines::default();
    let mut lines = Vec::from_iter(rows.iter().map(|row| describe(row, &mut errors)));
    if lines.is_empty() {
        let states = Vec::from_iter(args.state.iter().map(ToString::to_string));
        lines.push(format!("No row is {}.", states.join(" or ")));
    }
    if next.is_some() {
        lines.push("There may be more: raise --limit, or use --output.".into());
    }
    output.show(&RowsOutput { rows, more: next.is_some() }, lines.join("\n"));
    Ok(CommandOutcome::Done)
}

fn describe(row: &RowView, errors: &mut ErrorLines) -> String {
    let position = row_position(row.row, row.line, row.part.as_deref());
    let mut text = format!("{position}: {}", row.state);
    if let Some(record) =
        row.record.as_ref().and_then(|record| serde_json::value::to_raw_value(record).ok())
    {
        text += &format!("  {}", one_line(&record));
    }
    text + &errors.of_row(&position, &row.errors)
}

/// Joins the lines of a JSON text. That changes no value, because JSON has line breaks only between
/// its tokens.
pub fn one_line(json: &RawValue) -> String {
    json.get().lines().map(str::trim).collect()
}

async fn save(
    forebay: &Forebay,
    args: &RowsArgs,
    path: &Path,
    kind: ErrorFileKind,
    output: Output,
) -> Result<CommandOutcome> {
    let id = args.request_id;
    let file =
        forebay.queries().error_file(id, &args.state).await?.ok_or_else(|| no_such_request(id))?;
    let bytes = file.to_bytes(kind).context("the rows do not fit a workbook; name a .csv file")?;
    std::fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
    let text = format!("Wrote {} to {}.", counted(file.len() as u64, "row"), path.display());
    output.show(&json!({"path": path.display().to_string(), "rows": file.len()}), text);
    Ok(CommandOutcome::Done)
}
