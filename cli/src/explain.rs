//! `forebay explain`: why a key has its item.

use anyhow::Result;
use forebay_core::{Candidate, Explanation, Provenance, RequestId, Selection};
use serde_json::json;

use crate::{
    args::Explain,
    deployment::Deployment,
    output::{Ending, Output, progress_bar},
    rows::one_line,
};

pub async fn run(args: &Explain, output: Output) -> Result<Ending> {
    let (forebay, dataset) =
        Deployment::open_dataset(&args.target, args.key.dataset.as_ref()).await?;
    let mut selection = Selection::default();
    selection.since = args.since;
    let bar = progress_bar("{spinner} reading, for {elapsed}", 0);
    let found = forebay
        .queries()
        .explain(&dataset, &args.key.fields, args.history.then_some(&selection))
        .await?;
    drop(bar);
    output.show(&found, describe(&found));
    Ok(Ending::Done)
}

fn describe(found: &Explanation) -> String {
    let mut text = format!("key       {}\nitem      ", found.key);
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
        text.extend(from.as_ref().map(|from| format!("\n{label:10}{}", origin(from))));
    }
    match found.history.as_deref() {
        None => {}
        Some([]) => text += "\n\nNo stored row has this key.",
        Some(rows) => text.extend(
            ["\n\nIts rows, the highest first:".into()]
                .into_iter()
                .chain(rows.iter().map(candidate)),
        ),
    }
    text.extend(found.unread.iter().map(|key| format!("\nCould not read {key}")));
    text
}

fn candidate(row: &Candidate) -> String {
    let state = row.state.map(|state| format!("; its receipt says {state}")).unwrap_or_default();
    let objects = String::from_iter(row.objects.iter().map(|key| {
        // It takes the replay's own id to cancel or discard what a replay holds.
        let holder = key.split(['/', '.']).find_map(|part| part.parse::<RequestId>().ok());
        let replay = holder.filter(|id| *id != row.from.request_id && !key.starts_with("archive/"));
        let of = replay.map(|id| format!(", of the replay {id}")).unwrap_or_default();
        format!("\n          in {key}{of}")
    }));
    let (from, record) = (origin(&row.from), one_line(&row.record));
    format!("\n{:10}{from}\n          {}{state}\n          {record}{objects}", row.verdict, row.why)
}

fn origin(from: &Provenance) -> String {
    let mut text = format!("request {}", from.request_id);
    text.extend(from.sender.as_ref().map(|sender| format!(" from {sender}")));
    text += &format!(" at {}", from.received_at);
    text.extend(from.source.as_ref().map(|name| format!(", file {}", json!(name))));
    match (from.line, from.row) {
        (Some(line), _) => text += &format!(", line {line}"),
        (None, row) => text.extend(row.map(|row| format!(", row {row}"))),
    }
    text.extend((!from.version.is_empty()).then(|| format!(", version {}", json!(from.version))));
    text.extend(from.replay.map(|id| format!(", through the replay {id}")));
    text.extend(from.cancelled.then_some("; cancelled"));
    text.extend(from.reset.then_some("; reset, so any row beats it"));
    text
}
