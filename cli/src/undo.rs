//! `cancel`, `erase` and `reset`, which take back what a request has done. Each asks first.

use anyhow::{Result, ensure};
use forebay_core::{RequestId, Reset, Run, Selection};
use serde_json::json;

use crate::{
    args::{Consent, SelectKey},
    deployment::Deployment,
    inspect::no_such_request,
    operate::TIME,
    output::{Ending, Output, confirm, progress_bar, receipt_line},
};

const WHAT_STAYS: &str = "Rows that it has written stay: `forebay reset` lets others replace them.";

pub async fn cancel(id: RequestId, consent: &Consent, output: Output) -> Result<Ending> {
    let forebay = Deployment::open(&consent.target, &Selection::default()).await?;
    let before = match forebay.find(id).await? {
        Some(receipt) => receipt_line(&receipt),
        None if forebay.has_request(id).await? => format!("{id} is in the archive only"),
        None => return Err(no_such_request(id)),
    };
    let plan = format!(
        "{before}\nCancelling rejects its unwritten rows, and leaves it out of redrives and replays."
    );
    if consent.dry_run {
        output.show(&json!({"dryRun": true, "requestId": id}), plan);
        return Ok(Ending::Done);
    } else if !consent.yes {
        confirm(&plan, "nothing was cancelled")?;
    }

    let bar = progress_bar("{spinner} cancelling, once a run under way has stopped", 0);
    let report =
        forebay.cancel(id, &Run::within(TIME)).await?.ok_or_else(|| no_such_request(id))?;
    drop(bar);
    let receipt = forebay.find(id).await?;
    let mut text = receipt.as_ref().map_or(format!("{id}  cancelled"), receipt_line);
    let problems = Vec::from_iter(report.datasets.values().flat_map(|dataset| &dataset.problems));
    text.extend(problems.iter().map(|problem| format!("\n  {problem}")));
    let is_done =
        problems.is_empty() && report.datasets.values().all(|dataset| !dataset.unfinished);
    text.extend((!is_done).then_some("\nThe next runs reject the rest of its rows."));
    let result =
        json!({"dryRun": false, "requestId": id, "receipt": receipt, "datasets": report.datasets});
    output.show(&result, format!("{text}\n{WHAT_STAYS}"));
    Ok(Ending::done_if(is_done))
}

pub async fn erase(id: RequestId, consent: &Consent, output: Output) -> Result<Ending> {
    let forebay = Deployment::open(&consent.target, &Selection::default()).await?;
    let erase = async |dry_run| {
        let mut run = Run::within(TIME);
        run.dry_run = dry_run;
        forebay.erase(id, &run).await
    };
    let mut objects = erase(true).await?;
    ensure!(
        !objects.is_empty(),
        "the archive has no payload of {id}: it is erased, expired or not yet processed, or the id is wrong"
    );
    let mut text = format!(
        "This takes {id} out of\n  {}\nIt can then not be replayed. Its items, rejected rows and receipt stay.",
        objects.join("\n  ")
    );
    if !consent.dry_run {
        if !consent.yes {
            confirm(&text, "nothing was erased")?;
        }
        objects = erase(false).await?;
        text = format!("{id} is no longer in the archive.");
    }
    output.show(&json!({"dryRun": consent.dry_run, "requestId": id, "objects": objects}), text);
    Ok(Ending::Done)
}

pub async fn reset(
    key: &SelectKey,
    scope: bool,
    consent: &Consent,
    output: Output,
) -> Result<Ending> {
    let (forebay, dataset) =
        Deployment::open_dataset(&consent.target, key.dataset.as_ref()).await?;
    let reset = async |dry_run| {
        let (mut run, _bar) = (Run::within(TIME), progress_bar("{spinner} {elapsed}", 0));
        run.dry_run = dry_run;
        match scope {
            true => forebay.reset_scope(&dataset, &key.fields, &run).await,
            false => forebay.reset(&dataset, &key.fields, &run).await,
        }
    };
    if !consent.yes && !consent.dry_run {
        let plan = format!(
            "This resets {}, so that any row wins, even an old one.",
            counts(&reset(true).await?)
        );
        confirm(&plan, "nothing was reset")?;
    }
    let done = reset(consent.dry_run).await?;
    let mut text = match consent.dry_run {
        true => format!("{dataset}: would reset {}", counts(&done)),
        false if done.items + done.deletes == 0 && !done.floor => {
            format!(
                "{dataset}: nothing was left to reset there; check the key with `forebay explain`"
            )
        }
        false => format!(
            "{dataset}: reset {}. No value has changed: replay or send the right rows.",
            counts(&done)
        ),
    };
    text.extend(done.floor_remains.then_some(
        "\nA snapshot's floor still beats rows that rank below it; --scope clears that.",
    ));
    output.show(&json!({"dryRun": consent.dry_run, "dataset": dataset, "reset": done}), text);
    Ok(Ending::Done)
}

fn counts(reset: &Reset) -> String {
    let floor = if reset.floor { ", and a snapshot's floor" } else { "" };
    format!("{} items and {} remembered deletes{floor}", reset.items, reset.deletes)
}
