//! Keeps a redriven row from replacing another row of the same file.
//!
//! A corrected setting can give two rows one key, as `trim` does to `A1` and `A1 `. A redrive does
//! not have the whole body, but an item's tag shows whether another row of that body has written
//! the item.

use std::collections::BTreeMap;

use forebay_format::{
    map::{Item, NoItem, RequestContext, key_text, tag::Tag},
    model::{codes::RowCode, warnings::WarningCode},
    read::RecordStyle,
};

use super::action::SetAsideScan;
use crate::store::{StoreError, batch_get::BATCH_KEYS};

/// Rejects each item whose key belongs to another row of the same request. `items` must be in the
/// order of their rows.
pub async fn reject(
    SetAsideScan { task, options, .. }: SetAsideScan<'_>,
    context: &RequestContext,
    items: Vec<&mut Result<Item<'_>, NoItem>>,
) -> Result<(), StoreError> {
    let schema = &task.dataset.schema;
    let check = WarningCode::RepeatedKey;
    let is_table = context.format.record_style() == RecordStyle::Cells;
    if !is_table || schema.takes_changes() || schema.allowed_checks(&options.allowed).has(check) {
        return Ok(());
    }

    // A key belongs to its last row here, unless another row of the request has written its item.
    let valid = items.iter().filter_map(|item| item.as_ref().ok());
    let last = BTreeMap::from_iter(valid.map(|item| (key_text(&item.keys), item)));
    let keys = Vec::from_iter(last.values().map(|item| item.keys.clone()));
    let mut owners =
        BTreeMap::from_iter(last.into_iter().map(|(key, item)| (key, item.tag.clone())));
    for keys in keys.chunks(BATCH_KEYS) {
        for (key, stored) in task.table.tags(keys).await? {
            if owners.get(&key).is_some_and(|ours| are_siblings(ours, &stored)) {
                owners.insert(key, stored);
            }
        }
    }

    let message = "under the current settings, another row of the file has the same key, and only \
                   that one is stored; if they are different things, give each its own key";
    let error = RowCode::RepeatedKey.because(message);
    let error = error.hint(format!("to let the last of them win, {}", check.how_to_allow()));
    for item in items {
        if item.as_ref().is_ok_and(|item| are_siblings(&item.tag, &owners[&key_text(&item.keys)])) {
            *item = Err(error.clone().into());
        }
    }
    Ok(())
}

/// Returns whether the tags name two different rows of one request.
fn are_siblings(ours: &Tag, theirs: &Tag) -> bool {
    let both = ours.parts().zip(theirs.parts());
    both.is_some_and(|(ours, theirs)| ours.origin == theirs.origin && ours.row != theirs.row)
}
