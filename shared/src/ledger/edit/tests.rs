//! Tests of the change that each edit makes to a stored chunk.

use forebay_format::model::{ids::CopyId, warnings::WarningCode};

use super::{ChunkChange, Edit, NewObjects, PayloadFacts};
use crate::{
    ledger::{examples::*, payload_role::PayloadRole},
    store::{
        bucket::keys::{SetAside, SetAsideContent, SetAsideKey},
        state::chunk::{Chunk, Pointer},
    },
};

/// Returns a chunk at revision 1 of a request that was read from copy 0.
fn stored(states: &str, objects: &[&SetAsideKey]) -> Chunk {
    let mut chunk = Chunk::default();
    chunk.revision = 1;
    chunk.total = states.len() as u32;
    chunk.set_states(decisions(0, states).iter().map(|decision| (decision.row, decision.state)));
    let pointer =
        |key: &&SetAsideKey| Pointer { key: (*key).clone(), rows: (0, 0), codes: [].into() };
    chunk.objects = objects.iter().map(pointer).collect();
    chunk
}

/// Returns a chunk at revision 1 of a request whose copy 0 could not be read.
fn unreadable() -> Chunk {
    let mut chunk = stored("", &[&object(SetAside::Rejected, 1)]);
    chunk.error = Some(refusal());
    chunk
}

fn object(kind: SetAside, revision: u64) -> SetAsideKey {
    SetAsideKey {
        kind,
        chunk: key(0),
        revision,
        tried: 0,
        random: 0,
        content: SetAsideContent::Rows,
    }
}

fn states(change: &ChunkChange<'_>) -> String {
    serde_json::to_value(&change.chunk).unwrap()["rows"].as_str().unwrap().into()
}

fn rows_to_keep(change: &ChunkChange<'_>) -> Vec<u32> {
    let NewObjects::Rows(_, rows) = &change.new_objects else { panic!("it keeps no rows") };
    rows.iter().map(|row| row.row).collect()
}

#[test]
fn only_rows_that_are_still_waiting_are_recorded_counted_and_kept() {
    let context = &context();
    let decisions = &decisions(0, "rfr.s");
    let record = Edit::Decide { facts: facts(0, 5), context, decisions };

    let first = record.apply(&Chunk::default()).unwrap();
    assert_eq!((states(&first), first.chunk.total), ("rfr.s".into(), 5));
    assert_eq!((first.counts.total, rows_to_keep(&first)), (4, vec![0, 1, 2]));

    let late = record.apply(&stored("ww...", &[])).unwrap();
    assert_eq!(states(&late), "wwr.s");
    assert_eq!(
        (late.counts.to_string(), rows_to_keep(&late)),
        ("1 superseded, 1 rejected".into(), vec![2])
    );

    assert!(record.apply(&stored("www.w", &[])).is_none());
}

#[test]
fn a_warning_is_counted_by_the_change_that_decides_its_row_or_makes_the_chunk() {
    let warning = |code: WarningCode, row: u32| code.because(row.to_string()).at(row, None);
    let context = &context();
    let mut decisions = decisions(0, "www");
    for decision in &mut decisions {
        decision.warnings.push(warning(WarningCode::SuspiciousKey, decision.row));
    }
    let warnings = &[warning(WarningCode::PossibleFooter, 2)];
    let record = |decisions| Edit::Decide {
        facts: PayloadFacts { warnings, ..facts(0, 3) },
        context,
        decisions,
    };

    let mut first = record(&decisions[1..]).apply(&Chunk::default()).unwrap().chunk;
    first.revision = 1;
    let second = record(&decisions).apply(&first).unwrap().chunk;
    let shown = second.warnings.iter().map(|it| (it.count, it.row, it.message.as_str()));
    assert_eq!(Vec::from_iter(shown), [(1, 2, "2"), (3, 0, "0")]);
}

#[test]
fn with_nothing_decided_only_an_empty_request_gets_a_chunk_and_only_once() {
    let context = &context();
    let record = |total| Edit::Decide { facts: facts(0, total), context, decisions: &[] };
    assert!(record(1).apply(&Chunk::default()).is_none());
    assert!(record(0).apply(&Chunk::default()).is_some());
    assert!(record(0).apply(&stored("", &[])).is_none());
}

#[test]
fn rows_of_two_copies_never_mix() {
    let context = &context();
    let decisions = &decisions(0, ".w");
    let record = Edit::Decide { facts: facts(7, 2), context, decisions };
    assert!(record.apply(&stored("w.", &[])).is_none());

    let ChunkChange { chunk, .. } = record.apply(&unreadable()).unwrap();
    assert_eq!((chunk.copy_id, chunk.error, chunk.objects.len()), (CopyId(7), None, 0));
}

