//! The parts that a replay uses, and its loop over the archive.

use std::collections::HashSet;

use futures::TryStreamExt;

use crate::{
    deployment::Run,
    jobs::set_aside::{is_left_out, is_too_old},
    ledger::Ledger,
    payloads::archive::{self, Archived},
    runtime::{
        DatasetTask, RunOptions, Work,
        concurrently::{STORE_CALLS, any_order, in_order},
    },
    store::StoreError,
    write::RowWriter,
};

/// This many objects of the archive are in memory together.
const OBJECTS_AT_ONCE: usize = 64;

#[derive(Clone, Copy)]
pub struct Replay<'a> {
    pub run: &'a Run<'a>,
    pub task: &'a DatasetTask<'a>,
    pub writer: &'a RowWriter<'a>,
    pub ledger: &'a Ledger<'a>,
    pub options: &'a RunOptions,
}

impl Replay<'_> {
    /// Calls `visit` once for each selected request in the archive, apart from those that are
    /// cancelled or too old.
    pub async fn each_archived<F>(
        self,
        visit: impl Fn(Archived) -> F + Sync,
    ) -> Result<Work, StoreError>
    where
        F: Future<Output = Result<Work, StoreError>> + Send,
    {
        let Self { task, writer, options, .. } = self;
        let visit = &visit;
        let mut work = Work::Done;
        let mut seen = HashSet::new();
        let mut pages = archive::objects(task.bucket, &task.dataset.name, &options.selection);
        while let Some(page) = pages.try_next().await? {
            for objects in page.chunks(OBJECTS_AT_ONCE) {
                let reads = objects
                    .iter()
                    .map(|object| archive::requests_in(task.bucket, object, &options.selection));
                let mut selected = Vec::new();
                for (object, found) in objects.iter().zip(in_order(STORE_CALLS, reads).await) {
                    match found {
                        Ok(found) => selected.extend(found),
                        Err(error) => {
                            task.reporter.problem(None, format_args!("{}: {error}", object.key));
                            work = Work::Remains;
                        }
                    }
                }

                selected.retain(|Archived { request, .. }| {
                    seen.insert(request.id)
                        && options.may_touch(&request.id)
                        && !is_left_out(writer, options, request.id)
                        && !is_too_old(task, options, request.id)
                });
                let visits = selected.into_iter().map(|archived| async move {
                    let id = archived.request.id;
                    visit(archived)
                        .await
                        .unwrap_or_else(|error| task.reporter.failed(Some(id), error))
                });
                work &= Work::from_iter(any_order(STORE_CALLS, visits).await);
            }
        }
        Ok(work)
    }
}
