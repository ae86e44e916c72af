//! Retries, redrives or discards the contents of one set-aside object that its chunk points to.

use forebay_format::{
    model::{codes::RequestCode, ids::CopyId},
    read::Overrides,
};

use super::{
    action::{ChunkVisit, SetAsideScan},
    decide::{DecidedRows, decide},
    exclusions::{is_left_out, is_too_old, lift_cancellations},
};
use crate::{
    jobs::decisions::report_rejections,
    ledger::Edit,
    runtime::Work,
    store::{
        StoreError,
        bucket::keys::{PayloadKey, SetAsideKey},
        state::chunk::Chunk,
    },
};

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
    let decided = decide(scan, key, &visit.chunk, &context, rows).await?;
    if scan.options.dry_run {
        if !decided.decisions.is_empty() {
            scan.note_touched(key);
            task.reporter.update(|report| report.rows += decided.counts());
        }
        return Ok(());
    }
    let DecidedRows { decisions, untouched, work } = decided;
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
        scan.note_touched(key);
        visit.changed.get_or_insert(context.request.id);
        visit.own_revisions.push(committed.chunk.revision);
    }
    visit.stale.extend(committed.stale);
    visit.chunk = committed.chunk;
    Ok(())
}

/// Discards a payload that was rejected as a whole, or puts a new copy of it under `pending/`,
/// where it is read with the current settings.
pub async fn payload(
    scan: SetAsideScan<'_>,
    key: &SetAsideKey,
    head: &mut Chunk,
) -> Result<(), StoreError> {
    let SetAsideScan { task, writer, ledger, .. } = scan;
    if scan.action.deletes() {
        let edit = Edit::DiscardPayload { object: key };
        let committed = ledger.commit(&key.chunk, head.clone(), edit).await?;
        *head = committed.chunk;
        if !committed.is_ours {
            if head.is_committed_without_error() {
                let problem = "a run has begun to write it, so it is not discarded; `forebay cancel` stops it";
                task.reporter.problem(Some(key.chunk.request.id), problem);
            }
            return Ok(());
        }
    } else {
        // The rejected copy stays until `process` has read the new one.
        let Some(manifest) = task.bucket.manifest(&key.to_string()).await? else { return Ok(()) };
        // A replay's rows must keep the positions that its original's receipt and tags give them.
        let mut manifest = match manifest.replay_of {
            Some(_) => manifest,
            None => manifest.frozen_with(task.dataset.layout()),
        };
        manifest.decimal_separator =
            task.senders.decimal_separator_of(&key.chunk.request.sender).await?;
        let options = scan.options;
        let original = manifest.replay_of.unwrap_or(key.chunk.request.id);
        if is_too_old(task, options, original) || is_left_out(writer, options, original) {
            return Ok(());
        }

        lift_cancellations(writer, options, &[key.chunk.request.id, original]).await?;
        // The limit on removals is lifted only for the one snapshot whose counts the operator has
        // seen.
        let is_held =
            head.error.as_ref().is_some_and(|error| error.code == RequestCode::TooManyDeletes);
        let allow_deletes = is_held && options.allow_deletes && options.selection.request.is_some();
        manifest.overrides = Overrides {
            allow_deletes,
            ignore_age: options.force,
            recreate: manifest.overrides.recreate,
        };
        for check in &options.allowed {
            if !manifest.allowed.contains(check) {
                manifest.allowed.push(*check);
            }
        }

        let copy =
            PayloadKey { request: key.chunk.request.clone(), copy_id: CopyId::new(&task.clock) };
        if !options.dry_run {
            task.bucket.copy(&key.to_string(), &copy.pending(), u64::MAX, Some(&manifest)).await?;
        }
    }
    scan.note_touched(key);
    task.reporter.update(|report| report.requests += 1);
    Ok(())
}
