//! Finds the key of a settled row, which only the row's payload still shows.

use forebay_format::{
    map::Mapper,
    model::{ids::RequestRef, receipt::Receipt},
};
use futures::FutureExt;

use super::budget::{Queries, QueryFuture};
use crate::payloads::archive;

impl<'a> Queries<'a> {
    /// Returns the names and values by which an operator would give the key of a row's first item.
    /// Returns `None` if the archive no longer
    /// has the row, or if the current settings give it no key.
    pub fn key_of_row(
        self,
        receipt: &'a Receipt,
        wanted: u32,
    ) -> QueryFuture<'a, Option<Vec<(String, String)>>> {
        let finding = async move {
            let Ok(dataset) = self.dataset(&receipt.dataset) else { return Ok(None) };
            let id = receipt.replay_of.unwrap_or(receipt.request_id);
            let request =
                RequestRef { dataset: receipt.dataset.clone(), sender: receipt.sender.clone(), id };
            let Some(payload) = archive::find_pending_or_archived(self.bucket(), &request).await?
            else {
                return Ok(None);
            };
            let Some((mut body, context)) =
                payload.open(self.bucket(), request, dataset.layout()).await?
            else {
                return Ok(None);
            };
            while let Some((row, record)) = body.next().await? {
                if row == wanted {
                    let keys =
                        Mapper::new(&dataset.schema, &context).without_checks().keys_of(&record);
                    let Some(key) = keys.iter().flatten().next() else { return Ok(None) };
                    let names = key.kind.keys.iter().map(|key| key.name.clone());
                    let kind =
                        key.kind.name.clone().map(|name| (dataset.schema.name_for_kind(), name));
                    return Ok(Some(kind.into_iter().chain(names.zip(key.text())).collect()));
                }
            }
            Ok(None)
        };
        finding.boxed()
    }
}
