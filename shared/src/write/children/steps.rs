//! The calls of each step, which the families of one round share as far as DynamoDB allows.

use std::collections::BTreeSet;

use super::family::{ChildWrite, Family};
use crate::{
    runtime::concurrently::{STORE_CALLS, in_order},
    store::{ErrorClass, StoreError},
    write::{
        Calls, Outcome,
        execute::{self, Executor},
        plan::{PlannedRow, PlannedRows},
        ranks::StoredRanks,
        rechecks::{self, Recheck},
        send_deadline::SendDeadline,
    },
};

#[derive(Clone, Copy)]
pub struct Steps<'s> {
    pub executor: &'s Executor<'s>,
    pub calls: Calls,
}

/// What step 4 has done. Families are given by their positions.
#[derive(Default)]
struct Written {
    families: Vec<usize>,
    over_other_writers: Vec<usize>,
    /// These are the keys of the rechecks' timers.
    timers: Vec<String>,
    has_unanswered_calls: bool,
}

impl Steps<'_> {
    /// Takes steps 2 to 7. Returns the positions of the families that have replaced an item without a tag.
    pub async fn take_all(self, families: &mut [Family<'_>]) -> Vec<usize> {
        let all = Vec::from_iter(0..families.len());
        let listed = self.list(families, all).await;
        let written = self.write(families, &listed).await;
        self.remove(families, &listed).await;

        let overtaken = self.find_overtaken(families, &written.families).await;
        let listed = self.list(families, overtaken).await;
        self.remove(families, &listed).await;

        let is_certain = !written.has_unanswered_calls
            && written.families.iter().all(|at| families[*at].failure.is_none());
        if is_certain && !written.timers.is_empty() {
            // A timer that stays costs only a needless recheck.
            let _ = self.executor.task.bucket.delete(written.timers).await;
        }
        written.over_other_writers
    }

    /// Takes steps 2 and 3, and returns the families for which they have succeeded.
    async fn list(self, families: &mut [Family<'_>], chosen: Vec<usize>) -> Vec<usize> {
        let task = self.executor.task;
        let queries =
            Vec::from_iter(chosen.iter().map(|at| task.tables.children(families[*at].parent)));
        let lists = in_order(STORE_CALLS, queries.into_iter()).await;
        let mut listed = Vec::new();
        for (at, children) in chosen.into_iter().zip(lists) {
            match children {
                Ok(children) => {
                    families[at].listed = children;
                    listed.push(at);
                }
                Err(error) => self.give_up(families, &[at], &error),
            }
        }

        let (unsure, mut sure): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|at| families[*at].needs_ranks());
        let parents = Vec::from_iter(unsure.iter().map(|at| families[*at].parent));
        match StoredRanks::read(task, &parents).await {
            Ok(ranks) => {
                unsure.iter().zip(ranks).for_each(|(at, ranks)| families[*at].set_ranks(ranks));
                sure.extend(unsure);
            }
            Err(error) => self.give_up(families, &unsure, &error),
        }
        sure
    }

    /// Takes step 4.
    async fn write(self, families: &mut [Family<'_>], chosen: &[usize]) -> Written {
        let task = self.executor.task;
        let mut written = Written::default();
        let mut rechecks = BTreeSet::new();
        let (mut new, mut present) = (Vec::new(), Vec::new());
        for &at in chosen {
            let writes = families[at].writes();
            let Some(first) = writes.first() else { continue };
            let tag = first.item.tag.as_str().into();
            rechecks.insert(Recheck::Children { parent: families[at].parent.stored(), tag });
            written.families.push(at);
            for ChildWrite { item, is_new, replaces_another_writer } in writes {
                if replaces_another_writer {
                    written.over_other_writers.push(at);
                }
                if is_new { &mut new } else { &mut present }.push(PlannedRow::new(item, 0, 0, at));
            }
        }

        let mut left = (waiting(&new), waiting(&present));
        while !left.0.is_empty() || !left.1.is_empty() {
            // The deadline starts first, so that the recheck is due after every write that it allows.
            let send_deadline = SendDeadline::new(task.clock);
            match rechecks::schedule(task, &rechecks).await {
                Ok(timer) => written.timers.push(timer),
                Err(error) => {
                    task.reporter.problem(None, error);
                    break;
                }
            }
            execute::write_listed(self.executor, &send_deadline, left, self.calls).await;
            written.has_unanswered_calls |= send_deadline.has_unanswered_calls();
            if !send_deadline.has_expired() {
                break;
            }
            left = (waiting(&new), waiting(&present));
        }
        for row in new.iter().chain(&present) {
            families[row.index].note(row.outcome());
        }
        written
    }

    /// Takes step 5.
    async fn remove(self, families: &mut [Family<'_>], chosen: &[usize]) {
        let mut rows = Vec::new();
        for &at in chosen {
            rows.extend(
                families[at].removals().into_iter().map(|item| PlannedRow::new(item, 0, 0, at)),
            );
        }
        let no_deadline = SendDeadline::default();
        execute::write_listed(
            self.executor,
            &no_deadline,
            (Vec::new(), waiting(&rows)),
            self.calls,
        )
        .await;
        for row in &rows {
            families[row.index].note(row.outcome());
        }
    }

    /// Reads the parents for step 6, and returns the families whose winners have been overtaken.
    async fn find_overtaken(self, families: &mut [Family<'_>], chosen: &[usize]) -> Vec<usize> {
        let parents = Vec::from_iter(chosen.iter().map(|at| families[*at].parent));
        let mut overtaken = Vec::new();
        match self.executor.task.tables.tags(&parents).await {
            Ok(stored) => {
                for (&at, stored) in chosen.iter().zip(stored) {
                    if families[at].restart_if_overtaken(stored.tag.as_ref()) {
                        overtaken.push(at);
                    }
                }
            }
            Err(error) => self.give_up(families, chosen, &error),
        }
        overtaken
    }

    /// Leaves the rows of these families waiting, because a read has failed.
    fn give_up(self, families: &mut [Family<'_>], chosen: &[usize], error: &StoreError) {
        if error.class == ErrorClass::Configuration {
            self.executor.stop_for_unusable_table(error);
        } else {
            self.executor.task.reporter.problem(None, error);
        }
        for &at in chosen {
            families[at].note(Outcome::Waiting);
        }
    }
}

fn waiting<'r>(rows: &'r [PlannedRow<'r>]) -> PlannedRows<'r> {
    rows.iter().filter(|row| row.outcome() == Outcome::Waiting).collect()
}
