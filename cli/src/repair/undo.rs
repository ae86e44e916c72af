//! `forebay undo`, which shows what taking a request back would change, asks, and does it.

use anyhow::{Result, bail};
use forebay_core::{BeforeAndAfter, RepairEffect, RepairKind, RequestId, Selection, Undo};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    confirm::confirm_and_run,
    requests::{mode_of, repair_of_request},
};
use crate::{
    args::ConfirmArgs,
    deployment::TargetDeployment,
    output::{CommandOutcome, Output, counted},
};

/// The text lists this many uncertain keys. `--json` lists them all.
const KEYS_SHOWN: usize = 20;
/// An item in an example is cut off after this many characters.
const ITEM_CHARACTERS: usize = 300;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct UndoOutput<'a> {
    dry_run: bool,
    request_id: RequestId,
    #[serde(flatten)]
    undo: &'a Undo,
}

pub async fn undo(
    id: RequestId,
    confirmation: &ConfirmArgs,
    output: Output,
) -> Result<CommandOutcome> {
    let forebay =
        TargetDeployment::open_for_repair(&confirmation.target, &Selection::default()).await?;

    let question = |effect: &RepairEffect| match effect {
        RepairEffect::Undone(undo) => plan(id, undo),
        _ => String::new(),
    };
    let repair = repair_of_request(RepairKind::Undo, id);
    let effect =
        confirm_and_run(&forebay, repair, mode_of(confirmation), question, "nothing was undone")
            .await?;
    let RepairEffect::Undone(undo) = effect else { bail!("the repair has not undone anything") };

    let dry_run = confirmation.dry_run;
    let text = if dry_run { plan(id, &undo) } else { result(id, &undo) };
    output.show(&UndoOutput { dry_run, request_id: id, undo: &undo }, text);
    Ok(CommandOutcome::done_if(undo.is_complete()))
}

fn plan(id: RequestId, undo: &Undo) -> String {
    let mut text = format!(
        "Undoing {id} restores {} and deletes {} in `{}`.",
        counted(undo.restored, "item"),
        counted(undo.deleted, "item"),
        undo.dataset
    );
    for BeforeAndAfter { key, before, after } in &undo.examples {
        text += &format!(
            "\n  {key}\n    now    {}\n    after  {}",
            item(before.as_deref()),
            item(after.as_deref())
        );
    }
    text += &details(undo);
    text + if undo.was_undone {
        "\nThe request is already marked as undone."
    } else {
        "\nIt cancels the request for good, so no redrive or replay writes it again."
    }
}

fn result(id: RequestId, undo: &Undo) -> String {
    let mut text = format!(
        "{id} is {}: {} restored, {} deleted.",
        if undo.is_complete() { "undone" } else { "partly undone" },
        counted(undo.restored, "item"),
        undo.deleted
    );
    text += &details(undo);
    if undo.has_rejected_data {
        text += &format!(
            "\nIts rejected rows or its payload stay in `forebay status`, until you run `forebay \
             discard --request {id}`."
        );
    }
    if undo.may_be_written_late {
        text += "\nIt was still being written in the last five minutes. If a write timed out or a run \
                 was killed then, repeat this in five minutes.";
    }
    text
}

fn details(undo: &Undo) -> String {
    let mut text = String::new();
    if undo.restored + undo.deleted == 0 && undo.is_complete() {
        text += "\nNo item depends on it. If its values are still in the table, another request has \
                 sent them too, or they are `once` fields: `forebay explain --history` shows which.";
    }
    for id in &undo.replayed_snapshots {
        text += &format!(
            "\nThe snapshot {id}, which it had overtaken, is replayed. The next run applies or holds it."
        );
    }
    if !undo.uncertain.is_empty() {
        text += &format!(
            "\nThe earlier state of {} is unknown. Values stay as they are there, and any row can \
             replace them:",
            counted(undo.uncertain.len() as u64, "key")
        );
    }
    for uncertain in undo.uncertain.iter().take(KEYS_SHOWN) {
        let state = if uncertain.has_item { "has an item" } else { "has no item" };
        text += &format!("\n  {} {state}; {}", uncertain.key, uncertain.reason);
    }
    if undo.uncertain.len() > KEYS_SHOWN {
        text += "\n  Add --json to list all of these keys.";
    }
    if undo.rows_under_other_keys > 0 {
        text += &format!(
            "\nIt wrote {} under other keys than the settings give now. Those stay, unless you undo \
             it under the earlier settings.",
            counted(undo.rows_under_other_keys, "item")
        );
    }
    if undo.left > 0 {
        text += &format!(
            "\nRun this again for {}. A write has failed, a snapshot is being applied, or the table \
             has changed since the preview.",
            counted(undo.left, "remaining change")
        );
    }
    text.extend(undo.problems.iter().map(|problem| format!("\n  {problem}")));
    text
}

fn item(json: Option<&RawValue>) -> String {
    let text = json.map_or("no item", RawValue::get);
    match text.char_indices().nth(ITEM_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
