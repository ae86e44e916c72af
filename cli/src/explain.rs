//! `forebay explain`, which shows a key's item and the row that wrote it.

use anyhow::Result;
use forebay_core::{AttributeOrigin, Candidate, Explanation, Provenance, RequestId, Selection};
use serde_json::json;

use crate::{
    args::ExplainArgs,
    deployment::TargetDeployment,
    draft::dataset_in,
    output::{CommandOutcome, Output, progress_bar},
    rows::one_line,
};

pub async fn run(args: &ExplainArgs, output: Output) -> Result<CommandOutcome> {
    let forebay = TargetDeployment::open(&args.target, &Selection::default()).await?;
    let dataset = dataset_in(forebay.settings(), args.key.dataset.as_ref())?.name.clone();
    let selection = Selection { since: args.since, ..Selection::default() };
    let bar = progress_bar("{spinner} reading, for {elapsed}", 0);
    let found = forebay
        .queries()
        .explain(&dataset, &args.key.fields, args.history.then_some(&selection))
        .await?;
    drop(bar);
    output.show(&found, describe(&found));
    Ok(CommandOutcome::Done)
}

fn describe(found: &Explanation) -> String {
    let kind = found.kind.as_ref().map(|kind| format!("\nkind      {kind}")).unwrap_or_default();
    let mut text = format!("key       {}{kind}\nitem      ", found.key);
    text += &found.item.as_deref().map_or("none".into(), one_line);
    if found.item.is_some() && found.written_by.is_none() {
        text += "\nwritten   by another writer, so any row beats it";
    }
    let parts = [
        ("written", &found.written_by),
        ("deleted", &found.deleted_by),
        ("snapshot", &found.snapshot),
    ];
    for (label, from) in parts {
        if let Some(from) = from {
            text += &format!("\n{label:10}{}", origin(from));
        }
    }

    for AttributeOrigin { set, removed, from } in &found.attributes {
        for (label, names) in [("set", set), ("removed", removed)] {
            if !names.is_empty() {
                text += &format!("\n{label:10}{} by {}", json!(names), origin(from));
            }
        }
    }
    text.extend(found.children.iter().map(|key| format!("\nchild     {key}")));
    if let Some(parent) = &found.parent {
        text += "\n\nIts parent, whose highest row decides which children exist:\n";
        text += &describe(parent);
    }
    match found.history.as_deref() {
        None => {}
        Some([]) => text += "\n\nNo stored row has this key.",
        Some(rows) => {
            text += "\n\nIts rows, the highest first:";
            text.extend(rows.iter().map(candidate));
        }
    }
    text.extend(found.unread.iter().map(|key| format!("\nCould not read {key}")));
    text
}

fn candidate(row: &Candidate) -> String {
    let state = row.state.map(|state| format!("; its receipt says {state}")).unwrap_or_default();
    let objects = String::from_iter(row.objects.iter().map(|key| {
        // The replay's id is shown, because cancelling or discarding a replay's rows needs that id.
        let holder = key.split(['/', '.']).find_map(|part| part.parse::<RequestId>().ok());
        let replay = holder.filter(|id| *id != row.from.request_id && !key.starts_with("archive/"));
        let of = replay.map(|id| format!(", of the replay {id}")).unwrap_or_default();
        format!("\n          in {key}{of}")
    }));
    let from = origin(&row.from);
    let record = one_line(&row.record);
    format!("\n{:10}{from}\n          {}{state}\n          {record}{objects}", row.verdict, row.why)
}

fn origin(from: &Provenance) -> String {
    let mut text = format!("request {}", from.request_id);
    if let Some(sender) = &from.sender {
        text += &format!(" from {sender}");
    }
    text += &format!(" at {}", from.received_at);
    if let Some(name) = &from.source {
        text += &format!(", file {}", json!(name));
    }
    if let Some(line) = from.line {
        text += &format!(", {}", forebay_core::place(line, from.part.as_deref()));
    } else if let Some(row) = from.row {
        text += &format!(", row {row}");
    }
    if !from.version.is_empty() {
        text += &format!(", version {}", json!(from.version));
    }
    if let Some(id) = from.replay {
        text += &format!(", through the replay {id}");
    }
    if from.undone {
        text += "; undone";
    } else if from.cancelled {
        text += "; cancelled";
    }
    if from.reset {
        text += "; reset, so any row beats it";
    }
    text
}
