//! Lists the bucket.

use aws_sdk_s3::{
    error::SdkError,
    operation::list_objects_v2::{
        ListObjectsV2Error, ListObjectsV2Output, builders::ListObjectsV2FluentBuilder,
    },
    types::EncodingType,
};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use tokio::time::{Instant, timeout_at};

use crate::store::{ErrorClass, StoreError, error::in_call};

/// One object's entry in a listing.
pub struct ListedObject {
    pub key: String,
    pub size: u64,
    /// The time of the object's last write, which S3 gives to the second.
    pub modified: Timestamp,
    pub etag: String,
}

#[derive(Default)]
pub struct ListPage {
    pub objects: Vec<ListedObject>,
    pub folders: Vec<String>,
    pub has_next: bool,
}

/// A listing that has not started. No position in a listing is kept between runs, because a slow
/// PUT could create an object behind that position.
pub struct ListingRequest {
    call: ListObjectsV2FluentBuilder,
    prefix: String,
}

impl ListingRequest {
    pub(super) fn new(call: ListObjectsV2FluentBuilder, prefix: String) -> Self {
        Self { call: call.prefix(&prefix), prefix }
    }

    /// Starts after the key that is the prefix followed by `name`.
    pub fn after(self, name: Option<impl std::fmt::Display>) -> Self {
        let key = name.map(|name| format!("{}{name}", self.prefix));
        self.after_key(key)
    }

    pub fn after_key(self, key: Option<String>) -> Self {
        Self { call: self.call.set_start_after(key), ..self }
    }

    /// Asks S3 to URL-encode the keys. Senders may choose keys that XML cannot carry as they are.
    pub fn with_encoded_keys(self) -> Self {
        Self { call: self.call.encoding_type(EncodingType::Url), ..self }
    }

    /// Returns the pages in order of key. A short page need not be the last, and an error ends the
    /// stream.
    pub fn pages(self) -> BoxStream<'static, Result<ListPage, StoreError>> {
        let mut replies = self.call.into_paginator().send();
        let replies = stream::poll_fn(move |context| replies.poll_next(context));
        replies.map(move |reply| page_of(reply, &self.prefix)).boxed()
    }

    /// Returns all pages, or with `max_objects`, one page of at most that many objects.
    pub fn pages_up_to(
        self,
        max_objects: Option<u16>,
    ) -> BoxStream<'static, Result<ListPage, StoreError>> {
        match max_objects {
            Some(objects) => stream::once(self.first(objects)).boxed(),
            None => self.pages(),
        }
    }

    /// Returns every object under the prefix.
    pub async fn all(self) -> Result<Vec<ListedObject>, StoreError> {
        self.pages().map_ok(|page| page.objects).try_concat().await
    }

    /// Returns at most this many objects, from one call.
    pub async fn first(self, objects: u16) -> Result<ListPage, StoreError> {
        page_of(self.call.max_keys(objects.into()).send().await, &self.prefix)
    }

    /// Returns what [`top_level`](Self::top_level) does, or fails at `deadline`.
    pub async fn top_level_by(self, deadline: Instant) -> Result<ListPage, StoreError> {
        timeout_at(deadline, self.top_level()).await.map_err(|cause| {
            StoreError::new(ErrorClass::Transient, "ListObjectsV2", "the run's time was up", cause)
        })?
    }

    /// Returns all objects and folders that are directly under the prefix.
    pub async fn top_level(self) -> Result<ListPage, StoreError> {
        let mut pages = Self { call: self.call.delimiter("/"), ..self }.pages();
        let mut all = ListPage::default();
        while let Some(page) = pages.try_next().await? {
            all.objects.extend(page.objects);
            all.folders.extend(page.folders);
        }
        Ok(all)
    }
}

fn page_of(
    reply: Result<ListObjectsV2Output, SdkError<ListObjectsV2Error>>,
    prefix: &str,
) -> Result<ListPage, StoreError> {
    let reply = reply.map_err(in_call("ListObjectsV2"))?;
    let is_encoded = reply.encoding_type == Some(EncodingType::Url);
    let decoded = |text: String| {
        if is_encoded {
            percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
        } else {
            text
        }
    };

    let objects = reply.contents.unwrap_or_default().into_iter().filter_map(|object| {
        let modified = Timestamp::from_second(object.last_modified?.secs()).ok()?;
        Some(ListedObject {
            key: decoded(object.key?),
            size: object.size?.unsigned_abs(),
            modified,
            etag: object.e_tag.unwrap_or_default(),
        })
    });
    let folders = reply.common_prefixes.unwrap_or_default().into_iter();
    let folders = folders.filter_map(|folder| {
        Some(decoded(folder.prefix?).strip_prefix(prefix)?.trim_end_matches('/').to_owned())
    });
    Ok(ListPage {
        objects: objects.collect(),
        folders: folders.collect(),
        has_next: reply.is_truncated == Some(true),
    })
}