#[test]
fn a_large_payload_is_begun_once() {
    let begin = Edit::Begin { facts: facts(0, 900), is_snapshot: false };
    let ChunkChange { chunk, counts, .. } = begin.apply(&Chunk::default()).unwrap();
    assert_eq!((chunk.total, counts.total), (900, 0));
    assert!(begin.apply(&stored("..", &[])).is_none());
}

#[test]
fn a_payload_is_rejected_only_while_no_copy_has_been_read() {
    let error = &refusal();
    let [original, redriven] = &[payload(0), payload(7)];
    let reject = |payload| Edit::RejectPayload { origin: &NO_ORIGIN, payload, size: 1, error };
    assert!(reject(original).apply(&Chunk::default()).is_some());
    assert!(reject(original).apply(&unreadable()).is_none(), "it is rejected already");
    assert!(
        [original, redriven].iter().all(|copy| reject(copy).apply(&stored(".", &[])).is_none())
    );

    let ChunkChange { chunk, new_objects, .. } = reject(redriven).apply(&unreadable()).unwrap();
    assert_eq!(
        (chunk.copy_id, chunk.error.as_ref(), chunk.objects.len()),
        (CopyId(7), Some(error), 0)
    );
    assert!(matches!(new_objects, NewObjects::CopyOf { payload, .. } if payload == redriven));
}

#[test]
fn a_copy_is_obsolete_once_it_is_rejected_or_another_is_read() {
    let roles = |head: &Chunk| [0, 7].map(|copy| PayloadRole::of(CopyId(copy), head));
    let all = [roles(&Chunk::default()), roles(&stored(".", &[])), roles(&unreadable())];
    use PayloadRole::*;
    assert_eq!(all, [[Unread, Unread], [Source, Replaced], [Rejected, Unread]]);
    assert_eq!(
        [Unread, Source, Rejected, Replaced].map(PayloadRole::is_rejected_or_replaced),
        [false, false, true, true]
    );
}

#[test]
fn a_revision_replaces_its_own_object_and_carries_untouched_rows_along_in_order() {
    let [failed, other] = [SetAside::Failed, SetAside::Rejected].map(|kind| object(kind, 1));
    let untouched = &[decisions(1, "f").remove(0).set_aside.unwrap()];
    let context = &context();
    let decisions = &decisions(0, "r.fw");
    let revise = |decisions| Edit::Revise { object: &failed, context, decisions, untouched };

    let change = revise(decisions).apply(&stored("ffffr", &[&failed, &other])).unwrap();
    assert_eq!((states(&change), change.counts.total), ("rffwr".into(), 3));
    assert_eq!(rows_to_keep(&change), [0, 1, 2]);
    assert_eq!(
        change.chunk.objects.iter().map(|pointer| &pointer.key).collect::<Vec<_>>(),
        [&other]
    );

    assert!(
        revise(decisions).apply(&stored("wwwwr", &[&other])).is_none(),
        "another run was first"
    );
    assert!(revise(&[]).apply(&stored("ffffr", &[&failed, &other])).is_none());
}

#[test]
fn a_discarded_payload_keeps_its_error() {
    let discard = Edit::DiscardPayload { object: &object(SetAside::Rejected, 1) };
    let ChunkChange { chunk, .. } = discard.apply(&unreadable()).unwrap();
    assert_eq!((chunk.error.is_some(), chunk.objects.len()), (true, 0));
    assert!(discard.apply(&chunk).is_none());
}

#[test]
fn only_a_chunk_at_rest_one_revision_behind_the_object_is_fenced() {
    let [failed, rejected] = [SetAside::Failed, SetAside::Rejected].map(|kind| object(kind, 1));
    let fence = |revision, chunk: Chunk| {
        Edit::Fence { object: &object(SetAside::Failed, revision) }
            .apply(&chunk)
            .map(|change| states(&change))
    };
    assert_eq!(fence(2, stored("wr", &[&rejected])), Some("wr".into()));
    assert_eq!([1, 3].map(|revision| fence(revision, stored("w", &[]))), [None, None]);
    assert_eq!(
        [stored("w.", &[]), stored("wf", &[&failed])].map(|chunk| fence(2, chunk)),
        [None, None]
    );
}

#[test]
fn a_copy_that_another_run_has_held_is_not_begun_but_its_redriven_copy_is() {
    let begin = |copy| Edit::Begin { facts: facts(copy, 5), is_snapshot: true };
    assert!(begin(0).apply(&unreadable()).is_none());
    assert!(begin(1).apply(&unreadable()).unwrap().chunk.has_open_snapshot());
}
