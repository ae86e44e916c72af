//! Puts and gets the objects that hold set-aside rows.
//!
//! A request of many chunks can have thousands of such objects, so a large envelope is kept once,
//! in an object of its own. The envelope is stored before the first object that needs it, and is
//! deleted only when no commit can point to such an object any more.

use std::sync::Arc;

use forebay_format::{map::RequestContext, model::ids::RequestRef};
use serde_json::value::RawValue;

use super::{
    Ledger,
    lines::{self, EnvelopeIn, SetAsideLines, SetAsideRow},
};
use crate::{
    runtime::Selection,
    store::{
        StoreError,
        bucket::{
            keys::{ChunkKey, EnvelopeKey, SetAside, SetAsideKey},
            listing::ListPage,
        },
        state::chunk::CHUNK_ROWS,
    },
};

/// An envelope up to this size is repeated in each object, since it is small beside a chunk's rows.
const REPEATED_ENVELOPE_BYTES: usize = 16 * 1024;

impl Ledger<'_> {
    /// Stores a set-aside object. `total` is the number of rows in the whole request.
    pub(super) async fn put_rows(
        &self,
        key: &SetAsideKey,
        context: &RequestContext,
        total: u32,
        rows: &[&SetAsideRow],
    ) -> Result<(), StoreError> {
        let envelope = match &context.envelope {
            Some(json) if total > CHUNK_ROWS && json.get().len() > REPEATED_ENVELOPE_BYTES => {
                self.put_envelope(&context.request, json).await?;
                EnvelopeIn::OwnObject
            }
            _ => EnvelopeIn::FirstLine,
        };
        self.bucket.put_lines(&key.to_string(), lines::write(context, envelope, rows)).await
    }

    /// Stores a request's shared envelope. Every run stores the same bytes, because the head fixes
    /// which copy of the payload is used before any row is read.
    async fn put_envelope(&self, request: &RequestRef, json: &RawValue) -> Result<(), StoreError> {
        let mut stored = self.envelopes.stored.lock().await;
        if !stored.contains(&request.id) {
            self.bucket
                .put_lines(&EnvelopeKey(request.clone()).to_string(), json.get().into())
                .await?;
            stored.insert(request.id);
        }
        Ok(())
    }

    /// Returns an object's rows with their request's context, or `None` if the object is gone.
    pub async fn rows_to_map(
        &self,
        key: &SetAsideKey,
    ) -> Result<Option<(Arc<RequestContext>, Vec<SetAsideRow>)>, StoreError> {
        let Some(SetAsideLines { mut context, envelope, rows }) = self.lines_in(key).await? else {
            return Ok(None);
        };
        context.decimal_separator =
            self.senders.decimal_separator_of(&context.request.sender).await?;
        Ok(Some(match envelope {
            EnvelopeIn::FirstLine => (Arc::new(context), rows),
            EnvelopeIn::OwnObject => (self.with_shared_envelope(context).await?, rows),
        }))
    }

    async fn lines_in(&self, key: &SetAsideKey) -> Result<Option<SetAsideLines>, StoreError> {
        let object = self.bucket.get(&key.to_string(), None).await?;
        object.map(|object| lines::read(&key.chunk.request, &object.body)).transpose()
    }

    async fn with_shared_envelope(
        &self,
        mut context: RequestContext,
    ) -> Result<Arc<RequestContext>, StoreError> {
        const READING: &str = "Reading a shared envelope";
        let mut stored = self.envelopes.stored.lock().await;
        let last = self.envelopes.last_read.lock().clone();
        if let Some(last) = last.filter(|last| last.request == context.request) {
            return Ok(last);
        }
        let object =
            self.bucket.get(&EnvelopeKey(context.request.clone()).to_string(), None).await?;
        let object = object.ok_or_else(|| StoreError::unreadable(READING, "it is missing"))?;
        context.envelope = serde_json::from_slice(&object.body)
            .map_err(|cause| StoreError::unreadable(READING, cause))?;
        stored.insert(context.request.id);
        Ok(self.envelopes.last_read.lock().insert(Arc::new(context)).clone())
    }

    /// Deletes a shared envelope if no row can need it again.
    pub async fn delete_envelope_if_unused(&self, key: &EnvelopeKey) -> Result<(), StoreError> {
        let head = self.state.chunk(&ChunkKey::head(&key.0)).await?;
        // The head gets its expiry last, when all chunks are final.
        let mut is_unused = head.expires_at.is_some();
        if !head.exists() {
            // Without a chunk, no row can move between the two folders while they are listed.
            let is_empty = async |kind: SetAside| {
                let page = self.bucket.list(kind.folder(&key.0)).top_level().await?;
                Ok::<_, StoreError>(selected(&page, &Selection::default()).is_empty())
            };
            is_unused = !self.bucket.has_pending(&key.0).await?
                && is_empty(SetAside::Failed).await?
                && is_empty(SetAside::Rejected).await?;
        }
        if is_unused {
            self.bucket.delete(vec![key.to_string()]).await?;
        }
        Ok(())
    }
}

/// Returns the set-aside objects on a page of a listing that belong to the selected requests.
pub fn selected(page: &ListPage, selection: &Selection) -> Vec<SetAsideKey> {
    let keys = page.objects.iter().filter_map(|object| SetAsideKey::parse(&object.key));
    keys.filter(|key| selection.has(&key.chunk.request)).collect()
}
