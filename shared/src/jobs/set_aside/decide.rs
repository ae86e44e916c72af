//! Decides the new states of one set-aside object's rows, by writing or discarding them.

use forebay_format::{
    map::{Items, Mapper, NoItem, RequestContext},
    model::{
        codes::{Code, RowCode},
        receipt::RowCounts,
        warnings::{Warning, WarningCode},
    },
};

use super::{
    action::{ScanAction, SetAsideScan},
    exclusions::{is_left_out, is_too_old, lift_cancellations},
    repeats,
};
use crate::{
    jobs::decisions::{
        drop_needless_copies, key_digests, limit_replayed_row, stop_cancelled_deletes, stop_deletes,
    },
    ledger::{Decision, KeyDigests, SetAsideRow},
    runtime::Work,
    store::{StoreError, bucket::keys::SetAsideKey, state::chunk::Chunk},
    write::{self, Calls, MappedRow, Outcome, PreviousItems},
};

/// The new states of an object's rows, before they are committed.
pub struct DecidedRows {
    pub decisions: Vec<Decision>,
    /// These rows keep their state, because they were not selected or their writes had no definite
    /// result.
    pub untouched: Vec<SetAsideRow>,
    pub work: Work,
}

impl DecidedRows {
    pub fn counts(&self) -> RowCounts {
        RowCounts::of(self.decisions.iter().map(|decision| decision.state))
    }

    fn leaving(untouched: Vec<SetAsideRow>, work: Work) -> Self {
        Self { decisions: Vec::new(), untouched, work }
    }
}

/// Writes or discards the selected rows. A dry run only finds out what their states would be.
pub async fn decide(
    scan: SetAsideScan<'_>,
    key: &SetAsideKey,
    chunk: &Chunk,
    context: &RequestContext,
    rows: Vec<SetAsideRow>,
) -> Result<DecidedRows, StoreError> {
    let SetAsideScan { task, writer, options, action, started, .. } = scan;
    if action == ScanAction::Redrive {
        if is_too_old(task, options, context.ranked_as()) {
            return Ok(DecidedRows::leaving(rows, Work::Remains));
        }
        if is_left_out(writer, options, context.original_request()) {
            return Ok(DecidedRows::leaving(rows, Work::Done));
        }
        lift_cancellations(writer, options, &[context.request.id, context.original_request()])
            .await?;
    }

    let (selected, untouched): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| {
        row.tried < started && options.selection.has_code(row.error.code.as_str())
    });
    let mut decided = if action.deletes() {
        discard(scan, key, context, &selected).await?
    } else {
        Box::pin(write_again(scan, key, chunk, context, selected)).await?
    };
    decided.untouched.extend(untouched);
    Ok(decided)
}

async fn discard(
    SetAsideScan { task, ledger, options, action, .. }: SetAsideScan<'_>,
    key: &SetAsideKey,
    context: &RequestContext,
    rows: &[SetAsideRow],
) -> Result<DecidedRows, StoreError> {
    if action == ScanAction::Discard && !options.dry_run {
        let tried =
            Vec::from_iter(rows.iter().filter(|row| !row.error.code.is_the_senders_fault()));
        stop_deletes(task, context, &tried).await?;
        if let Some(original) = context.replay_of {
            // Dropping what is left of a cancelled replay says nothing against its rows.
            let bad = rows.iter().filter(|row| row.error.code != RowCode::Cancelled);
            let positions = Vec::from_iter(bad.map(|row| row.row));
            ledger.record_discarded(&key.chunk, original, &positions).await?;
        }
    }
    let decisions = rows.iter().map(|row| Decision::without_copy(row.row, key.kind.row_state()));
    Ok(DecidedRows { decisions: decisions.collect(), untouched: Vec::new(), work: Work::Done })
}

