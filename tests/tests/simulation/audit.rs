//! Holds the stores against the model, at moments when no run is alive.

use std::collections::{BTreeMap, BTreeSet};

use forebay_tests::App;

use crate::model::Model;

/// What earlier audits saw, which later ones must not contradict.
#[derive(Default)]
pub struct Auditor {
    /// The states of rows that are written or superseded, by mark.
    settled: BTreeMap<String, String>,
    /// Requests that were seen finished with nothing set aside.
    may_expire: BTreeSet<String>,
    /// An operator has discarded bad rows.
    pub discards: bool,
}

impl Auditor {
    /// Every accepted row is somewhere, and its receipt says where.
    pub async fn account_for_every_row(&mut self, app: &App, model: &Model) {
        let (table, ranked, pending) =
            (app.stores.items().await, model.ranked(), app.stores.keys("pending/").await);
        // A row's own replay outranks it too.
        let items = app.stores.scan("forebay").await;
        let replayed =
            items.iter().filter(|item| !item["_forebay_d"].as_s().unwrap().ends_with("#0"));
        let replayed: BTreeSet<_> =
            replayed.map(|item| item["mark"].as_s().unwrap().as_str()).collect();
        for request in &model.requests {
            let (id, is_pending) =
                (&request.id, pending.iter().any(|key| key.contains(&request.id)));
            let reply = app.get(&format!("d/requests/{id}")).await;
            if reply.status == 404 || reply.json["status"] == "pending" {
                assert!(is_pending || self.may_expire.contains(id), "{id} is lost");
                continue;
            }
            let rows = app.rows(id, "waiting,written,superseded,retrying,rejected").await;
            assert_eq!(
                (rows.len(), &reply.json["rows"]["total"]),
                (request.rows.len(), &request.rows.len().into()),
                "{id}"
            );
            for state in ["waiting", "written", "superseded", "retrying", "rejected"] {
                assert_eq!(
                    reply.json["rows"][state],
                    rows.iter().filter(|row| row["state"] == state).count(),
                    "{state} rows of {id}"
                );
            }

            let mut is_final = true;
            for (view, row) in rows.iter().zip(&request.rows) {
                let (state, mark) = (view["state"].as_str().unwrap(), row.mark.as_str());
                assert!(
                    self.settled.get(mark).is_none_or(|before| before == state)
                        || self.may_expire.contains(id),
                    "{mark} was settled, and is now {state}"
                );
                match state {
                    "waiting" => assert!(is_pending, "{mark} is waiting, and its payload is gone"),
                    "rejected" if self.discards && row.is_bad && view["record"].is_null() => {
                        continue;
                    }
                    "retrying" | "rejected" => assert_eq!(
                        view["record"],
                        row.record(),
                        "{mark} is {state}, and not in an object"
                    ),
                    _ => {
                        let holder = table
                            .get(&format!("{}/1", row.key))
                            .map(|item| ranked[item["mark"].as_str().unwrap()].0);
                        let own = Some(ranked[mark].0);
                        assert!(
                            if state == "written" || replayed.contains(mark) {
                                holder >= own
                            } else {
                                holder > own
                            },
                            "{mark} is {state}, and the item is from {holder:?}"
                        );
                        self.settled.insert(mark.into(), state.into());
                        continue;
                    }
                }
                is_final = false;
            }
            if is_final {
                self.may_expire.insert(id.clone());
            }
        }
    }

    /// With all work done: the table is the model's, and exactly the bad rows are set aside.
    pub async fn check_the_end(&mut self, app: &App, model: &Model) {
        self.account_for_every_row(app, model).await;
        assert_eq!(app.stores.items().await, model.table());
        app.assert_drained().await;
        let archive = app.stores.keys("archive/").await;
        assert_eq!(archive.len(), model.requests.len());

        let lines = app.stores.lines("rejected/").await;
        for request in &model.requests {
            let own = lines.iter().filter(|line| line["requestId"] == request.id);
            let mut kept: Vec<_> = own.map(|line| line["row"].as_u64().unwrap() as usize).collect();
            kept.sort_unstable();
            let bad = (0..request.rows.len())
                .filter(|row| request.rows[*row].is_bad && (!self.discards || kept.contains(row)));
            assert_eq!(kept, bad.collect::<Vec<_>>(), "rejected rows of {}", request.id);
        }
    }
}
