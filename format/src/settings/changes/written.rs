//! Lists the changes to a dataset's other settings, from the files as they are written.

use std::collections::BTreeSet;

use toml::Value;

use super::change::Change;
use crate::model::ids::DatasetName;

/// The checked settings show what these do, so `items` compares them.
const OF_ITEMS: [&str; 7] =
    ["each", "table", "partition_key", "sort_key", "version", "write", "child_of"];

/// A setting's name, and its value in each file.
type Difference<'a> = (&'a str, Option<&'a Value>, Option<&'a Value>);

pub fn changes(dataset: &DatasetName, old: &Value, new: &Value) -> Vec<Change> {
    let changes = changes_in(old, new).into_iter();
    changes.map(|(description, effect)| Change::safe(dataset, description, effect)).collect()
}

/// Compares the settings of a dataset, or of one of its kinds.
fn changes_in(old: &Value, new: &Value) -> Vec<(String, &'static str)> {
    let mut changes = Vec::new();
    for (name, old, new) in differences(Some(old), Some(new)) {
        match name {
            _ if OF_ITEMS.contains(&name) => {}
            "fields" => changes.extend(differences(old, new).map(of_field)),
            "items" => {
                for (kind, old, new) in differences(old, new) {
                    let own = old.zip(new).map(|(old, new)| changes_in(old, new));
                    let in_kind =
                        |(what, effect)| (format!("in the kind `{kind}`, {what}"), effect);
                    changes.extend(own.into_iter().flatten().map(in_kind));
                }
            }
            _ => {
                changes.push((format!("`{name}` {}", verb(old, new)), effect_of((name, old, new))))
            }
        }
    }
    changes
}

/// Returns the members that differ between two tables, either of which may be absent.
fn differences<'a>(
    old: Option<&'a Value>,
    new: Option<&'a Value>,
) -> impl Iterator<Item = Difference<'a>> {
    let tables = [old, new].map(|value| value.and_then(Value::as_table));
    let names = BTreeSet::from_iter(tables.into_iter().flatten().flat_map(toml::Table::keys));
    let both = names.into_iter().map(move |name| {
        let [old, new] = tables.map(|table| table?.get(name));
        (name.as_str(), old, new)
    });
    both.filter(|(_, old, new)| old != new)
}

fn verb(old: Option<&Value>, new: Option<&Value>) -> &'static str {
    match (old, new) {
        (None, _) => "is added",
        (_, None) => "is removed",
        _ => "changes",
    }
}

fn of_field((name, old, new): Difference<'_>) -> (String, &'static str) {
    let is_needed = |field: Option<&Value>| {
        field.is_some_and(|field| {
            field.get("required") == Some(&Value::Boolean(true)) && field.get("default").is_none()
        })
    };
    let effect = if is_needed(new) && !is_needed(old) {
        "Rows that lack it are rejected, including those that are pending or retrying."
    } else if old.is_none() && new.is_some_and(|field| field.get("header").is_some()) {
        "Requests that are accepted already lack it, because their header was not stored."
    } else {
        "Stored items stay as they are, until a row or a replay writes them."
    };
    (format!("the field `{name}` {}", verb(old, new)), effect)
}

fn effect_of((name, old, new): Difference<'_>) -> &'static str {
    let [old_scope, new_scope] = [old, new].map(|setting| setting?.get("scope"));
    match name {
        "records" | "csv" | "sheet" | "bad_lines" => {
            "Requests that are accepted already keep the old setting, even in a replay."
        }
        "delete_when" | "snapshot" if old.is_none() => {
            "Runs that began before the deployment ignore it, so wait some minutes before you rely on it."
        }
        "delete_when" | "snapshot" if new.is_none() || old_scope != new_scope => {
            "Earlier deletes or snapshots no longer beat older rows that arrive late."
        }
        "inbox" => "It decides which of the files that are in the inbox are taken, and how.",
        "max_writes_per_second"
        | "max_retry_runs"
        | "retry_after"
        | "expect_every"
        | "alarm_on_rejected" => "It does not affect stored data.",
        _ => "It applies to pending and retrying rows too. Stored items stay as they are.",
    }
}
