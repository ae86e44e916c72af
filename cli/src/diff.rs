//! `forebay diff`, which shows what a file would change if it were sent as a snapshot.

use anyhow::{Result, anyhow, bail};
use forebay_core::{
    Api, BeforeAndAfter, ChangedAttribute, DatasetName, Diff, DiffError, DiffKeys, Forebay,
    Selection, SenderName,
};

use crate::{
    args,
    deployment::TargetDeployment,
    draft::{dataset_in, draft_of},
    input_file::InputFile,
    output::{CommandOutcome, Output, counted, progress_bar},
    send::flags::in_flags,
};

pub async fn run(args: args::DiffArgs, output: Output) -> Result<CommandOutcome> {
    let mut selection = Selection::default();
    selection.dataset.clone_from(&args.body.dataset);
    let input = InputFile::open(&args.body)?;
    let forebay = TargetDeployment::open(&args.target, &selection).await?;
    let dataset = dataset_in(forebay.settings(), args.body.dataset.as_ref())?.name.clone();
    let sender = match args.sender {
        Some(sender) => sender,
        None => only_sender(&forebay, &dataset, args.target.stack.is_none()).await?,
    };
    let forebay = forebay.with_sender(&sender).await?;
    // The sender can be part of the keys, so a mistyped name would be compared with no items.
    if !sender.is_built_in() && forebay.settings().sender(&sender).is_none() {
        bail!("there is no sender `{sender}`; `forebay sender list` has the names");
    }
    let draft = draft_of(&args.body, (&dataset, &sender), &input.content_type, input.clone());

    let bar = progress_bar("{spinner} comparing", 0);
    let diff = forebay.queries().diff(draft, args.limit).await.map_err(|error| match error {
        DiffError::NoSnapshot(why, remedy) => anyhow!(in_flags(&why, remedy.as_ref())),
        other => other.into(),
    })?;
    drop(bar);
    output.show(&diff, describe(&diff));
    Ok(CommandOutcome::done_if(diff.held.is_none()))
}

/// Returns the sender to assume if `--sender` is not given. Fails if several may send snapshots.
async fn only_sender(forebay: &Forebay, dataset: &DatasetName, is_dev: bool) -> Result<SenderName> {
    let mut senders = forebay.queries().senders(None).await?.senders.into_iter();
    if senders.any(|sender| sender.settings.is_some() && sender.datasets.contains(dataset)) {
        bail!("name the sender with --sender; `forebay sender list` has the names");
    }
    match forebay.settings().snapshot_senders(dataset).as_slice() {
        [] if is_dev && Api::new(forebay.clone()).for_development().takes_anonymous() => {
            Ok("anonymous".parse()?)
        }
        [] => Ok("default".parse()?),
        [only] => Ok(only.clone()),
        several => {
            let names: Vec<_> = several.iter().map(SenderName::as_str).collect();
            bail!("name the sender with --sender: one of {}", names.join(", "))
        }
    }
}

fn describe(diff: &Diff) -> String {
    let Diff { added, changed, removed, unchanged, kept, rejected, held, .. } = diff;
    let mut text = format!(
        "{} added, {} changed, {} removed, {unchanged} unchanged",
        added.count, changed.count, removed.count
    );
    if *kept > 0 {
        text += &format!(", {kept} kept as they are");
    }
    if *rejected > 0 {
        text += &format!("; {} would be rejected", counted(*rejected, "row"));
    }

    for (mark, DiffKeys { count, keys, .. }) in [('+', added), ('~', changed), ('-', removed)] {
        // Each key is quoted as JSON, because it can hold a line break.
        text.extend(keys.iter().map(|key| format!("\n{mark} {}", serde_json::json!(key))));
        let more = count - keys.len() as u64;
        if more > 0 {
            text += &format!("\n{mark} and {more} more");
        }
    }
    for example in &diff.examples {
        text += &old_and_new_values(example);
    }
    if let Some(why) = held {
        text += &format!("\nheld: {why}");
    }
    text
}

fn old_and_new_values(item: &BeforeAndAfter) -> String {
    let quoted = |text: Option<String>| {
        text.map_or("nothing".into(), |text| serde_json::json!(text).to_string())
    };
    let mut text = format!("\nin {}:", item.key);
    for ChangedAttribute { name, before, after } in item.changed_attributes() {
        text += &format!("\n  {} from {} to {}", quoted(Some(name)), quoted(before), quoted(after));
    }
    text
}
