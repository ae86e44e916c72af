//! Compares the stores with the model, at moments when no run is in progress.

use std::collections::{BTreeMap, BTreeSet};

use forebay_tests::App;
use serde_json::Value;

use crate::{
    deployment::SettingsVersion,
    model::{Model, Quality, Ranked, Readability, SentRequest, SentRow},
    paths::Path,
};

const STATES: [&str; 6] = ["waiting", "written", "superseded", "skipped", "retrying", "rejected"];

/// Remembers what earlier audits saw, which later audits must not contradict.
#[derive(Default)]
pub struct Auditor {
    /// The states of the rows that are written or superseded, by each row's mark.
    settled: BTreeMap<String, String>,
    /// The ids of the requests whose receipts have shown rows.
    read: BTreeSet<String>,
    /// The ids of the requests that the last audit found finished, with nothing set aside.
    finished: BTreeSet<String>,
    expired: BTreeSet<String>,
    pub paths: BTreeSet<Path>,
}

/// The contents of the stores at one moment, together with the model.
struct StoreContents<'a> {
    app: &'a App,
    model: &'a Model,
    ranked: BTreeMap<&'a str, Ranked<'a>>,
    table: BTreeMap<String, Value>,
    /// The marks of the items that a replay wrote.
    replayed: BTreeSet<String>,
    pending: Vec<String>,
    rejected_payloads: Vec<String>,
}

impl<'a> StoreContents<'a> {
    /// Reads the stores. It asserts that each item is a whole, unchanged row, and that the settings
    /// which wrote the item accept that row.
    async fn take(app: &'a App, model: &'a Model) -> Self {
        let (ranked, mut table) = (model.ranked(), app.stores.items().await);
        for (key, item) in &mut table {
            let settings_version = item.as_object_mut().unwrap().remove("edition").unwrap();
            let source = ranked.get(item["mark"].as_str().unwrap());
            let source = source.unwrap_or_else(|| panic!("{item} must never be written"));
            assert_eq!((key, &*item), (&source.item_key(), &source.item()));
            assert!(
                source.row.quality == Quality::Good
                    || settings_version == SettingsVersion::New.stamp()
            );
        }
        let mut replayed = BTreeSet::new();
        for item in app.stores.scan("forebay").await {
            let mark = item["mark"].as_s().unwrap();
            let tag = &item[&format!("_forebay_{}", ranked[mark.as_str()].request.dataset)];
            if !tag.as_s().unwrap().ends_with("#0") {
                replayed.insert(mark.clone());
            }
        }
        let pending = app.stores.keys("pending/").await;
        let mut rejected_payloads = app.stores.keys("rejected/").await;
        rejected_payloads.retain(|key| key.ends_with(".payload"));
        Self { app, model, ranked, table, replayed, pending, rejected_payloads }
    }

    fn is_pending(&self, request: &SentRequest) -> bool {
        self.pending.iter().any(|key| key.contains(&request.id))
    }

    fn rejected_copies(&self, request: &SentRequest) -> Vec<&String> {
        self.rejected_payloads.iter().filter(|key| key.contains(&request.id)).collect()
    }

    /// Asserts that the item under a settled row's key comes from that row, or from a row that
    /// outranks it.
    fn assert_is_settled(&self, row: &SentRow, state: &str) {
        let own = &self.ranked[row.mark.as_str()];
        let item = self.table.get(&own.item_key());
        let holder = item.map(|item| self.ranked[item["mark"].as_str().unwrap()].rank);
        // A row can also be superseded by its own replay.
        let may_be_its_own = state == "written" || self.replayed.contains(&row.mark);
        assert!(
            holder > Some(own.rank) || (may_be_its_own && holder == Some(own.rank)),
            "{} is {state}, and the item is from {holder:?}",
            row.mark
        );
    }
}

impl Auditor {
    /// Asserts that every accepted row is stored somewhere, and that its receipt says where.
    pub async fn account_for_every_row(&mut self, app: &App, model: &Model) {
        self.account(&StoreContents::take(app, model).await).await;
    }

    /// Allows the requests that are finished to have no receipt, or a fresh receipt, in later
    /// audits.
    pub fn let_receipts_expire(&mut self) {
        self.expired.extend(self.finished.iter().cloned());
    }

    pub fn has_expired(&self, id: &str) -> bool {
        self.expired.contains(id)
    }

    async fn account(&mut self, now: &StoreContents<'_>) {
        self.finished.clear();
        for request in &now.model.requests {
            let SentRequest { dataset, id, .. } = request;
            let reply = now.app.get(&format!("{dataset}/requests/{id}")).await;
            let is_finished = match (reply.status, reply.json["status"].as_str()) {
                (404, _) => {
                    assert!(self.has_expired(id), "{id} is lost");
                    self.paths.insert(Path::ReceiptExpired);
                    true
                }
                (200, Some("pending")) => {
                    assert!(now.is_pending(request), "{id} is pending, and its payload is gone");
                    self.assert_was_never_read(request);
                    false
                }
                (200, Some("failed")) => self.account_for_payload(now, request, &reply.json).await,
                (200, _) => self.account_for_rows(now, request, &reply.json).await,
                _ => panic!("{}", reply.text),
            };
            if is_finished {
                self.finished.insert(id.clone());
            }
        }
        if !now.replayed.is_empty() {
            self.paths.insert(Path::RowReplayed);
        }
    }

    fn assert_was_never_read(&self, SentRequest { id, .. }: &SentRequest) {
        assert!(!self.read.contains(id) || self.has_expired(id), "{id} has lost its rows");
    }

