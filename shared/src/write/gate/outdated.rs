//! The gate's part for replays. A wrong setting can have given a row too high a tag. If the gate
//! supersedes that row's replay, no write would replace the tag, and it would beat all later rows.

use std::collections::BTreeMap;

use crate::{
    mapping::{Action, key_text},
    run::concurrently::{STORE_CALLS, any_order},
    store::{StoreError, batch_get::BATCH_KEYS, table::Condition},
    write::{
        Outcome, RowWriter,
        permit::Permit,
        plan::{Row, Rows},
    },
};

/// Gives such items the tag that they should have had, and changes nothing else. A row is waiting
/// again until that is done.
pub async fn lower_tags<'r>(
    writer: &RowWriter<'_>,
    permit: &Permit,
    lot: &[&'r Row<'r>],
) -> Result<(), StoreError> {
    let mut by_key = BTreeMap::<_, Rows>::new();
    for row in lot.iter().filter(|row| row.item.tag.is_replay()) {
        if row.item.action != Action::Remove && row.outcome() == Outcome::SupersededByRemoval {
            row.set_outcome(Outcome::Waiting);
            by_key.entry(key_text(&row.item.keys)).or_default().push(row);
        }
    }
    let keys: Vec<_> = by_key.values().map(|rows| rows[0].item.keys.clone()).collect();
    let mut stored = BTreeMap::new();
    for keys in keys.chunks(BATCH_KEYS) {
        stored.extend(writer.table.tags(keys).await?);
    }
    let rows = by_key.iter().flat_map(|(key, rows)| rows.iter().map(move |row| (key, *row)));
    let lowered = Vec::from_iter(rows).into_iter().map(|(key, row)| {
        let (tag, stored) = (&row.item.tag, stored.get(key));
        let too_high = stored.filter(|stored| tag.corrects(stored));
        lower(writer, permit, row, too_high.map(|stored| stored.as_str()))
    });
    any_order(STORE_CALLS, lowered).await.into_iter().collect()
}

async fn lower(
    writer: &RowWriter<'_>,
    permit: &Permit,
    row: &Row<'_>,
    too_high: Option<&str>,
) -> Result<(), StoreError> {
    let outcome = match too_high {
        Some(tag) => writer.singles.write(permit, &row.item, Condition::Retagging(tag)).await?.0,
        None => Outcome::SupersededByRemoval,
    };
    row.set_outcome(if outcome.is_settled() { Outcome::SupersededByRemoval } else { outcome });
    Ok(())
}
