//! Carries out a plan: samples, then batches, then single writes, then the repeats of a key.

use super::{
    Calls, Outcome, RowWriter,
    permit::Permit,
    plan::{self, Plan, Route, Row, Rows, Sample},
};
use crate::{
    mapping::Action,
    run::concurrently::{any_order, in_order},
    store::table::{BatchKind, Condition, KeyWas},
};

/// Writes that wait at the pacer, which alone decides how many are in flight.
const QUEUED_SINGLES: usize = 64;

/// Gives each row its outcome. It may be dropped at any point.
pub async fn write_all<'r>(writer: &RowWriter<'_>, permit: &Permit, rows: Rows<'r>, calls: Calls) {
    let Plan { first_rows, same_key_rows } = Plan::of(rows);
    let singles = match calls {
        Calls::Batched => write_in_batches(writer, permit, &first_rows).await,
        Calls::OnePerRow => first_rows,
    };
    any_order(
        QUEUED_SINGLES,
        singles.iter().map(|row| write_one(writer, permit, row, Condition::Newer)),
    )
    .await;
    any_order(QUEUED_SINGLES, same_key_rows.iter().map(|rows| write_repeats(writer, permit, rows)))
        .await;
}

/// Gives back the rows that still need a single write.
async fn write_in_batches<'r>(
    writer: &RowWriter<'_>,
    permit: &Permit,
    rows: &[&'r Row<'r>],
) -> Rows<'r> {
    let RowWriter { batches, streak, .. } = writer;
    let (upserts, mut singles): (Rows, Rows) =
        rows.iter().partition(|row| row.item.action == Action::Upsert);
    // A row that needs a tag creates no item, so there is nothing to learn from a sample.
    let (existing, unknown): (Rows, Rows) = upserts.iter().partition(|row| row.item.needs_tag);
    let mut groups = plan::sample_groups(&unknown);
    let (mut inserts, mut updates) = (Rows::new(), Rows::new());
    // A few may be enough to show that keys are new, and spare the others their single writes.
    let first = Vec::from_iter(groups.drain(..streak.still_needed().min(groups.len())));
    let mut sampled = write_samples(writer, permit, &first).await;
    if streak.is_trusted() {
        let samples: Rows = groups.iter().map(|group| group[0]).collect();
        batches.write(permit, BatchKind::Insert, &samples, streak).await;
        let inserted = groups.extract_if(.., |group| group[0].outcome().is_settled());
        inserted.for_each(|group| inserts.extend(&group[1..]));
    }
    sampled.extend(write_samples(writer, permit, &groups).await);
    sampled.push((KeyWas::Present, &existing));
    for (keys, rest) in sampled {
        match plan::route(keys, writer.dataset.write) {
            Route::Batch(BatchKind::Insert) => inserts.extend(rest),
            Route::Batch(BatchKind::Update) => updates.extend(rest),
            Route::Single => singles.extend(rest),
        }
    }
    singles.extend(batches.write(permit, BatchKind::Insert, &inserts, streak).await);
    singles.extend(batches.write(permit, BatchKind::Update, &updates, streak).await);
    singles
}

async fn write_samples<'g, 'r>(
    writer: &RowWriter<'_>,
    permit: &Permit,
    groups: &'g [Rows<'r>],
) -> Vec<(KeyWas, &'g [&'r Row<'r>])> {
    in_order(QUEUED_SINGLES, groups.iter().map(|group| write_sample(writer, permit, group))).await
}

/// What a group's keys probably are, and its rows that are left.
async fn write_sample<'g, 'r>(
    writer: &RowWriter<'_>,
    permit: &Permit,
    group: &'g [&'r Row<'r>],
) -> (KeyWas, &'g [&'r Row<'r>]) {
    let (sample, rest) = plan::sample(group, &writer.streak);
    let keys = match sample {
        Sample::None => return (KeyWas::Unknown, rest),
        Sample::First(row) => write_one(writer, permit, row, Condition::NewerReporting).await,
        Sample::Ends(first, last) => {
            let (first, last) = futures::join!(
                write_one(writer, permit, first, Condition::NewerReporting),
                write_one(writer, permit, last, Condition::NewerReporting)
            );
            plan::agreed(first, last)
        }
    };
    writer.streak.note(keys);
    (keys, rest)
}

async fn write_one(
    writer: &RowWriter<'_>,
    permit: &Permit,
    row: &Row<'_>,
    condition: Condition<'_>,
) -> KeyWas {
    match writer.singles.write(permit, &row.item, condition).await {
        Ok((outcome, key)) => {
            row.set_outcome(outcome);
            key
        }
        Err(error) => {
            writer.table_takes_nothing(&error);
            KeyWas::Unknown
        }
    }
}

/// Writes the rest of one key's rows, once the first has been tried.
async fn write_repeats(writer: &RowWriter<'_>, permit: &Permit, rows: &[&Row<'_>]) {
    let mut best = Some(rows[0]).filter(|row| row.outcome().is_settled());
    for &row in &rows[1..] {
        let higher = best.filter(|best| best.item.tag > row.item.tag);
        if higher.is_some() && !row.item.tag.is_replay() {
            row.set_outcome(Outcome::Superseded);
            continue;
        }
        write_one(writer, permit, row, Condition::Newer).await;
        match higher {
            // The replayed row took the place of its own copy with a wrongly high version, which
            // is all that had beaten the higher row.
            Some(higher) if row.outcome() == Outcome::Written => {
                higher.set_outcome(Outcome::Waiting);
                write_one(writer, permit, higher, Condition::Newer).await;
            }
            None if row.outcome().is_settled() => best = Some(row),
            _ => {}
        }
    }
}
