//! `forebay rows`: any sender's rows, for an operator.

use std::path::Path;

use anyhow::{Context, Result};
use forebay_core::{FileKind, Forebay, RowView, Selection};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use crate::{
    args::Rows,
    deployment::Deployment,
    inspect::no_such_request,
    output::{Ending, Output, place_of},
};

const PAGE_ROWS: usize = 1000;

/// Not a `Value`, which would round the records' numbers.
#[derive(Serialize)]
struct Listing {
    rows: Vec<RowView>,
    more: bool,
}

/// What is shown of a row of `/rows`.
#[derive(Deserialize)]
struct Row {
    row: u32,
    state: String,
    line: Option<u32>,
    errors: Vec<Value>,
    record: Option<Box<RawValue>>,
}

pub async fn run(args: &Rows, output: Output) -> Result<Ending> {
    let forebay = Deployment::open(&args.target, &Selection::default()).await?;
    if let Some((path, kind)) = &args.output {
        return save(&forebay, args, path, *kind, output).await;
    }
    let (id, limit) = (args.request_id, args.limit as usize);
    let (mut rows, mut next) = (Vec::new(), Some(0));
    while let Some(from) = next.filter(|_| rows.len() < limit) {
        let page = forebay.rows(id, &args.state, from, PAGE_ROWS.min(limit - rows.len()) as u16);
        let (page, after) = page.await?.ok_or_else(|| no_such_request(id))?;
        rows.extend(page);
        next = after;
    }
    let mut lines = rows.iter().map(describe).collect::<Result<Vec<_>>>()?;
    if lines.is_empty() {
        let states = Vec::from_iter(args.state.iter().map(ToString::to_string));
        lines.push(format!("No row is {}.", states.join(" or ")));
    }
    lines.extend(next.map(|_| "There may be more: raise --limit, or use --output.".into()));
    output.show(&Listing { rows, more: next.is_some() }, lines.join("\n"));
    Ok(Ending::Done)
}

fn describe(view: &RowView) -> Result<String> {
    let Row { row, state, line, errors, record } =
        serde_json::from_str(&serde_json::to_string(view)?)?;
    let mut text = format!("{}: {state}", place_of(row, line));
    text.extend(record.map(|record| format!("  {}", one_line(&record))));
    for error in errors {
        let part = |name: &str| error[name].as_str();
        let field = part("column")
            .or(part("field"))
            .map(|name| format!(", field {}", json!(name)))
            .unwrap_or_default();
        let (code, message) =
            (part("code").unwrap_or_default(), part("message").unwrap_or_default());
        text += &format!("\n  {code}{field}: {message}");
        text.extend(part("hint").map(|hint| format!("\n    or, in the settings: {hint}")));
    }
    Ok(text)
}

/// JSON has line breaks only between its values.
pub fn one_line(json: &RawValue) -> String {
    json.get().lines().map(str::trim).collect()
}

async fn save(
    forebay: &Forebay,
    args: &Rows,
    path: &Path,
    kind: FileKind,
    output: Output,
) -> Result<Ending> {
    let id = args.request_id;
    let file = forebay.error_file(id, &args.state).await?.ok_or_else(|| no_such_request(id))?;
    let bytes = file.to_bytes(kind).context("the rows do not fit a workbook; name a .csv file")?;
    std::fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
    let text = format!("Wrote {} rows to {}.", file.len(), path.display());
    output.show(&json!({"path": path.display().to_string(), "rows": file.len()}), text);
    Ok(Ending::Done)
}
