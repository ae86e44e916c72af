//! Finds every stored row of one key, and says why each won or lost.

use std::collections::BTreeMap;

use forebay_format::{
    map::{Action, ItemKey, Mapper, NoItem, RequestContext, tag::Tag},
    model::{
        ids::{RequestId, RequestRef},
        receipt::RowState,
    },
    read::Record,
    value::json::to_raw_json,
};
use futures::{StreamExt, TryStreamExt};
use serde::Serialize;
use serde_json::value::RawValue;

use super::provenance::{KeyLookup, Provenance};
use crate::{
    payloads::{StoredBody, archive},
    runtime::{
        Selection,
        concurrently::{STORE_CALLS, in_order},
    },
    store::{
        ErrorClass, StoreError,
        bucket::{
            keys::{
                ChunkKey, GroupKey, PayloadKey, SetAside, SetAsideContent, SetAsideKey,
                pending_prefix,
            },
            listing::ListedObject,
        },
        state::chunk::CHUNK_ROWS,
    },
};

/// One stored row of a key, as the current settings rank it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    #[serde(flatten)]
    pub from: Provenance,
    /// One of `won`, `lost`, `ahead` (it ranks higher than what is stored), `rejected` or
    /// `skipped`.
    pub verdict: &'static str,
    pub why: String,
    /// The row's state on its receipt. This is `None` if there is no receipt, for example because
    /// it has expired.
    pub state: Option<RowState>,
    pub record: Box<RawValue>,
    /// The keys of the S3 objects that hold the row.
    pub objects: Vec<String>,
    #[serde(skip)]
    tag: Option<Tag>,
}

