//! Finds the changes to where a dataset's items are, how they rank, and how they are written.

use super::{
    change::Change,
    values::{self, Pair},
};
use crate::{
    model::ids::SenderName,
    schema::{ItemSchema, Path, Schema, WriteMode},
    settings::Dataset,
};

const STRANDS_ITEMS: &str = "New rows create new items. The stored ones stay, and no row updates or \
                             deletes them.";
const BLOCKS_ROWS: &str = "A stored item can beat every new row for its key, until `forebay reset` \
                           is run for it.";

/// `senders` are those that both files have.
pub fn changes(
    old: &Dataset,
    new: &Dataset,
    senders: &[&SenderName],
    own_table: &str,
) -> Vec<Change> {
    let mut changes = Vec::new();
    let reads_numbers_anew = reads_numbers_anew(&old.schema, &new.schema, senders);
    let mut unmatched = Vec::from_iter(new.schema.all_kinds());
    for before in old.schema.all_kinds() {
        // A kind's name is stored nowhere, so a kind with the same items under another name is the same.
        let by_items = unmatched.iter().position(|after| are_the_same(before, after, own_table));
        let by_name = unmatched.iter().position(|after| after.name == before.name);
        let Some(at) = by_items.or(by_name) else {
            let description = match &before.name {
                Some(name) => format!("the kind `{name}` is removed"),
                None => "no kind has the dataset's former keys".into(),
            };
            let effect = "The stored items stay, and no row updates or deletes them.";
            changes.push(Change::breaking(&old.name, description, effect));
            continue;
        };
        let kinds = Pair { old: before, new: unmatched.remove(at), reads_numbers_anew };
        let in_kind = kinds.new.name.as_ref().map(|name| format!("in the kind `{name}`, "));
        let describe = |what: &str| in_kind.clone().unwrap_or_default() + what;
        for (what, effect) in breaking_changes(kinds, own_table) {
            changes.push(Change::breaking(&old.name, describe(&what), effect));
        }
        if let Some(cause) = child_change((&old.schema, &new.schema), kinds, own_table) {
            let effect = "The next row for a parent gives it other children, and its stored ones are removed or stranded.";
            changes.push(Change::breaking(&old.name, describe(cause), effect));
        }
        for (what, effect) in safe_changes(kinds, own_table) {
            changes.push(Change::safe(&old.name, describe(what), effect));
        }
    }
    for name in unmatched.iter().filter_map(|kind| kind.name.as_ref()) {
        let effect = "Rows that are written already get such items only from a replay.";
        changes.push(Change::safe(&old.name, format!("the kind `{name}` is added"), effect));
    }
    changes
}

/// Returns whether the two kinds give a record the same item.
pub fn are_the_same(old: &ItemSchema, new: &ItemSchema, own_table: &str) -> bool {
    table_of(old, own_table) == table_of(new, own_table)
        && key_change(Pair { old, new, reads_numbers_anew: false }).is_none()
}

fn reads_numbers_anew(old: &Schema, new: &Schema, senders: &[&SenderName]) -> bool {
    old.decimal_separator != new.decimal_separator
        || senders
            .iter()
            .any(|name| old.decimal_separators.get(name) != new.decimal_separators.get(name))
}

fn child_change(
    (old, new): (&Schema, &Schema),
    kinds: Pair<'_>,
    own_table: &str,
) -> Option<&'static str> {
    match (parent_of(old, kinds.old), parent_of(new, kinds.new)) {
        (None, None) => None,
        (Some((_, before)), Some((_, after))) if before != after => Some("`each` changes"),
        (Some((before, _)), Some((after, _)))
            if before.name == after.name || are_the_same(before, after, own_table) =>
        {
            None
        }
        _ => Some("`child_of` changes"),
    }
}

/// Returns a child's parent, and the list from which the children come.
fn parent_of<'a>(schema: &'a Schema, kind: &ItemSchema) -> Option<(&'a ItemSchema, &'a Path)> {
    schema.kinds.iter().find_map(|parent| {
        let child = parent.children.iter().find(|child| child.schema.index == kind.index)?;
        Some((parent, &child.each))
    })
}

fn table_of<'a>(kind: &'a ItemSchema, own_table: &'a str) -> &'a str {
    kind.table.as_deref().unwrap_or(own_table)
}

fn breaking_changes(kinds: Pair<'_>, own_table: &str) -> Vec<(String, &'static str)> {
    let mut changes = Vec::new();
    let [old_table, new_table] = [kinds.old, kinds.new].map(|kind| table_of(kind, own_table));
    if old_table != new_table {
        changes.push((format!("the table changes from {old_table} to {new_table}"), STRANDS_ITEMS));
    }
    changes.extend(key_change(kinds).map(|what| (what, STRANDS_ITEMS)));
    // A child ranks as its parent does, so the parent's change has been listed.
    if !kinds.new.is_child {
        changes.extend(version_change(kinds).map(|what| (what, BLOCKS_ROWS)));
    }
    if kinds.old.write != WriteMode::Replace && kinds.new.write == WriteMode::Replace {
        let effect = "The next row for an item removes every attribute that the row lacks, including \
                      those of other writers.";
        changes.push(("`write` becomes \"replace\"".into(), effect));
    }
    changes
}

fn safe_changes(
    Pair { old, new, .. }: Pair<'_>,
    own_table: &str,
) -> Vec<(&'static str, &'static str)> {
    let has_same_table = table_of(old, own_table) == table_of(new, own_table);
    let changes = [
        (
            old.version.is_empty() && !new.version.is_empty() && !new.is_child,
            "`version` is added",
            "Any new row beats an item that was written without a version.",
        ),
        (
            !old.version.is_empty() && old.version.len() < new.version.len() && !new.is_child,
            "`version` gains a field",
            "The stored items keep their order.",
        ),
        (
            old.write != new.write && new.write != WriteMode::Replace,
            "`write` changes",
            "The stored items keep their ranks, and need no conversion.",
        ),
        (
            has_same_table && old.has_own_table != new.has_own_table,
            "`table` moves between the dataset and the kind",
            "Earlier deletes no longer beat older rows that arrive late.",
        ),
    ];
    changes
        .into_iter()
        .filter_map(|(applies, what, effect)| applies.then_some((what, effect)))
        .collect()
}

fn key_change(kinds: Pair<'_>) -> Option<String> {
    if kinds.old.key_attributes() != kinds.new.key_attributes() {
        return Some("the keys' names or types change".into());
    }
    kinds.old.keys.iter().zip(&kinds.new.keys).find_map(|(old, new)| {
        let cause = if old.case == new.case {
            values::template_change(kinds, &old.template, &new.template)?
        } else {
            "its `case`".into()
        };
        Some(format!("the key `{}` changes, through {cause}", old.name))
    })
}

fn version_change(kinds: Pair<'_>) -> Option<String> {
    let (old, new) = (&kinds.old.version, &kinds.new.version);
    if new.len() < old.len() {
        let what = if new.is_empty() { "is removed" } else { "loses a field" };
        return Some(format!("`version` {what}"));
    }
    let cause =
        old.iter().zip(new).find_map(|(old, new)| values::rank_change(kinds, *old, *new))?;
    Some(format!("`version` changes, through {cause}"))
}
