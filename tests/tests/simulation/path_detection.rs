//! Works out which paths a seed reached, from its calls and the stores' answers.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use forebay_tests::{
    faults::{Actor, Call, Fault, Store},
    journal::{Answer, Entry},
};
use serde_json::Value;

use crate::{
    deployment::{START, SettingsVersion},
    paths::Path,
    senders::LARGE_BYTES,
};

/// No commit takes this long to reach the store, so an older timestamp in it shows a slow clock.
const LONGEST_COMMIT_MILLIS: i64 = 10_000;

pub fn paths_in(entries: &[Entry]) -> BTreeSet<Path> {
    let mut landed: Vec<_> =
        entries.iter().filter_map(|entry| Some((entry, entry.answer.as_ref()?))).collect();
    landed.sort_by_key(|(_, answer)| answer.at);
    let mut detector = PathDetector::default();
    for (entry, answer) in landed {
        detector.see(entry, answer);
    }
    detector.paths
}

/// Follows the calls in the order in which they took effect.
#[derive(Default)]
struct PathDetector {
    paths: BTreeSet<Path>,
    /// The pending keys that Forebay wrote. Any other pending key belongs to an upload.
    own_keys: BTreeSet<String>,
    newest_post: String,
    listed: BTreeSet<String>,
    large_keys: BTreeSet<String>,
    /// The chunks that were stored, as text.
    commits: BTreeSet<String>,
    /// The payloads that were rejected as unreadable, by request id.
    unreadable: BTreeMap<String, Unreadable>,
    /// The marks of the rows that the old settings rejected.
    rejected_marks: BTreeSet<String>,
    new_settings_wrote: bool,
    /// The time at which `process` last wrote a row, and whether that row was the second dataset's.
    last_write: Option<(Duration, bool)>,
}

/// The history of a payload that was rejected as unreadable.
#[derive(Default)]
struct Unreadable {
    /// The pending keys that have been copied to `rejected/`.
    old_copies: BTreeSet<String>,
    /// The pending key of the last redrive.
    redriven_to: Option<String>,
    is_read: bool,
    is_discarded: bool,
}

/// Returns the request id in a key under `pending/`.
pub fn pending_id(key: &str) -> Option<&str> {
    key.strip_prefix("pending/")?.split_once('/')?.1.split('.').next()
}

impl PathDetector {
    fn mark_if(&mut self, path: Path, is_reached: bool) {
        if is_reached {
            self.paths.insert(path);
        }
    }

    fn see(&mut self, entry: &Entry, answer: &Answer) {
        self.mark_if(Path::RunKilled, entry.fault == Fault::KillAfter);
        self.mark_if(Path::ReplyLost, entry.fault == Fault::LostReply);
        self.mark_if(Path::CallLandedLate, matches!(entry.fault, Fault::LandsLate(_)));
        match entry.call.store {
            Store::Bucket => self.see_bucket(entry, answer),
            Store::StateTable => self.see_state(entry, answer),
            _ => entry.call.rows.iter().for_each(|row| self.see_row(entry.call.actor, row, answer)),
        }
    }

    fn see_bucket(&mut self, entry: &Entry, answer: &Answer) {
        let Call { actor, operation, keys, .. } = &entry.call;
        if *actor == Actor::Process {
            for key in keys {
                self.see_use_of_old_copy(key);
            }
        }
        match (operation.as_str(), keys.as_slice()) {
            _ if answer.status >= 300 => {}
            ("ListObjectsV2", _) => self.see_listing(str::from_utf8(&answer.body).unwrap()),
            ("GetObject", [key]) if key.contains("/envelope-") => {
                self.mark_if(Path::SharedEnvelopeRead, true)
            }
            ("GetObject", [key]) if key.ends_with(".inspection") => {
                self.mark_if(Path::CheckpointFound, answer.status == 200)
            }
            ("GetObject", [key]) if answer.body.len() > LARGE_BYTES => {
                self.large_keys.insert(key.clone());
            }
            ("CopyObject", [from, to]) => self.see_copy(from, to),
            ("PutObject", [key]) if key.starts_with("rejected/") && key.ends_with(".jsonl") => {
                self.see_rejected_rows(str::from_utf8(&entry.body).unwrap());
            }
            ("PutObject", [key]) if key.ends_with(".zip") => {
                self.mark_if(Path::GroupArchived, true)
            }
            ("PutObject", [key]) if *actor == Actor::Receive => self.see_post(key),
            _ => {}
        }
    }

