//! Works out what a body would change if it were sent as a snapshot at this moment.

use std::collections::BTreeSet;

use forebay_format::{
    map::{KeyText, Mapper, NoItem, RequestContext, inspection::Inspection},
    model::{
        errors::Refusal,
        ids::{RequestId, RequestRef},
        remedy::Remedy,
        warnings::Warning,
    },
    read::{Body, ReadError, Record, RecordStream, is_gzip},
    settings::Dataset,
};
use futures::{FutureExt, future::BoxFuture};
use serde::Serialize;

use super::{
    before_and_after::BeforeAndAfter,
    budget::Queries,
    draft::DraftRequest,
    keys::{item_json, key_json},
};
use crate::{
    deployment::Deployment,
    jobs::snapshot::{
        self, Comparison, Index, IndexBuilder, RemovalGuard, ScopeCounts, SnapshotTarget,
        WatermarkOrder,
    },
    payloads::{BodyChecks, RowSet},
    store::StoreError,
};

/// What a snapshot would do to the items of its scope.
#[derive(Debug, Default, Serialize)]
pub struct Diff {
    pub added: DiffKeys,
    pub changed: DiffKeys,
    /// The first few changed items, with their old and new values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<BeforeAndAfter>,
    pub removed: DiffKeys,
    pub unchanged: u64,
    /// The number of items that stay as they are, because they are newer or their rows would be
    /// rejected or skipped.
    pub kept: u64,
    /// The number of rows that would be rejected.
    pub rejected: u64,
    /// Why the snapshot would be held.
    pub held: Option<String>,
}

/// The number of keys that have one kind of change, and the first few of those keys.
#[derive(Debug, Default, Serialize)]
pub struct DiffKeys {
    pub count: u64,
    /// Each entry holds a partition key, and a sort key if the table has one.
    pub keys: Vec<Vec<String>>,
}

/// Why there is no [`Diff`].
#[derive(Debug, thiserror::Error)]
pub enum DiffError {
    /// The body would be refused, or would not be applied as a snapshot. The message may quote the
    /// body.
    #[error("{0}")]
    NoSnapshot(String, Option<Remedy>),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<Refusal> for DiffError {
    fn from(refusal: Refusal) -> Self {
        Self::NoSnapshot(refusal.message, refusal.remedy)
    }
}

impl DiffKeys {
    fn add(&mut self, key: KeyText, limit: usize) {
        self.count += 1;
        if self.keys.len() < limit {
            self.keys.push(key);
        }
    }
}

impl From<ReadError> for DiffError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Refused(refused) => refused.0.into(),
            ReadError::Io(error) => Self::NoSnapshot(error.to_string(), None),
        }
    }
}

impl<'a> Queries<'a> {
    /// Returns what a body would add, change and remove as a snapshot, with up to `limit` keys of
    /// each kind. This reads the whole scope.
    pub fn diff(
        self,
        draft: DraftRequest<impl Body + Clone + 'a>,
        limit: usize,
    ) -> BoxFuture<'a, Result<Diff, DiffError>> {
        diff(self.deployment, draft, limit).boxed()
    }
}