    /// Asserts that an unreadable payload is kept as it was sent, unless an operator has discarded
    /// it. Returns true if the payload is discarded.
    async fn account_for_payload(
        &self,
        now: &StoreContents<'_>,
        request: &SentRequest,
        receipt: &Value,
    ) -> bool {
        assert_eq!(
            receipt["error"]["code"].as_str(),
            request.readability.error_code(),
            "{receipt}"
        );
        self.assert_was_never_read(request);
        let copies = now.rejected_copies(request);
        for key in &copies {
            assert!(now.app.stores.object(key).await == request.body, "{key} has changed");
        }
        let may_be_gone = now.model.payloads_to_discard.contains(&request.id);
        assert!(!copies.is_empty() || may_be_gone, "the payload of {} is lost", request.id);
        copies.is_empty()
    }

    /// Asserts that each row is where its receipt says. Returns true if no row is waiting or set
    /// aside.
    async fn account_for_rows(
        &mut self,
        now: &StoreContents<'_>,
        request: &SentRequest,
        receipt: &Value,
    ) -> bool {
        let SentRequest { dataset, id, .. } = request;
        assert_ne!(request.readability, Readability::Broken, "{receipt}");
        self.read.insert(id.clone());
        let views = now.app.rows_in(dataset, id, &STATES.join(",")).await;
        assert_eq!(views.len(), request.rows.len(), "{id}");
        assert_eq!(receipt["rows"]["total"], request.rows.len(), "{id}");
        for state in STATES {
            let count = views.iter().filter(|view| view["state"] == state).count();
            assert_eq!(
                receipt["rows"][state].as_u64().unwrap_or(0),
                count as u64,
                "{state} rows of {id}"
            );
        }

        let mut is_finished = true;
        for (view, row) in views.iter().zip(&request.rows) {
            let (state, mark) = (view["state"].as_str().unwrap(), &row.mark);
            assert!(
                self.settled.get(mark).is_none_or(|before| before == state) || self.has_expired(id),
                "{mark} was settled, and is now {state}"
            );
            match state {
                "waiting" => {
                    assert!(now.is_pending(request), "{mark} is waiting, and its payload is gone");
                    is_finished = false;
                }
                "skipped" => {
                    assert!(row.quality == Quality::Skipped, "{mark} is skipped");
                    self.paths.insert(Path::RowSkipped);
                }
                "rejected" if view["record"].is_null() => {
                    let may_be_gone = now.model.bad_rows_may_be_discarded;
                    assert!(may_be_gone && row.quality == Quality::Bad, "{mark} is lost");
                    self.paths.insert(Path::RowDiscarded);
                }
                "retrying" | "rejected" => {
                    assert_eq!(view["record"], row.record(), "{mark} is {state}, and not kept");
                    let code = view["code"].as_str().unwrap();
                    assert!(state == "retrying" || row.rejection_codes().contains(&code), "{view}");
                    is_finished = false;
                }
                _ => {
                    now.assert_is_settled(row, state);
                    self.settled.insert(mark.clone(), state.into());
                    if state == "superseded" {
                        self.paths.insert(Path::RowSuperseded);
                    }
                }
            }
        }
        is_finished
    }

    /// Checks the stores after all work is done. The table must equal the model's, every readable
    /// payload must be archived, and exactly the bad rows and the broken payloads must be set
    /// aside.
    pub async fn check_the_end(&mut self, app: &App, model: &Model) {
        let now = StoreContents::take(app, model).await;
        self.account(&now).await;
        app.assert_drained().await;
        assert_eq!(now.table, model.table(&self.read));

        let archive = app.stores.archived().await;
        assert_eq!(archive.len(), self.read.len());
        let lines = app.stores.lines("rejected/").await;
        for line in &lines {
            assert_eq!(line["record"]["rev"], "bad", "a redrive should have taken {line}");
        }
        let mut kept_payloads = 0;
        for request in &model.requests {
            let (SentRequest { id, .. }, copies) = (request, now.rejected_copies(request));
            if self.read.contains(id) {
                // A redelivery differs in the white space at its end.
                let archived = &archive[id];
                let is_redelivery = *archived != request.body;
                if is_redelivery {
                    self.paths.insert(Path::RedeliveryGaveRows);
                }
                assert!(archived.trim_ascii_end() == request.body, "the archive has changed {id}");
                assert_bad_rows_are_kept(model, request, &lines);
            } else if copies.is_empty() {
                assert!(model.payloads_to_discard.contains(id), "{id} was never read");
            } else {
                assert_eq!(request.readability, Readability::Broken, "{id} was never read");
                kept_payloads += 1;
            }
        }
        assert_eq!(now.rejected_payloads.len(), kept_payloads, "{:?}", now.rejected_payloads);
    }
}

/// Asserts that `lines` has each bad row of the request once, unless the row has been discarded.
fn assert_bad_rows_are_kept(model: &Model, request: &SentRequest, lines: &[Value]) {
    // A compact line omits its request's id if the line before it has the same id.
    let mut id = None;
    let own = lines.iter().filter(|line| {
        id = line["requestId"].as_str().or(id);
        id == Some(&request.id)
    });
    let mut kept: Vec<_> = own.map(|line| line["row"].as_u64().unwrap() as usize).collect();
    kept.sort_unstable();
    let bad = (0..request.rows.len())
        .filter(|row| request.rows[*row].quality == Quality::Bad)
        .filter(|row| !model.bad_rows_may_be_discarded || kept.contains(row));
    assert_eq!(kept, bad.collect::<Vec<_>>(), "rejected rows of {}", request.id);
}
