//! Tests of the order, the samples and the batch sizes that a plan chooses.

use std::sync::LazyLock;

use forebay_format::{
    map::{Item, ItemKey, tag::Tag},
    schema::WriteMode,
    settings::Settings,
    value::Value,
};

use super::{
    NewKeyStreak, Plan, PlannedRow, SampleRows, WritePath, agreed, batch_length, route, sample,
    sample_groups,
};
use crate::{
    store::table::{BatchKind, KeyWas},
    write::outcome::Outcome,
};

static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let text = "[datasets.d]\ntable = 'things'\nwrite = 'replace'\npartition_key = { name = 'id', value = '{id}' }";
    Settings::parse("test", text).unwrap()
});

/// Builds rows from their key, request, chunk and size. Each row ranks above the rows before it.
fn rows(
    described: impl IntoIterator<Item = (String, usize, usize, usize)>,
) -> Vec<PlannedRow<'static>> {
    let id = "019b0000-0000-7000-8000-000000000000".parse().unwrap();
    let row = |(index, (key, request, chunk, stored_bytes))| {
        let tag = Tag::new(&Default::default(), id, index as u32, None);
        let kind = SETTINGS.datasets.values().next().unwrap().schema.first_kind();
        let keys = ItemKey { kind, values: vec![Value::String(String::into(key))] };
        let item =
            Item { stored_bytes, ..Item::new(forebay_format::map::Action::Upsert, keys, tag) };
        PlannedRow::new(item, request, chunk, index)
    };
    described.into_iter().enumerate().map(row).collect()
}

fn in_chunks(lengths: &[usize]) -> Vec<PlannedRow<'static>> {
    let chunks = lengths.iter().enumerate().flat_map(|(chunk, length)| vec![chunk; *length]);
    rows(chunks.enumerate().map(|(key, chunk)| (key.to_string(), 0, chunk, 1)))
}

fn indexes(rows: &[&PlannedRow<'_>]) -> Vec<usize> {
    rows.iter().map(|row| row.index).collect()
}

fn streak_of(length: u32) -> NewKeyStreak {
    let streak = NewKeyStreak::default();
    for _ in 0..length {
        streak.note(KeyWas::New);
    }
    streak
}

#[test]
fn rows_of_one_key_go_by_request_and_then_highest_first() {
    let keys = [("z", 0), ("a", 0), ("b", 0), ("a", 0), ("a", 1), ("a", 1)];
    let rows = rows(keys.map(|(key, request)| (key.into(), request, 0, 1)));
    let plan = Plan::of(&rows);

    assert_eq!(indexes(&plan.first_rows), [0, 2, 3]);
    assert_eq!(
        plan.same_key_rows.iter().map(|rows| indexes(rows)).collect::<Vec<_>>(),
        [[3, 1, 5, 4]]
    );
}

#[test]
fn a_row_waits_until_it_is_given_an_outcome() {
    let row = &in_chunks(&[1])[0];
    assert_eq!(row.outcome(), Outcome::Waiting);
    row.set_outcome(Outcome::Superseded);
    assert_eq!(row.outcome(), Outcome::Superseded);
}

#[test]
fn small_chunks_are_sampled_together_and_no_group_is_empty() {
    let groups = |lengths: &[usize]| {
        let rows = in_chunks(lengths);
        sample_groups(&Vec::from_iter(&rows)).iter().map(|group| indexes(group)).collect::<Vec<_>>()
    };
    assert_eq!(groups(&[2, 8, 7]), [Vec::from_iter(2..10), (0..2).chain(10..17).collect()]);
    assert_eq!(groups(&[8, 8]), [Vec::from_iter(0..8), Vec::from_iter(8..16)]);
    assert_eq!(groups(&[]).len(), 0);
}

#[test]
fn both_ends_are_sampled_until_keys_have_long_been_new() {
    assert_eq!(sample(&[1, 2, 3, 4], &streak_of(7)), (SampleRows::Ends(1, 4), &[2, 3][..]));
    assert_eq!(sample(&[1, 2, 3, 4], &streak_of(8)), (SampleRows::First(1), &[2, 3, 4][..]));
    for streak in [0, 8] {
        assert_eq!(sample(&[1, 2, 3], &streak_of(streak)), (SampleRows::None, &[1, 2, 3][..]));
    }
}

#[test]
fn one_sample_that_is_not_new_ends_a_streak() {
    for not_new in [KeyWas::Present, KeyWas::Unknown] {
        let streak = streak_of(20);
        streak.note(not_new);
        for _ in 0..7 {
            streak.note(KeyWas::New);
        }
        assert!(!streak.is_trusted());
    }
}

#[test]
fn only_samples_that_agree_lead_to_a_batch() {
    use KeyWas::{New, Present, Unknown};
    let routes = |first, last| {
        [WriteMode::Replace, WriteMode::Merge].map(|mode| route(agreed(first, last), mode))
    };
    assert_eq!(
        routes(New, New),
        [WritePath::Batch(BatchKind::Insert), WritePath::Batch(BatchKind::Insert)]
    );
    assert_eq!(routes(Present, Present), [WritePath::Single, WritePath::Batch(BatchKind::Update)]);
    for (first, last) in [(Present, New), (New, Present), (New, Unknown), (Unknown, Unknown)] {
        assert_eq!(routes(first, last), [WritePath::Single, WritePath::Single]);
    }
}

#[test]
fn a_batch_ends_at_its_rows_or_its_bytes() {
    let length = |kilobytes: &[usize], max_rows| {
        let rows = rows(kilobytes.iter().map(|size| (String::new(), 0, 0, size * 1024)));
        batch_length(&Vec::from_iter(&rows), max_rows)
    };
    assert_eq!(length(&[1; 30], 25), Some(25));
    assert_eq!(length(&[1; 2], 25), Some(2));
    assert_eq!(length(&[128, 128, 1], 25), Some(2));
    assert_eq!(length(&[400, 1], 25), Some(1), "or the rows after it would never go");
    assert_eq!([length(&[1], 25), length(&[], 25)], [None, None]);
}