async fn diff(
    deployment: &Deployment,
    draft: DraftRequest<impl Body + Clone>,
    limit: usize,
) -> Result<Diff, DiffError> {
    let DraftRequest { dataset: name, sender, body, .. } = draft.clone();
    let refuse = |text: String| Err(DiffError::NoSnapshot(text, None));
    let found = deployment
        .settings
        .datasets
        .get(&name)
        .and_then(|dataset| Some((dataset, dataset.snapshot.as_ref()?)));
    let Some((dataset, rules)) = found else {
        return refuse(format!("there is no dataset `{name}` with `snapshot`; add that setting"));
    };
    if !rules.allows(&sender) {
        return refuse(format!(
            "`{sender}` may not send a snapshot; name one of `snapshot.senders`"
        ));
    }

    // The body is read and checked as a real request would be.
    let mut manifest = draft.manifest(&deployment.settings, dataset, &body)?;
    manifest.make_snapshot(rules.scope);
    let records = || RecordStream::of_body(&manifest, &body);
    let summary = records()?.summarize().await?;
    let schema = &dataset.schema;
    let total = summary.total;
    if !summary.may_be_a_snapshot() {
        return refuse(
            "this is an error file or an incremental export, which is never a snapshot; give the whole file".into(),
        );
    }
    snapshot::check_row_limit(total)?;

    let request = RequestRef { dataset: name, sender, id: RequestId::new(&deployment.clock) };
    let mut context = RequestContext::new(request, &manifest, &summary);
    let is_compressed = is_gzip(&body.piece_at(0).map_err(ReadError::Io)?);
    let mut inspection = Inspection::new(schema, &manifest, body.size(), is_compressed);
    records()?
        .for_each(total, |row, record| inspection.add(Mapper::new(schema, &context), row, record))
        .await?;
    let conclusion = BodyChecks::new(deployment.stores.state(), dataset)
        .conclude(&context.request, (&manifest, &summary), inspection)
        .await?;
    if let Some(refusal) = conclusion.refusal {
        return Err(refusal.into());
    }
    context.whole_body_facts = conclusion.whole_body_facts;

    let target = SnapshotTarget::of(dataset, rules.scope, &context).map_err(|warning| {
        let Warning { message, remedy, .. } = warning;
        DiffError::NoSnapshot(message, remedy)
    })?;
    let scope = deployment.stores.state().scope(&dataset.name, target.scope()).await?;
    if target.compare_watermark(scope.watermark.as_ref()) == WatermarkOrder::SetByNewerSnapshot {
        return refuse(
            "a snapshot of a higher version has been applied, so this one would change nothing"
                .into(),
        );
    }

    let mut indexing = IndexBuilder::of(total, summary.may_end_mid_row);
    records()?
        .for_each(total, |row, record| indexing.add(Mapper::new(schema, &context), row, record))
        .await?;
    let index = indexing.finish();
    let (mut diff, counts, added) = compare(deployment, dataset, &target, &index, limit).await?;
    let recent_shrinkage = scope.shrinkage.total(deployment.clock.now());
    let guard = RemovalGuard { dataset, manifest: &manifest, total, recent_shrinkage };
    diff.held = guard.check(&counts, Some(&index.evidence)).err().map(|refusal| refusal.message);
    if diff.held.is_none()
        && let Some(warning) = &index.evidence.unreadable_key
    {
        return refuse(format!(
            "{}: {}",
            forebay_format::model::quoting::place(
                warning.line.unwrap_or_default(),
                warning.part.as_deref()
            ),
            warning.message
        ));
    }

    let mut changed = Vec::new();
    let mut listed = BTreeSet::from_iter(diff.changed.keys.iter().cloned());
    let count_row = |row, record: &Record| match Mapper::new(schema, &context).map(row, record) {
        Ok(items) if listed.remove(&items[0].key.text()) => {
            let key = &items[0].key;
            changed.push((key_json(key), key.values.clone(), item_json(&items[0])));
        }
        Ok(items) if added.has(row) => diff.added.add(items[0].key.text(), limit),
        Ok(_) | Err(NoItem::Skipped) => {}
        Err(NoItem::Rejected(_)) => diff.rejected += 1,
    };
    records()?.for_each(total, count_row).await?;
    let table = deployment.stores.tables().of(schema.first_kind());
    for (key, values, after) in changed {
        let before = table.item(&values).await?.map(|(item, _)| item);
        diff.examples.push(BeforeAndAfter { key, before, after: Some(after) });
    }
    Ok(diff)
}

/// Compares every item in the scope with the body's rows. Returns the diff of those items, their
/// counts, and the rows that match no item and so would be added.
async fn compare(
    deployment: &Deployment,
    dataset: &Dataset,
    target: &SnapshotTarget,
    index: &Index,
    limit: usize,
) -> Result<(Diff, ScopeCounts, RowSet), StoreError> {
    let table = deployment.stores.tables().of(dataset.schema.first_kind());
    let mut diff = Diff::default();
    let mut counts = ScopeCounts::default();
    let mut matched = RowSet::default();
    let mut after = None;
    loop {
        let page = table
            .read_scope(target.partition.as_ref(), after.as_ref(), &index.fingerprints)
            .await?;
        for item in page.items {
            let comparison = index.compare(&item, &target.rank);
            counts.count(&item, &comparison, &index.evidence);
            if let Some(row) = comparison.row() {
                matched.insert(row);
            }
            match comparison {
                Comparison::Absent | Comparison::Deleted => diff.removed.add(item.key, limit),
                Comparison::Changed(_) => diff.changed.add(item.key, limit),
                Comparison::Unchanged(_) | Comparison::Rewritten(_) => diff.unchanged += 1,
                Comparison::Kept(_) => diff.kept += 1,
            }
        }
        after = page.next;
        if after.is_none() {
            let mut added = RowSet::default();
            for row in index.upserts().filter(|row| !matched.has(*row)) {
                added.insert(row);
            }
            return Ok((diff, counts, added));
        }
    }
}
