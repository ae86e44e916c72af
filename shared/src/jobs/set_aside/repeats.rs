//! Keeps a redriven row from replacing another row of the same file.
//!
//! A corrected setting can give two rows one key, as `trim` does to `A1` and `A1 `. A redrive does
//! not have the whole body, but an item's tag shows whether another row of that body has written
//! the item.

use std::collections::BTreeMap;

use forebay_format::{
    map::{Item, Items, NoItem, RequestContext, tag::Tag},
    model::{codes::RowCode, warnings::WarningCode},
    read::RecordStyle,
};

use super::action::SetAsideScan;
use crate::store::StoreError;

/// Rejects each row with a key that belongs to another row of the same request. The rows must be in order.
pub async fn reject(
    SetAsideScan { task, options, .. }: SetAsideScan<'_>,
    context: &RequestContext,
    rows: Vec<&mut Result<Items<'_>, NoItem>>,
) -> Result<(), StoreError> {
    let schema = &task.dataset.schema;
    let check = WarningCode::RepeatedKey;
    let is_table = context.format.record_style() == RecordStyle::Cells;
    if !is_table || schema.takes_changes() || schema.allowed_checks(&options.allowed).has(check) {
        return Ok(());
    }

    // A key belongs to its last row here, unless another row of the request has written its item.
    // An item that many records give, beside one of their own, repeats by design.
    let valid = rows.iter().filter_map(|items| items.as_ref().ok()?.first());
    let last = BTreeMap::from_iter(valid.map(|item| (item.key.stored(), item)));
    let keys = Vec::from_iter(last.values().map(|item| &item.key));
    let stored = task.tables.tags(&keys).await?;
    let owners = BTreeMap::from_iter(last.into_iter().zip(stored).map(|((key, item), stored)| {
        let sibling = stored.tag.filter(|stored| are_siblings(&item.tag, stored));
        (key, sibling.unwrap_or_else(|| item.tag.clone()))
    }));

    let message = "under the current settings, another row of the file has the same key, and only \
                   that one is stored; if they are different things, give each its own key";
    let error = RowCode::RepeatedKey.because(message);
    let error = error.hint(format!("to let the last of them win, {}", check.how_to_allow()));
    let is_repeat = |item: &Item<'_>| are_siblings(&item.tag, &owners[&item.key.stored()]);
    for items in rows {
        if items.as_ref().is_ok_and(|items| is_repeat(&items[0])) {
            *items = Err(error.clone().into());
        }
    }
    Ok(())
}

/// Returns whether the tags name two different rows of one request.
fn are_siblings(ours: &Tag, theirs: &Tag) -> bool {
    let both = ours.parts().zip(theirs.parts());
    both.is_some_and(|(ours, theirs)| ours.origin == theirs.origin && ours.row != theirs.row)
}