impl KeyLookup<'_> {
    /// Returns the key's stored rows, the highest ranked first, and the keys of the objects that
    /// cannot be read.
    pub(super) async fn history(
        &self,
        selection: &Selection,
    ) -> Result<(Vec<Candidate>, Vec<String>), StoreError> {
        let name = &self.dataset.name;
        let mut rows = BTreeMap::<_, Candidate>::new();
        let mut unread = Vec::new();
        let bucket = self.deployment.stores.bucket();
        let all_under = |folder| bucket.list(folder).pages().map_ok(|page| page.objects).boxed();

        // The folders are read in the order in which rows move through them, so that a row that
        // moves meanwhile is not missed.
        for mut pages in [
            all_under(pending_prefix(name)),
            archive::objects(bucket, name, selection),
            all_under(SetAside::Failed.prefix(name)),
            all_under(SetAside::Rejected.prefix(name)),
        ] {
            while let Some(page) = pages.try_next().await? {
                let reads = page.iter().map(|object| self.rows_in(object, selection));
                for (object, found) in page.iter().zip(in_order(STORE_CALLS, reads).await) {
                    let found = match found {
                        Err(error) if error.class == ErrorClass::Unreadable => {
                            unread.push(object.key.clone());
                            continue;
                        }
                        found => found?,
                    };
                    for row in found {
                        let place: (RequestId, _) = (row.from.request_id, row.from.row);
                        rows.entry(place).or_insert(row).objects.push(object.key.clone());
                    }
                }
            }
        }

        let mut rows = Vec::from_iter(rows.into_values().rev());
        rows.sort_by(|a, b| b.tag.cmp(&a.tag));

        Ok((rows, unread))
    }

    /// Returns the key's rows in one object, which is a payload, an archived group of payloads or a
    /// set-aside object.
    async fn rows_in(
        &self,
        object: &ListedObject,
        selection: &Selection,
    ) -> Result<Vec<Candidate>, StoreError> {
        let bucket = self.deployment.stores.bucket();
        let layout = self.dataset.layout();
        let set_aside = SetAsideKey::parse(&object.key);
        let mut found = Vec::new();

        // A set-aside object can be a whole payload, as a held snapshot is.
        let payload = match &set_aside {
            Some(key) => object.key.ends_with(".payload").then(|| key.chunk.request.clone()),
            None => PayloadKey::parse(&object.key).map(|key| key.request),
        };
        if let Some(key) = set_aside.filter(|key| key.content == SetAsideContent::Rows) {
            if selection.has(&key.chunk.request)
                && let Some((context, rows)) = self.deployment.ledger().rows_to_map(&key).await?
            {
                for row in rows {
                    found.extend(self.candidate(&context, row.row, &row.record).await?);
                }
            }
        } else if GroupKey::parse(&object.key).is_some() {
            for member in archive::requests_in(bucket, object, selection).await? {
                found.extend(
                    self.rows_of(member.open(bucket, member.request.clone(), layout).await?)
                        .await?,
                );
            }
        } else if let Some(request) = payload.filter(|request| selection.has(request)) {
            let opened =
                StoredBody::open(bucket, &object.key, object.size, request, layout).await?;
            found = self.rows_of(opened).await?;
        }
        Ok(found)
    }

    /// Returns the key's rows in an opened payload.
    async fn rows_of(
        &self,
        payload: Option<(StoredBody<'_>, RequestContext)>,
    ) -> Result<Vec<Candidate>, StoreError> {
        let Some((mut body, context)) = payload else { return Ok(Vec::new()) };
        let mut found = Vec::new();
        while let Some((row, record)) = body.next().await? {
            found.extend(self.candidate(&context, row, &record).await?);
        }
        for row in &mut found {
            row.from.source.clone_from(&body.manifest.source);
        }
        Ok(found)
    }

    /// Maps and ranks one row. Returns `None` if the row has another key.
    async fn candidate(
        &self,
        context: &RequestContext,
        row: u32,
        record: &Record,
    ) -> Result<Option<Candidate>, StoreError> {
        let checking = Mapper::new(&self.dataset.schema, context);
        let unchecked = checking.without_checks();
        let has_the_key = |keys: &[ItemKey<'_>]| {
            keys.iter().position(|key| key.identity() == self.key.identity())
        };
        let Some(position) = unchecked.keys_of(record).ok().and_then(|keys| has_the_key(&keys))
        else {
            return Ok(None);
        };
        let request = RequestRef { id: context.original_request(), ..context.request.clone() };
        let key = ChunkKey { request, index: row / CHUNK_ROWS };
        let chunk = self.deployment.stores.state().chunk(&key).await?;
        let state = chunk.exists().then(|| chunk.state(row));
        // An operator may have overridden a check for this row since its payload was stored.
        let has_passed =
            state.is_some_and(|state| !matches!(state, RowState::Waiting | RowState::Rejected));
        let mapper = if has_passed { unchecked } else { checking };
        let (verdict, why, tag) = match mapper.map(row, record) {
            Err(NoItem::Skipped) => ("skipped", "it meets `skip_when`".into(), None),
            Err(NoItem::Rejected(error)) => (
                "rejected",
                format!("{}: {error}", error.field.as_deref().unwrap_or("the row")),
                None,
            ),
            Ok(mut items) => {
                let item = items.swap_remove(position);
                let (mut verdict, mut why) = match &self.ranks.ranked {
                    Some(stored) if item.action == Action::Upsert => {
                        self.verdict_of_a_patch(&item, stored)
                    }
                    _ => self.verdict_of(&item.tag, item.action),
                };
                if let Some(only) =
                    item.only().filter(|_| verdict != "won" && state == Some(RowState::Skipped))
                {
                    (verdict, why) =
                        ("skipped", format!("its kind of item has `only = \"{only}\"`"));
                } else if verdict == "ahead"
                    && let Some(left_out) = Box::pin(self.verdict_if_left_out(&key, row)).await?
                {
                    (verdict, why) = (left_out.0, left_out.1.into());
                }
                (verdict, why, Some(item.tag))
            }
        };

        let from = Provenance {
            sender: Some(key.request.sender),
            row: Some(row),
            line: record.line,
            part: record.part.as_deref().map(Into::into),
            replay: None,
            ..self.provenance(key.request.id, tag.as_ref())
        };
        Ok(Some(Candidate {
            from,
            verdict,
            why,
            state,
            record: to_raw_json(record),
            objects: Vec::new(),
            tag,
        }))
    }

    /// Returns the verdict and its reason if an operator keeps the row from being written, whatever
    /// its rank.
    async fn verdict_if_left_out(
        &self,
        key: &ChunkKey,
        row: u32,
    ) -> Result<Option<(&'static str, &'static str)>, StoreError> {
        let id = key.request.id;
        if self.flags.undone.contains(&id) {
            return Ok(Some(("lost", "its request is undone, so it is never written again")));
        }
        if self.deployment.ledger().as_original(key.clone()).await?.is_discarded(row) {
            return Ok(Some(("lost", "it is discarded, so replays leave it out")));
        }
        let why =
            "its request is cancelled, so it wins only if a redrive or a replay names that request";
        Ok(self.flags.cancelled.contains(&id).then_some(("ahead", why)))
    }

    /// Compares a row's tag with the highest stored tag, and returns the verdict and its reason.
    fn verdict_of(&self, tag: &Tag, action: Action) -> (&'static str, String) {
        let Some(ours) = tag.parts() else { return ("ahead", String::new()) };
        let ranks = &self.ranks;
        let holders = [
            ("the item's row", &ranks.item),
            ("a delete", &ranks.delete),
            ("a snapshot", &ranks.watermark),
        ];
        let holders = holders.into_iter().filter_map(|(name, tag)| Some((name, tag.as_ref()?)));
        let Some((holder, highest, theirs)) = holders
            .max_by_key(|(_, tag)| *tag)
            .and_then(|(name, tag)| Some((name, tag, tag.parts()?)))
        else {
            return ("ahead", "nothing that is stored ranks against it".into());
        };

        let is_same_request = ours.origin == theirs.origin;
        match (is_same_request && ours.row == theirs.row, tag < highest) {
            (true, _) if action == Action::DeleteByRow => ("won", "it deleted the item".into()),
            (true, _) if ours.version != theirs.version => (
                "won",
                "it made the item, at another version than the current settings give it; replay it"
                    .into(),
            ),
            (true, _) => ("won", "it made the item".into()),
            _ if is_same_request && theirs.row.is_none() => {
                ("won", "it is in the highest snapshot, and equalled the item".into())
            }
            (_, true) if ours.version != theirs.version => {
                ("lost", format!("{holder} has a higher version"))
            }
            (_, true) if is_same_request => {
                ("lost", format!("{holder} comes later in the same request"))
            }
            (_, true) => ("lost", format!("{holder} arrived later")),
            (_, false) => (
                "ahead",
                format!("it outranks {holder}, so it wins once it is written or replayed"),
            ),
        }
    }
}