/// Maps the rows with the current settings, and writes them.
async fn write_again(
    scan: SetAsideScan<'_>,
    key: &SetAsideKey,
    chunk: &Chunk,
    context: &RequestContext,
    rows: Vec<SetAsideRow>,
) -> Result<DecidedRows, StoreError> {
    let SetAsideScan { task, writer, ledger, options, action, started } = scan;
    // A redrive has already dealt with the request's cancellation and its age.
    let (cancellation, age_error) = if action.is_retry() {
        (writer.cancellation_error(context).await?, writer.age_error(context))
    } else {
        (None, None)
    };
    let original = ledger.original_chunk(context, key.chunk.index).await?;
    let mapper = Mapper::new(&task.dataset.schema, context).allowed_checks(&options.allowed);
    let mut remapped = Vec::from_iter(rows.iter().map(|row| map_again(scan, mapper, chunk, row)));
    if action == ScanAction::Redrive {
        repeats::reject(scan, context, remapped.iter_mut().map(|(item, ..)| item).collect())
            .await?;
    }

    let mut keys_and_warnings = Vec::new();
    let items = rows.iter().zip(remapped).map(|(row, (mut items, keys, warnings))| {
        keys_and_warnings.push((keys, warnings));
        if let Some(original) = &original {
            limit_replayed_row(original, row.row, &mut items);
        }
        if let Some(error) =
            cancellation.as_ref().or(age_error.as_ref().filter(|_| !row.ignores_age))
        {
            items = Err(error.clone().into());
        }
        items.map_err(Outcome::from)
    });
    let items = Vec::from_iter(items);
    let outcomes = if options.dry_run {
        let predicted = write::predict(task, &items).await?;
        predicted.into_iter().map(|outcome| (outcome, PreviousItems::new())).collect()
    } else {
        // A retry makes one call for each row, because the batched write is what failed.
        let calls = if action.is_retry() { Calls::OnePerRow } else { Calls::Batched };
        writer.write(Box::new(items.into_iter().map(MappedRow::new)), calls).await
    };

    let mut decided = DecidedRows::leaving(Vec::new(), Work::Done);
    let tried = task.clock.millis().max(started);
    for ((old, (outcome, previous)), (keys, warnings)) in
        rows.iter().zip(outcomes).zip(keys_and_warnings)
    {
        let (outcome, attempts) = match action {
            ScanAction::Retry => count_attempt(outcome, old.attempts, task.dataset.max_retry_runs),
            ScanAction::EarlyRetry => (outcome, old.attempts),
            _ => (outcome, 0),
        };
        match Decision::new(old.row, &old.record, outcome, attempts, tried) {
            Some(decision) => {
                let decision =
                    Decision { previous, ..decision }.with_keys_and_warnings(keys, warnings);
                decided.decisions.push(decision.ignoring_age(options.force || old.ignores_age));
            }
            None => {
                decided.untouched.push(old.clone());
                decided.work = Work::Remains;
            }
        }
    }
    if options.dry_run {
        return Ok(decided);
    }
    if cancellation.is_some() {
        stop_cancelled_deletes(task, context, &mut decided.decisions).await?;
    }
    if let Some(original) = &original {
        drop_needless_copies(original, &mut decided.decisions);
        ledger.record_replayed(original, &decided.decisions).await?;
    }
    Ok(decided)
}

/// Maps a set-aside row with the current settings. `chunk` has the digests of the keys that the row
/// had when it was set aside.
fn map_again<'a>(
    SetAsideScan { task, options, .. }: SetAsideScan<'_>,
    mapper: Mapper<'a>,
    chunk: &Chunk,
    SetAsideRow { row, record, error, .. }: &'a SetAsideRow,
) -> (Result<Items<'a>, NoItem>, KeyDigests, Vec<Warning>) {
    // A row whose write has failed has already passed the checks. They are not repeated, because
    // some of them need the whole body.
    let mapper = if error.code.is_the_senders_fault() { mapper } else { mapper.without_checks() };
    let (items, mut warnings) = mapper.map_and_warn(*row, record);
    let keys = key_digests(mapper, record, &items);

    // A row that has failed a check of the whole body would pass that check here, where it is
    // mapped by itself. So it keeps its error, unless the check is lifted or its repeated key has
    // changed.
    let schema = &task.dataset.schema;
    let check = match error.failed_check() {
        Some(check @ WarningCode::PossibleFooter) => check,
        Some(check @ WarningCode::RepeatedKey)
            if !schema.takes_changes() && chunk.keys(*row).all(|old| keys.contains(&old)) =>
        {
            check
        }
        _ => return (items, keys, warnings),
    };
    let allowed = schema.allowed_checks(&options.allowed);
    if !allowed.has(check) && !matches!(items, Err(NoItem::Skipped)) {
        return (Err(error.clone().into()), KeyDigests::new(), Vec::new());
    }
    let warning =
        check.because(error.message.clone()).at(*row, record.line).in_part(record.part.as_deref());
    if items.is_ok() && allowed.receipt_shows(&warning) {
        warnings.push(warning);
    }
    (items, keys, warnings)
}

/// Returns a row's outcome and its number of attempts after one more retry. A throttled write does
/// not count as an attempt.
fn count_attempt(outcome: Outcome, attempts: u32, max_attempts: u32) -> (Outcome, u32) {
    match outcome {
        Outcome::Retrying(error) if error.code == RowCode::Throttled => {
            (Outcome::Retrying(error), attempts)
        }
        Outcome::Retrying(error) if attempts + 1 >= max_attempts => {
            let cause = error.cause;
            let message = format!(
                "{} retry runs failed, the last with \"{cause}\"; send the row again later",
                attempts + 1
            );
            let error = RowCode::RetriesExhausted.because(message);
            (Outcome::Rejected(error.hint("redrive the row once the table takes it")), attempts + 1)
        }
        outcome => (outcome, attempts + 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::write::WriteFailure;

    fn retrying(code: RowCode) -> Outcome {
        Outcome::Retrying(WriteFailure { code, cause: "the cause".into() })
    }

    #[test]
    fn throttling_is_not_an_attempt_even_on_the_last_retry() {
        let throttled = retrying(RowCode::Throttled);
        assert_eq!(count_attempt(throttled.clone(), 2, 3), (throttled, 2));
    }

    #[test]
    fn a_row_is_rejected_only_if_its_last_attempt_fails() {
        let failed = retrying(RowCode::WriteFailed);
        assert_eq!(count_attempt(failed.clone(), 1, 3), (failed.clone(), 2));
        assert_eq!(count_attempt(Outcome::Written, 2, 3), (Outcome::Written, 3));

        let (Outcome::Rejected(error), 3) = count_attempt(failed, 2, 3) else {
            panic!("the third failure should reject the row");
        };
        assert_eq!(error.code, RowCode::RetriesExhausted);
        assert!(error.message.starts_with("3 retry runs failed, the last with \"the cause\""));
    }
}
