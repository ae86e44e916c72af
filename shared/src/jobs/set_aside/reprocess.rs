//! Retries, redrives or discards the contents of one set-aside object that its chunk points to.

use forebay_format::{
    map::{Item, KeyDigest, Mapper, NoItem, RequestContext},
    model::{
        codes::{Code, RequestCode, RowCode},
        ids::CopyId,
        warnings::{Warning, WarningCode},
    },
    read::Overrides,
};

use super::{
    action::{ChunkVisit, ScanAction, SetAsideScan},
    exclusions::{is_left_out, is_too_old},
    repeats,
};
use crate::{
    jobs::decisions::{key_digest, report_rejections},
    ledger::{Decision, Edit, SetAsideRow},
    runtime::Work,
    store::{
        StoreError,
        bucket::keys::{PayloadKey, SetAsideKey},
        state::chunk::Chunk,
    },
    write::{Calls, MappedRow, Outcome},
};

/// The new states of an object's rows, before they are committed.
pub struct DecidedRows {
    pub decisions: Vec<Decision>,
    /// These rows keep their state, because they were not selected or their writes had no definite
    /// result.
    pub untouched: Vec<SetAsideRow>,
    pub work: Work,
}

/// Writes or discards an object's selected rows, and commits the result.
pub async fn rows(
    scan: SetAsideScan<'_>,
    key: &SetAsideKey,
    visit: &mut ChunkVisit,
) -> Result<(), StoreError> {
    let SetAsideScan { task, ledger, .. } = scan;
    let Some((context, rows)) = ledger.rows_to_map(key).await? else {
        // Another run has replaced the object.
        visit.chunk = task.state.chunk(&key.chunk).await?;
        return Ok(());
    };
    let DecidedRows { decisions, untouched, work } =
        decide(scan, key, &visit.chunk, &context, rows).await?;
    visit.work &= work;
    let edit = Edit::Revise {
        object: key,
        context: &context,
        decisions: &decisions,
        untouched: &untouched,
    };
    let committed = ledger.commit(&key.chunk, visit.chunk.clone(), edit).await?;
    if committed.is_ours && scan.action.is_retry() {
        report_rejections(task, &decisions);
    }
    task.reporter.committed(context.request.id, committed.counts, Work::Remains);
    if committed.is_ours {
        visit.changed.get_or_insert(context.request.id);
        visit.own_revisions.push(committed.chunk.revision);
    }
    visit.stale.extend(committed.stale);
    visit.chunk = committed.chunk;
    Ok(())
}

/// Maps the selected rows with the current settings and writes them, unless they are to be
/// discarded.
pub async fn decide(
    scan: SetAsideScan<'_>,
    key: &SetAsideKey,
    chunk: &Chunk,
    context: &RequestContext,
    rows: Vec<SetAsideRow>,
) -> Result<DecidedRows, StoreError> {
    let SetAsideScan { task, writer, ledger, options, action, started } = scan;
    let (selected, mut untouched): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| {
        row.tried < started && options.selection.has_code(row.error.code.as_str())
    });
    if action == ScanAction::Discard {
        let discard = |row: SetAsideRow| Decision {
            row: row.row,
            state: key.kind.row_state(),
            key: None,
            set_aside: None,
            warnings: Vec::new(),
        };
        let decisions = selected.into_iter().map(discard).collect();
        return Ok(DecidedRows { decisions, untouched, work: Work::Done });
    }
    if action == ScanAction::Redrive && is_too_old(task, options, context.ranked_as()) {
        untouched.extend(selected);
        return Ok(DecidedRows { decisions: Vec::new(), untouched, work: Work::Remains });
    }
    if action == ScanAction::Redrive && is_left_out(writer, options, context.original_request()) {
        untouched.extend(selected);
        return Ok(DecidedRows { decisions: Vec::new(), untouched, work: Work::Done });
    }

    let error_for_every_row =
        if action.is_retry() { writer.blocking_error(context, Overrides::default()) } else { None };
    let original = ledger.original_chunk(context, key.chunk.index).await?;
    let mapper = Mapper::new(&task.dataset.schema, context).allowed_checks(&options.allowed);
    let mut remapped =
        Vec::from_iter(selected.iter().map(|row| map_again(scan, mapper, chunk, row)));
    if action == ScanAction::Redrive {
        repeats::reject(scan, context, remapped.iter_mut().map(|(item, ..)| item).collect())
            .await?;
    }

    let mut keys_and_warnings = Vec::new();
    let mapped = selected.iter().zip(remapped).map(|(row, (mut item, key, warnings))| {
        keys_and_warnings.push((key, warnings));
        if let (Some(original), Ok(item), Some(key)) = (&original, &mut item, key) {
            original.forbid_recreating(item, row.row, key);
        }
        if let Some(error) = &error_for_every_row {
            item = Err(error.clone().into());
        }
        MappedRow::new(item.map_err(Outcome::from))
    });
    // A retry makes one call for each row, because the batched write is what failed.
    let calls = if action.is_retry() { Calls::OnePerRow } else { Calls::Batched };
    let outcomes = writer.write(Box::new(mapped), calls).await;

    let mut decisions = Vec::new();
    let mut work = Work::Done;
    let tried = task.clock.millis().max(started);
    for ((old, outcome), (key, warnings)) in
        selected.into_iter().zip(outcomes).zip(keys_and_warnings)
    {
        let (outcome, attempts) = match action {
            ScanAction::Retry => count_attempt(outcome, old.attempts, task.dataset.max_retry_runs),
            ScanAction::EarlyRetry => (outcome, old.attempts),
            _ => (outcome, 0),
        };
        match Decision::new(old.row, &old.record, outcome, attempts, tried) {
            Some(decision) => decisions.push(decision.with_key_and_warnings(key, warnings)),
            None => {
                untouched.push(old);
                work = Work::Remains;
            }
        }
    }
    if let Some(original) = &original {
        ledger.record_replayed(original, &decisions).await?;
    }
    Ok(DecidedRows { decisions, untouched, work })
}

