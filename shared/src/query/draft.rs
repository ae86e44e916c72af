//! A request that a preview is worked out for, and that is never stored.

use std::collections::BTreeMap;

use bytes::Bytes;
use forebay_format::{
    model::{
        errors::Refusal,
        ids::{DatasetName, SenderName},
    },
    read::{Description, Manifest},
    settings::Dataset,
};

use crate::deployment::Deployment;

/// A body that has not been sent, with the details that its request would have.
#[derive(Debug, Clone)]
pub struct DraftRequest {
    pub dataset: DatasetName,
    pub sender: SenderName,
    pub content_type: String,
    pub params: BTreeMap<String, String>,
    /// The headers' names must be in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Bytes,
}

impl DraftRequest {
    /// Returns a draft that has no parameters and no headers.
    pub fn new(
        dataset: DatasetName,
        sender: SenderName,
        content_type: String,
        body: Bytes,
    ) -> Self {
        Self {
            dataset,
            sender,
            content_type,
            params: BTreeMap::new(),
            headers: BTreeMap::new(),
            body,
        }
    }

    /// Returns the manifest that the body would be stored with.
    pub(super) fn manifest(
        &self,
        deployment: &Deployment,
        dataset: &Dataset,
    ) -> Result<Manifest, Refusal> {
        let description = Description {
            content_type: Some(&self.content_type),
            content_encoding: None,
            usual_charset: deployment
                .settings
                .sender(&self.sender)
                .and_then(|sender| sender.charset),
            params: self.params.clone(),
            headers: self.headers.clone(),
        };
        let mut manifest = Manifest::new(dataset.layout(), description)?;
        manifest.recognise(&self.body);
        Ok(manifest)
    }
}