    fn see_post(&mut self, key: &str) {
        if key.contains(".vendor.") {
            return self.mark_if(Path::RedeliveryStoredAsCopy, true);
        }
        if let Some(id) = pending_id(key)
            && self.own_keys.insert(key.into())
        {
            self.mark_if(Path::ArrivalsSwapped, id < self.newest_post.as_str());
            self.newest_post = id.into();
        }
    }

    fn see_listing(&mut self, xml: &str) {
        let keys = xml.split("<Key>").skip(1).map(|rest| rest.split_once('<').unwrap().0);
        for key in keys.filter(|key| pending_id(key).is_some()) {
            if self.listed.insert(key.into()) && !self.own_keys.contains(key) {
                let folder = key.rsplit_once('/').unwrap().0;
                let is_newer = |other: &String| other.starts_with(folder) && other.as_str() > key;
                self.mark_if(Path::UploadLandedBehind, self.listed.iter().any(is_newer));
            }
        }
    }

    fn see_copy(&mut self, from: &str, to: &str) {
        let is_large = self.large_keys.contains(from);
        if let Some(id) = pending_id(to) {
            self.own_keys.insert(to.into());
            if let Some(payload) = self.unreadable.get_mut(id) {
                payload.redriven_to = Some(to.into());
            }
        } else if to.starts_with("rejected/") {
            let payload = self.unreadable.entry(pending_id(from).unwrap().into()).or_default();
            payload.old_copies.insert(from.into());
            self.mark_if(Path::SmallPayloadRejected, !is_large);
            self.mark_if(Path::LargePayloadRejected, is_large);
        } else if !self.own_keys.contains(from) {
            self.mark_if(Path::SmallUploadArchived, !is_large);
            self.mark_if(Path::LargeUploadArchived, is_large);
        }
    }

    fn see_use_of_old_copy(&mut self, key: &str) {
        let payload = pending_id(key).and_then(|id| self.unreadable.get(id));
        if let Some(payload) = payload.filter(|payload| payload.old_copies.contains(key)) {
            let Unreadable { is_read, is_discarded, .. } = *payload;
            let is_redriven = payload.redriven_to.as_ref().is_some_and(|newest| newest != key);
            self.mark_if(Path::OldCopyAfterRedrive, is_redriven);
            self.mark_if(Path::OldCopyAfterRead, is_read);
            self.mark_if(Path::OldCopyAfterDiscard, is_discarded);
        }
    }

