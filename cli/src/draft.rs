//! Makes the request for a file that a command works on itself, without a server.

use anyhow::{Result, bail};
use forebay_core::{Dataset, DatasetName, DraftRequest, SenderName, Settings};

use crate::{args::BodyArgs, deployment::dataset_list};

/// Returns the named dataset, or else the only one.
pub fn dataset_in<'a>(settings: &'a Settings, name: Option<&DatasetName>) -> Result<&'a Dataset> {
    let all = Vec::from_iter(settings.datasets.values());
    match (name, all.as_slice()) {
        (Some(name), _) if settings.datasets.contains_key(name) => Ok(&settings.datasets[name]),
        (Some(name), _) => {
            bail!("there is no dataset `{name}`; the settings have {}", dataset_list(settings))
        }
        (None, [only]) => Ok(only),
        (None, _) => {
            bail!("name the dataset with --dataset; the settings have {}", dataset_list(settings))
        }
    }
}

/// Returns the named sender, or else the dataset's only one. The sender can be part of the keys, so
/// a name that the settings lack is refused.
pub fn sender_of(
    settings: &Settings,
    dataset: &DatasetName,
    name: Option<&SenderName>,
) -> Result<SenderName> {
    let own = settings.senders.iter().filter(|sender| sender.datasets.contains(dataset));
    let own = Vec::from_iter(own.map(|sender| sender.name.as_str()));
    let chosen = match (name.map(SenderName::as_str), own.as_slice()) {
        (Some(name @ ("default" | "anonymous")), _) => name,
        (Some(name), _) if own.contains(&name) => name,
        (None, []) => "default",
        (None, [only]) => only,
        (Some(name), []) => bail!("the dataset has no sender `{name}`; leave out --sender"),
        _ => bail!("name the sender with --sender: one of {}", own.join(", ")),
    };
    Ok(chosen.parse()?)
}

/// Returns a draft that has the parameters and the headers of the flags.
pub fn draft_of<B>(
    args: &BodyArgs,
    (dataset, sender): (&DatasetName, &SenderName),
    content_type: &str,
    body: B,
) -> DraftRequest<B> {
    let mut draft = DraftRequest::new(dataset.clone(), sender.clone(), content_type.into(), body);
    draft.params.extend(args.params.iter().cloned());
    draft
        .headers
        .extend(args.headers.iter().map(|(name, value)| (name.to_string(), value.clone())));
    draft
}
