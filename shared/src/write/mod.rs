//! Writes items to a dataset's table, and gives each row an [`Outcome`].
//!
//! `plan` decides which rows go together, and `execute` carries that out through `batch` and
//! `single`. Every call first waits for the `pacer`. With deletes or snapshots, rows first pass the `gate`.

mod allowance;
mod batch;
mod cap;
mod execute;
mod failure;
mod gate;
mod outcome;
mod pacer;
mod permit;
mod plan;
mod retag;
mod single;

use std::sync::Arc;

use parking_lot::Mutex;

use batch::BatchWriter;
use cap::Cap;
use gate::Gate;
pub(crate) use outcome::Outcome;
use pacer::Pacer;
pub(crate) use pacer::Totals;
use permit::Permit;
use plan::{NewKeyStreak, Row};
use single::SingleWriter;

use crate::{
    config::Dataset,
    mapping::Item,
    model::clock::Clock,
    run::{Lease, Reporter, RunControl},
    store::{
        Stores,
        state::{StateTable, switches::Switches},
        table::DataTable,
    },
};

/// The items that one plan holds in memory.
const PLAN_BYTES: usize = 2 << 20;

/// What mapping made of a record.
pub struct Mapped<'d> {
    /// Or the outcome that the row has without a write.
    pub item: Result<Item<'d>, Outcome>,
    /// Rows of one request share this number, and it grows with arrival.
    pub request: usize,
    /// Rows that lie together in their request share this number.
    pub part: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Calls {
    Batched,
    OnePerRow,
}

pub struct RowWriter<'a> {
    dataset: &'a Dataset,
    table: DataTable<'a>,
    state: &'a StateTable,
    pacer: Arc<Pacer>,
    singles: SingleWriter<'a>,
    batches: BatchWriter<'a>,
    streak: NewKeyStreak,
    gate: Option<Gate<'a>>,
    /// As they were when the run began, if they could be read.
    switches: Mutex<Option<Switches>>,
    /// Why the table has taken nothing.
    blocked: Mutex<Option<String>>,
    control: RunControl,
    reporter: Reporter,
}

impl<'a> RowWriter<'a> {
    /// `window` is the most places that the pacer's window may have.
    pub fn new(
        stores: &'a Stores,
        clock: Clock,
        dataset: &'a Dataset,
        window: usize,
        control: RunControl,
        reporter: Reporter,
    ) -> Self {
        let (table, state) = (stores.table(dataset), stores.state());
        let cap = Cap::of(dataset, state, clock, control.deadline);
        let pacer = Arc::new(Pacer::new(window, cap));
        Self {
            singles: SingleWriter::new(table, pacer.clone()),
            batches: BatchWriter::new(table, pacer.clone()),
            streak: NewKeyStreak::default(),
            gate: Gate::of(stores, clock, dataset),
            switches: Mutex::default(),
            blocked: Mutex::default(),
            dataset,
            table,
            state,
            pacer,
            control,
            reporter,
        }
    }

    /// An outcome for each row, in order. Those that the end of the run cuts off are waiting.
    ///
    /// `mapped` is drawn on a few megabytes at a time, because items can be far larger than their
    /// records: each has its own copy of the fields that come from the envelope.
    pub async fn write(
        &self,
        mapped: Box<dyn Iterator<Item = Mapped<'a>> + Send + '_>,
        calls: Calls,
    ) -> Vec<Outcome> {
        let (mut mapped, mut outcomes) = (mapped.peekable(), Vec::new());
        while mapped.peek().is_some() {
            let (mut rows, mut bytes) = (Vec::new(), 0);
            while let Some(Mapped { item, request, part }) = mapped.next_if(|_| bytes < PLAN_BYTES)
            {
                match item {
                    Err(outcome) => outcomes.push(outcome),
                    Ok(item) => {
                        bytes += item.stored_bytes;
                        rows.push(Row::new(item, request, part, outcomes.len()));
                        outcomes.push(Outcome::Waiting);
                    }
                }
            }
            match &self.gate {
                Some(gate) => Box::pin(gate.write(self, &rows, calls)).await,
                None => {
                    let (permit, all) = (Permit::default(), rows.iter().collect());
                    self.control.until_over(execute::write_all(self, &permit, all, calls)).await;
                }
            }
            for row in rows {
                outcomes[row.index] = row.outcome();
            }
        }
        outcomes
    }

    /// The same, for items that are no rows of a request.
    pub async fn remove(&self, items: Vec<Item<'a>>) -> Vec<Outcome> {
        let mapped = items.into_iter().map(|item| Mapped { item: Ok(item), request: 0, part: 0 });
        self.write(Box::new(mapped), Calls::OnePerRow).await
    }

    /// Keeps to fewer calls in flight from now on.
    pub fn limit_window(&self, places: usize) {
        self.pacer.limit_window(places);
    }

    /// Runs `work` at the rate that the lease's last holder had learned, and passes on its own.
    pub async fn at_the_learned_rate<T>(
        &self,
        lease: &Lease<'_>,
        clock: Clock,
        work: impl Future<Output = T>,
    ) -> T {
        if let Some(learned) = lease.notes().and_then(|notes| notes.rate) {
            self.pacer.take_over(learned, clock.millis());
        }
        let output = work.await;
        lease.note(|notes| notes.rate = self.pacer.hand_over(clock.millis()));
        output
    }

    pub fn totals(&self) -> Totals {
        self.pacer.totals()
    }
}