/// Maps a set-aside row with the current settings. `chunk` has the digest of the key that the row
/// had when it was set aside.
fn map_again<'a>(
    SetAsideScan { task, options, .. }: SetAsideScan<'_>,
    mapper: Mapper<'a>,
    chunk: &Chunk,
    SetAsideRow { row, record, error, .. }: &'a SetAsideRow,
) -> (Result<Item<'a>, NoItem>, Option<KeyDigest>, Vec<Warning>) {
    // A row whose write has failed has already passed the checks. They are not repeated, because
    // some of them need the whole body.
    let mapper = if error.code.is_the_senders_fault() { mapper } else { mapper.without_checks() };
    let (item, mut warnings) = mapper.map_and_warn(*row, record);
    let key = key_digest(task.dataset, mapper, record, &item);

    // A row that has failed a check of the whole body would pass that check here, where it is
    // mapped by itself. So it keeps its error, unless the check is lifted or its repeated key has
    // changed.
    let schema = &task.dataset.schema;
    let check = match error.failed_check() {
        Some(check @ WarningCode::PossibleFooter) => check,
        Some(check @ WarningCode::RepeatedKey)
            if !schema.takes_changes() && chunk.key(*row).is_none_or(|old| key == Some(old)) =>
        {
            check
        }
        _ => return (item, key, warnings),
    };
    let allowed = schema.allowed_checks(&options.allowed);
    if !allowed.has(check) && !matches!(item, Err(NoItem::Skipped)) {
        return (Err(error.clone().into()), None, Vec::new());
    }
    let warning = check.because(error.message.clone()).at(*row, record.line);
    if item.is_ok() && allowed.receipt_shows(&warning) {
        warnings.push(warning);
    }
    (item, key, warnings)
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

/// Discards a payload that was rejected as a whole, or puts a new copy of it under `pending/`,
/// where it is read with the current settings.
pub async fn payload(
    scan: SetAsideScan<'_>,
    key: &SetAsideKey,
    head: &mut Chunk,
) -> Result<(), StoreError> {
    let SetAsideScan { task, writer, ledger, .. } = scan;
    if scan.action == ScanAction::Discard {
        let edit = Edit::DiscardPayload { object: key };
        *head = ledger.commit(&key.chunk, head.clone(), edit).await?.chunk;
    } else {
        // The rejected copy stays until `process` has read the new one.
        let Some(manifest) = task.bucket.manifest(&key.to_string()).await? else { return Ok(()) };
        // A replay's rows must keep the positions that its original's receipt and tags give them.
        let mut manifest = match manifest.replay_of {
            Some(_) => manifest,
            None => manifest.frozen_with(task.dataset.layout()),
        };
        let options = scan.options;
        let original = manifest.replay_of.unwrap_or(key.chunk.request.id);
        if is_too_old(task, options, original) || is_left_out(writer, options, original) {
            return Ok(());
        }

        // The limit on removals is lifted only for the one snapshot whose counts the operator has
        // seen.
        let is_held =
            head.error.as_ref().is_some_and(|error| error.code == RequestCode::TooManyDeletes);
        let allow_deletes = is_held && options.allow_deletes && options.selection.request.is_some();
        manifest.overrides = Overrides {
            allow_deletes,
            ignore_age: options.force,
            ignore_cancellation: writer.is_cancelled(original),
            recreate: manifest.overrides.recreate,
        };
        for check in &options.allowed {
            if !manifest.allowed.contains(check) {
                manifest.allowed.push(*check);
            }
        }

        let copy =
            PayloadKey { request: key.chunk.request.clone(), copy_id: CopyId::new(&task.clock) };
        task.bucket.copy(&key.to_string(), &copy.pending(), u64::MAX, Some(&manifest)).await?;
    }
    task.reporter.update(|report| report.requests += 1);
    Ok(())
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
