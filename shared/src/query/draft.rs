//! A request that has not been sent, for a preview or for a load.

use std::collections::BTreeMap;

use bytes::Bytes;
use forebay_format::{
    model::{
        ids::{DatasetName, SenderName},
        warnings::WarningCode,
    },
    read::{Body, Description, Manifest, ReadError},
    settings::{Dataset, Settings},
};

use crate::jobs::snapshot::SnapshotRequest;

/// A body that has not been sent, with the details that its request would have.
#[derive(Debug, Clone)]
pub struct DraftRequest<B = Bytes> {
    pub dataset: DatasetName,
    pub sender: SenderName,
    pub content_type: String,
    pub params: BTreeMap<String, String>,
    /// The headers' names must be in lower case.
    pub headers: BTreeMap<String, String>,
    /// This says whether the sender asks for a snapshot, if they say.
    pub snapshot: Option<bool>,
    /// The sender says that the body has this many rows.
    pub rows: Option<u32>,
    /// The operator allows a body that fails these checks.
    pub allowed: Vec<WarningCode>,
    pub body: B,
}

impl<B> DraftRequest<B> {
    /// Returns a draft that has no parameters and no headers.
    pub fn new(dataset: DatasetName, sender: SenderName, content_type: String, body: B) -> Self {
        Self {
            dataset,
            sender,
            content_type,
            params: BTreeMap::new(),
            headers: BTreeMap::new(),
            snapshot: None,
            rows: None,
            allowed: Vec::new(),
            body,
        }
    }

    /// Returns the manifest that the body would be stored with, and with the format of its parts.
    pub(super) fn manifest(
        &self,
        settings: &Settings,
        dataset: &Dataset,
        body: &dyn Body,
    ) -> Result<Manifest, ReadError> {
        let sender = settings.sender(&self.sender);
        let description = Description {
            content_type: Some(&self.content_type),
            content_encoding: None,
            usual_charset: sender.and_then(|sender| sender.charset),
            params: self.params.clone(),
            headers: self.headers.clone(),
        };
        let mut manifest = Manifest::new(dataset.layout(), description)?;
        manifest.recognise_body(body)?;
        manifest.rows = self.rows;
        manifest.decimal_separator = sender.and_then(|sender| sender.decimal_separator);
        manifest.allowed.clone_from(&self.allowed);
        SnapshotRequest { sender: &self.sender, asked: self.snapshot, is_signed: false }
            .decide(dataset, &mut manifest)?;
        Ok(manifest)
    }
}

impl DraftRequest<&dyn Body> {
    /// Returns the manifest of a body that may not be in memory.
    pub(crate) fn read_manifest(
        &self,
        settings: &Settings,
        dataset: &Dataset,
    ) -> Result<Manifest, ReadError> {
        self.manifest(settings, dataset, self.body)
    }
}
