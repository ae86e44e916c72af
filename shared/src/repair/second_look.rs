//! Looks at deleted keys again, once no writer can be left that has missed their deletes, and
//! removes what such a writer has brought back.

use futures::TryStreamExt;

use crate::{
    deployment::{DatasetRun, Deployment},
    mapping::{Item, KeyHash, KeyText, key_text},
    run::{
        Budget, DatasetReport, Run, Task, Work,
        concurrently::{STORE_CALLS, in_order},
    },
    store::{
        StoreError,
        batch_get::BATCH_KEYS,
        bucket::{keys::LookKey, listing::Page},
    },
    value::Value,
    write::Outcome,
};

/// A task for each dataset that has a folder of looks in the top level of `pending/`.
pub fn second_looks<'a>(
    deployment: &'a Deployment,
    pending: &'a Page,
    options: &Run,
) -> Vec<Task<'a>> {
    super::with_markers(pending, options, LookKey::dataset_of)
        .map(|name| Task::resumable(name.into(), move |budget| start(deployment, name, budget)))
        .collect()
}

async fn start(deployment: &Deployment, name: &str, budget: Budget) -> DatasetReport {
    let mut report = DatasetReport::default();
    let Some(dataset) = deployment.dataset_of(name, &mut report) else { return report };
    let run = DatasetRun::new(deployment, dataset, budget);
    let work = run.finish(look_at_those_due(&run)).await;
    run.into_report(work)
}

async fn look_at_those_due(run: &DatasetRun<'_>) -> Result<Work, StoreError> {
    let (mut pages, mut work) =
        (run.bucket.list(LookKey::prefix(&run.dataset.name)).pages(), Work::Done);
    let now = run.clock.millis();
    while let Some(page) = pages.try_next().await? {
        let keys = page.objects.into_iter().map(|object| object.key);
        let due: Vec<_> =
            keys.filter(|key| LookKey::due_of(key).is_some_and(|due| due <= now)).collect();
        if due.is_empty() || run.control.is_over() {
            return Ok(work & Work::done_if(due.is_empty()));
        }
        work &= run.writer.if_allowed(look_at(run, &due)).await;
    }
    Ok(work)
}

async fn look_at(run: &DatasetRun<'_>, objects: &[String]) -> Work {
    let looks = objects.iter().map(|object| async move {
        let looked =
            if run.control.is_over() { Ok(Work::Remains) } else { look(run, object).await };
        looked.unwrap_or_else(|error| run.reporter.failed(None, error))
    });
    let works = in_order(STORE_CALLS, looks).await;
    let done = objects.iter().zip(&works).filter(|(_, work)| **work == Work::Done);
    let deleted =
        run.attempt(run.bucket.delete(done.map(|(object, _)| object.clone()).collect())).await;
    Work::from_iter(works) & Work::done_if(deleted.is_some())
}

async fn look(run: &DatasetRun<'_>, object: &str) -> Result<Work, StoreError> {
    let Some(object) = run.bucket.get(object, None).await? else { return Ok(Work::Done) };
    let texts: Vec<KeyText> = serde_json::from_slice(&object.body)
        .map_err(|cause| StoreError::unreadable("Reading the keys for a second look", cause))?;
    // Others are of a table that the dataset has left.
    let keys: Vec<_> = texts.iter().filter_map(|text| run.dataset.schema.keys_from(text)).collect();
    let mut revived = Vec::new();
    for keys in keys.chunks(BATCH_KEYS) {
        revived.extend(revived_among(run, keys).await?);
    }
    let outcomes = run.writer.remove(revived).await;
    let removed = outcomes.iter().filter(|outcome| **outcome == Outcome::Deleted).count();
    run.reporter.update(|report| report.removed += removed as u64);
    Ok(Work::done_if(outcomes.iter().all(Outcome::is_settled)))
}

/// A removal for each item that ranks below its key's delete, as that is remembered now: a replay
/// may have lowered it since.
async fn revived_among(
    run: &DatasetRun<'_>,
    keys: &[Vec<Value>],
) -> Result<Vec<Item<'static>>, StoreError> {
    let tags = run.deployment.stores.table(run.dataset).tags(keys).await?;
    let tag_of = |keys: &[Value]| Some(&tags.iter().find(|(text, _)| *text == key_text(keys))?.1);
    let present: Vec<_> = keys.iter().filter_map(|keys| Some((keys, tag_of(keys)?))).collect();
    let hashes: Vec<_> = present.iter().map(|(keys, _)| KeyHash::of(keys)).collect();
    let deletes = run.state.remembered_deletes(&run.dataset.name, &hashes).await?;
    let revived = present.into_iter().zip(deletes).filter_map(|((keys, tag), delete)| {
        Some(Item::removal(keys.clone(), delete.filter(|delete| tag < delete)?))
    });
    Ok(revived.collect())
}
