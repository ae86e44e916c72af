//! Builds a [`CheckedRequest`] from a call's headers and query, which say how to read the body and
//! whether the call repeats an earlier request.

use forebay_format::{
    model::{errors::Refusal, limits::IDEMPOTENCY_KEY_BYTES, quoting::quoted},
    read::{Description, Manifest, Params, SnapshotPreview},
};

use super::{
    auth::Proof,
    call::{DatasetCall, invalid},
    posted::PostedBody,
};
use crate::jobs::{
    accept::{CheckedRequest, Idempotency},
    snapshot::{self, SnapshotRequest},
};

impl DatasetCall {
    /// Checks that the whole of this call's own body parses, and returns the request that it makes.
    pub async fn check_posted_body(&self) -> Result<(CheckedRequest<'_>, PostedBody), Refusal> {
        let mut checked =
            self.checked_request(self.header("content-type"), self.header("content-encoding"))?;
        let posted = PostedBody::check(&mut checked.manifest, self.body.clone()).await?;
        if checked.manifest.snapshot().is_some() && posted.summary.may_be_a_snapshot() {
            snapshot::check_row_limit(posted.summary.total)?;
        }
        Ok((checked, posted))
    }

    /// Returns the request for a body that has the given type and encoding. The body may be sent
    /// separately, as an upload is.
    pub fn checked_request(
        &self,
        content_type: Option<&str>,
        content_encoding: Option<&str>,
    ) -> Result<CheckedRequest<'_>, Refusal> {
        let params = self.params()?;
        let idempotency = self.idempotency()?;
        let description = Description {
            content_type,
            content_encoding,
            usual_charset: self.sender().and_then(|sender| sender.charset),
            params,
            headers: self.declared_headers()?,
        };
        let mut manifest = Manifest::new(self.dataset().layout(), description)?;
        manifest.rows = self.parameter("rows", "the number of rows in the body")?;
        manifest.decimal_separator = self.sender().and_then(|sender| sender.decimal_separator);
        self.decide_snapshot(&mut manifest)?;
        // A vendor may have parameters of its own by these names, and could confirm no preview.
        if !matches!(self.caller.proof, Proof::VendorSignature { .. }) {
            self.decide_preview(&mut manifest)?;
            if let Some(name) = self.values("filename").last() {
                manifest.name_posted_file(name);
            }
        }
        Ok(CheckedRequest {
            dataset: &self.dataset().name,
            sender: &self.caller.sender,
            manifest,
            idempotency,
        })
    }

    /// Returns the query's `param.NAME` values by name.
    fn params(&self) -> Result<Params, Refusal> {
        let mut params = Params::new();
        let named = self
            .query
            .iter()
            .filter_map(|(name, value)| Some((name.strip_prefix("param.")?, value)));
        for (name, value) in named {
            if params.insert(name.into(), value.clone()).is_some_and(|other| other != *value) {
                return Err(invalid(format!(
                    "the parameter {} has two values; give one",
                    quoted(name)
                )));
            }
        }
        Ok(params)
    }

    /// Returns the headers that the dataset's fields read. The values of a repeated header are
    /// joined with commas, as API Gateway joins them.
    fn declared_headers(&self) -> Result<Params, Refusal> {
        let sent = self.dataset().schema.headers().filter(|name| self.headers.contains_key(*name));
        let read = |name: &str| {
            let values: Vec<_> = self.headers.get_all(name).iter().map(AsRef::as_ref).collect();
            String::from_utf8(values.join(&b',')).map_err(|_| {
                invalid(format!("the header `{name}` is not UTF-8; encode it as that"))
            })
        };
        sent.map(|name| Ok((name.into(), read(name)?))).collect()
    }

    fn idempotency(&self) -> Result<Option<Idempotency<'_>>, Refusal> {
        let header = match &self.caller.proof {
            Proof::Token => "idempotency-key",
            Proof::StandardSignature => "webhook-id",
            Proof::VendorSignature { delivery_id, .. } => {
                return Ok(delivery_id.as_ref().map(|id| Idempotency::Delivery(id.as_bytes())));
            }
        };
        match self.headers.get(header).map(|value| value.as_bytes()) {
            Some(key) if !(1..=IDEMPOTENCY_KEY_BYTES).contains(&key.len()) => Err(invalid(
                format!("`{header}` must have 1 to {IDEMPOTENCY_KEY_BYTES} bytes; a UUID will do"),
            )),
            key => Ok(key.map(Idempotency::Key)),
        }
    }

    fn decide_preview(&self, manifest: &mut Manifest) -> Result<(), Refusal> {
        let asked = match self.parameter::<bool>("preview", "true or false") {
            Err(_) if manifest.snapshot().is_none() => None,
            asked => asked?,
        };
        if asked == Some(true) && manifest.snapshot().is_none() {
            return Err(invalid(
                "only a snapshot has a preview, and this request is none; leave out `preview`, and try \
                 the body at /validate"
                    .into(),
            ));
        }
        manifest.preview = (asked == Some(true)).then(SnapshotPreview::default);
        Ok(())
    }

    fn decide_snapshot(&self, manifest: &mut Manifest) -> Result<(), Refusal> {
        let asked = match self.parameter::<bool>("snapshot", "true or false") {
            // To a dataset without snapshots, this may be a vendor's own parameter.
            Err(_) if self.dataset().snapshot.is_none() => None,
            asked => asked?,
        };
        let is_signed = self.caller.proof != Proof::Token;
        SnapshotRequest { sender: &self.caller.sender, asked, is_signed }
            .decide(self.dataset(), manifest)
    }
}
