//! Compares two settings files, for `forebay check --stack`.
//!
//! Whether a change is breaking follows from the checked settings, because a key can change through a
//! field, a default or a dataset's setting. The other changes are found in the files as they are written, so
//! that no setting can be overlooked.

mod change;
mod items;
#[cfg(test)]
mod tests;
mod values;
mod written;

use std::collections::BTreeMap;

use super::{Dataset, Sender};
use crate::{
    model::ids::DatasetName,
    schema::{Meta, Source},
};
pub use change::Change;

/// One of the two files.
pub struct Compared<'a> {
    pub written: toml::Table,
    pub datasets: &'a BTreeMap<DatasetName, Dataset>,
    pub senders: &'a [Sender],
}

/// Returns the changes, with the breaking ones first.
pub fn between(old: Compared<'_>, new: Compared<'_>, own_table: &str) -> Vec<Change> {
    let mut changes = Vec::new();
    let mut added = Vec::from_iter(
        new.datasets.values().filter(|dataset| !old.datasets.contains_key(&dataset.name)),
    );
    let kept = old.senders.iter().map(|sender| &sender.name);
    let kept =
        Vec::from_iter(kept.filter(|name| new.senders.iter().any(|other| other.name == **name)));
    for (name, before) in old.datasets {
        let Some(after) = new.datasets.get(name) else {
            changes.push(removal(before, &mut added, own_table));
            continue;
        };
        changes.extend(items::changes(before, after, &kept, own_table));
        let [before, after] = [&old, &new].map(|file| &file.written["datasets"][name.as_str()]);
        changes.extend(written::changes(name, before, after));
    }
    for dataset in added {
        let effect = "Its rows replace any items that have their keys.";
        changes.push(Change::safe(&dataset.name, "the dataset is added".into(), effect));
    }
    for sender in old.senders {
        changes.extend(sender_changes(sender, &new));
    }
    changes.sort_by_key(|change| !change.is_breaking);
    changes
}

/// An added dataset that writes the same items is the removed one's new name, and is taken out of `added`.
fn removal(removed: &Dataset, added: &mut Vec<&Dataset>, own_table: &str) -> Change {
    let is_renamed = |other: &&Dataset| {
        items::are_the_same(removed.schema.first_kind(), other.schema.first_kind(), own_table)
    };
    match added.iter().position(is_renamed) {
        Some(at) => Change::breaking(
            &removed.name,
            format!("the dataset is renamed to `{}`", added.remove(at).name),
            "Its senders get 404, and its pending and failed rows wait until the name is back. Its \
             items lose their ranks, so any row beats them.",
        ),
        None => Change::breaking(
            &removed.name,
            "the dataset is removed".into(),
            "Its senders get 404, and its pending and failed rows wait until it is back. Its items stay.",
        ),
    }
}

/// Returns a change for each dataset that the sender can no longer use.
fn sender_changes(before: &Sender, new: &Compared<'_>) -> Vec<Change> {
    let after = new.senders.iter().find(|other| other.name == before.name);
    let lost = before
        .datasets
        .iter()
        .filter(|name| after.is_none_or(|after| !after.datasets.contains(name)));
    let change = |dataset: &Dataset| {
        let how = if after.is_some() { "may no longer use it" } else { "is removed or renamed" };
        let description = format!("the sender `{}` {how}", before.name);
        if has_sender_in_key(dataset) {
            let effect =
                "Its name is in the keys, so its items stay, and no row updates or deletes them.";
            return Change::breaking(&dataset.name, description, effect);
        }
        let effect =
            "Its accepted requests are still written, but it can no longer send or read receipts.";
        Change::safe(&dataset.name, description, effect)
    };
    lost.filter_map(|name| new.datasets.get(name)).map(change).collect()
}

fn has_sender_in_key(dataset: &Dataset) -> bool {
    let mut in_keys =
        dataset.schema.all_kinds().flat_map(|kind| kind.key_dependencies.fields(&kind.fields));
    in_keys.any(|field| matches!(field.source, Source::Meta(Meta::Sender)))
}