    fn see_rejected_rows(&mut self, lines: &str) {
        for line in lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            self.mark_if(Path::RetriesExhausted, line["error"]["code"] == "retries_exhausted");
            if line["error"]["code"] == "invalid_time" {
                self.rejected_marks.insert(line["record"]["mark"].to_string());
            }
        }
    }

    fn see_state(&mut self, entry: &Entry, answer: &Answer) {
        let Call { operation, json, .. } = &entry.call;
        let is_refused = str::from_utf8(&answer.body).unwrap().contains("ConditionalCheckFailed");
        let key = json["Key"]["pk"]["S"].as_str().unwrap_or_default();
        if json["Item"]["pk"]["S"] == "refusals" {
            return;
        }
        if operation == "PutItem" && answer.status == 200 {
            self.see_commit(entry, &json["Item"]);
        } else if operation == "BatchExecuteStatement" && answer.status == 200 {
            self.see_batched_commits(entry, answer);
        } else if operation == "PutItem" {
            // A commit that the SDK resends fails against its own first attempt, which is no
            // conflict.
            let is_resent = self.commits.contains(json["Item"]["chunk"]["S"].as_str().unwrap());
            self.mark_if(Path::CommitConflict, is_refused && !is_resent);
        } else if key.starts_with("lease#") {
            let notes = json["ExpressionAttributeValues"][":notes"]["S"].as_str();
            let names_a_payload = notes.is_some_and(|notes| notes.contains(r#""workingOn":{"#));
            self.mark_if(Path::LeaseRefused, is_refused && notes.is_none());
            self.mark_if(Path::PayloadIsolated, names_a_payload);
        } else {
            self.mark_if(Path::RateSlotReserved, key.starts_with("rate#") && answer.status == 200);
        }
    }

    fn see_batched_commits(&mut self, entry: &Entry, answer: &Answer) {
        // The fault layer has left some statements out of this answer.
        if matches!(entry.fault, Fault::Inside200(_)) {
            return;
        }
        let replies: Value = serde_json::from_slice(&answer.body).unwrap();
        for (index, statement) in
            entry.call.json["Statements"].as_array().unwrap().iter().enumerate()
        {
            let is_stored = replies["Responses"][index]["Error"].is_null();
            self.mark_if(Path::CommitsBatched, is_stored);
            self.mark_if(Path::InsertRefused, !is_stored);
            let names = statement["Statement"].as_str().unwrap().split('\'').skip(1).step_by(2);
            let values = statement["Parameters"].as_array().unwrap().iter().cloned();
            if is_stored {
                self.see_commit(entry, &Value::from_iter(names.zip(values)));
            }
        }
    }

    fn see_commit(&mut self, entry: &Entry, item: &Value) {
        let text = |name: &str| item[name]["S"].as_str().unwrap();
        self.commits.insert(text("chunk").into());
        let chunk: Value = serde_json::from_str(text("chunk")).unwrap();
        self.mark_if(Path::LaterChunk, text("pk").starts_with("chunks#"));

        let skew = chunk["updatedAt"].as_i64().unwrap() - (START + entry.at).as_millisecond();
        self.mark_if(Path::ClockAhead, skew > 0);
        self.mark_if(Path::ClockBehind, skew < -LONGEST_COMMIT_MILLIS);

        if let Some(payload) = self.unreadable.get_mut(text("sk")) {
            let is_read = chunk["error"].is_null();
            let is_discarded = !is_read && chunk["objects"].is_null();
            let is_redriven = chunk["take"] != 0;
            (payload.is_read, payload.is_discarded) = (is_read, is_discarded);
            self.mark_if(Path::RedrivenPayloadRead, is_redriven && is_read);
            self.mark_if(Path::RedrivenPayloadRejectedAgain, is_redriven && !is_read);
            self.mark_if(Path::PayloadDiscarded, is_discarded);
        }
    }

    fn see_row(&mut self, actor: Actor, row: &str, answer: &Answer) {
        let is_old = row.contains(SettingsVersion::Old.stamp());
        self.mark_if(Path::SettingsOverlapped, is_old && self.new_settings_wrote);
        self.new_settings_wrote |= !is_old;
        match actor {
            Actor::Process => {
                let is_second = row.contains("_forebay_e");
                let is_beside = |(at, was_second)| {
                    was_second != is_second && answer.at < at + Duration::from_secs(1)
                };
                self.mark_if(Path::DatasetsSideBySide, self.last_write.is_some_and(is_beside));
                self.last_write = Some((answer.at, is_second));
            }
            Actor::Operator => {
                let was_rejected = self.rejected_marks.iter().any(|mark| row.contains(mark));
                self.mark_if(Path::RejectedRowRedriven, was_rejected);
            }
            _ => self.mark_if(Path::RowRetried, true),
        }
    }
}
