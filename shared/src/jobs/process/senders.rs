//! Looks up the senders of listed payloads, records their activity, and holds back those that are paused.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use forebay_format::model::ids::SenderName;
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;

use crate::{
    payloads::Pending,
    runtime::{
        Work,
        concurrently::{STORE_CALLS, any_order},
    },
    store::state::activity::{NOTED_WITHIN_MILLIS, RequestKind},
    write::RowWriter,
};

#[derive(Default)]
pub struct ListedSenders {
    /// The times of the requests that this task has recorded, in epoch milliseconds.
    noted: Mutex<HashMap<(SenderName, RequestKind), i64>>,
}

impl ListedSenders {
    /// Returns the payloads that may be processed now. Work remains if a sender could not be looked up,
    /// because it may be paused or have a cap.
    pub fn admit<'a>(
        &'a self,
        writer: &'a RowWriter<'a>,
        mut page: Vec<Pending>,
    ) -> BoxFuture<'a, (Vec<Pending>, Work)> {
        let admitting = async move {
            let names =
                BTreeSet::from_iter(page.iter().map(|pending| pending.key.request.sender.clone()));
            let look_ups =
                names.iter().map(|name| async move { (name, writer.turns.look_up(name).await) });
            let mut work = Work::Done;
            let (mut held, mut recorded) = (BTreeSet::new(), BTreeSet::new());
            for (name, turn) in any_order(STORE_CALLS, look_ups).await {
                if !turn.as_ref().is_ok_and(|turn| !turn.is_paused()) {
                    held.insert(name);
                }
                match turn {
                    Ok(turn) => recorded.extend(turn.has_activity_item.then_some(name)),
                    Err(error) => work &= writer.task.reporter.failed(None, error),
                }
            }
            let of_recorded =
                page.iter().filter(|pending| recorded.contains(&pending.key.request.sender));
            self.note_activity(writer, newest_times(of_recorded)).await;
            page.retain(|pending| !held.contains(&pending.key.request.sender));
            (page, work)
        };
        admitting.boxed()
    }

    async fn note_activity(
        &self,
        writer: &RowWriter<'_>,
        mut newest: BTreeMap<(SenderName, RequestKind), i64>,
    ) {
        newest.retain(|key, time| {
            self.noted.lock().get(key).is_none_or(|noted| *time > noted + NOTED_WITHIN_MILLIS)
        });
        let task = writer.task;
        let notes = newest.into_iter().map(|((sender, kind), time)| async move {
            let note = task.state.note_request(&sender, (&task.dataset.name, kind), time);
            if task.run_or_report(note).await.is_some() {
                self.noted.lock().insert((sender, kind), time);
            }
        });
        any_order(STORE_CALLS, notes).await;
    }
}

/// The payloads must be in the order of their arrival.
fn newest_times<'p>(
    payloads: impl Iterator<Item = &'p Pending>,
) -> BTreeMap<(SenderName, RequestKind), i64> {
    let mut newest = BTreeMap::new();
    for pending in payloads {
        let kind =
            if pending.arrival().is_some() { RequestKind::Sent } else { RequestKind::Replay };
        let request = &pending.key.request;
        newest.insert((request.sender.clone(), kind), request.id.received_at().as_millisecond());
    }
    newest
}
