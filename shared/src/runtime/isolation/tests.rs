//! Tests of the conclusions that a run draws from a crash.

use super::*;

const MINUTE: i64 = 60_000;

fn object(key: &str, crashes: u32) -> PoisonObject {
    PoisonObject { key: key.into(), size: 1, crashes, not_before: 0 }
}

fn state_at(stage: IsolationStage) -> LeaseState {
    let mut state = LeaseState::default();
    state.stage = stage;
    state
}

#[test]
fn two_crashes_cause_no_wait_and_then_the_wait_doubles_up_to_an_hour() {
    let now = 1000;
    let minutes = [0, 1, 2, 3, 4, 5, 6, u32::MAX].map(|earlier_crashes| {
        let mut state = LeaseState::default();
        blame(&mut state, object("a", earlier_crashes), now);
        (state.poison_objects[0].not_before - now) / MINUTE
    });
    assert_eq!(minutes, [0, 0, 4, 8, 16, 32, 60, 60]);
}

#[test]
fn a_blamed_object_is_listed_once_and_the_most_crashes_come_first() {
    let mut state = LeaseState::default();
    state.poison_objects = vec![object("a", 2), object("b", 2)];
    blame(&mut state, object("b", 2), 0);
    assert_eq!(keys_of(&state.poison_objects), ["b", "a"]);
    assert_eq!(state.poison_objects[0].crashes, 3);
}

#[test]
fn a_full_list_drops_the_object_with_the_fewest_crashes() {
    let mut state = LeaseState::default();
    state.poison_objects = (0..MAX_POISON_OBJECTS).map(|n| object(&n.to_string(), 2)).collect();
    blame(&mut state, object("new", 0), 0);
    assert_eq!(state.poison_objects.len(), MAX_POISON_OBJECTS);
    assert!(state.poison_objects.iter().all(|object| object.crashes == 2));
}

#[test]
fn a_search_continues_after_the_object_that_it_died_on() {
    let mut state = state_at(IsolationStage::Searching { after: Some("a".into()), taken: 7 });
    record_crash(&mut state, Some(object("b", 0)), 0);
    assert_eq!(state.stage, IsolationStage::Searching { after: Some("b".into()), taken: 0 });
    assert_eq!(keys_of(&state.poison_objects), ["b"]);
}

#[test]
fn only_a_crash_in_isolation_starts_a_search() {
    let stage_after = |stage| {
        let mut state = state_at(stage);
        record_crash(&mut state, None, 0);
        state.stage
    };
    assert_eq!(stage_after(IsolationStage::Healthy), IsolationStage::AfterCrash);
    assert_eq!(stage_after(IsolationStage::AfterCrash), IsolationStage::AfterCrash);
    assert_eq!(
        stage_after(IsolationStage::Isolated),
        IsolationStage::Searching { after: None, taken: 0 }
    );
}

#[test]
fn the_risk_is_lowest_for_ordinary_work_and_otherwise_grows_with_the_crashes() {
    let mut state = state_at(IsolationStage::Searching { after: None, taken: 0 });
    assert_eq!(risk_of(&state), Risk(1));
    state.poison_objects = vec![object("a", 3), object("b", 1)];
    assert_eq!(risk_of(&state), Risk(5));
    state.stage = IsolationStage::AfterCrash;
    assert_eq!(risk_of(&state), Risk(0));
}
