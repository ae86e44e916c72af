//! Builds a [`CheckedRequest`] from a call's headers and query, which say how to read the body and
//! whether the call repeats an earlier request.

use forebay_format::{
    model::{
        codes::RequestCode, errors::Refusal, limits::IDEMPOTENCY_KEY_BYTES, quoting::quoted,
        remedy::Remedy, warnings::WarningCode,
    },
    read::{Description, Manifest, Params},
};

use super::{
    auth::Proof,
    call::{DatasetCall, invalid},
    posted::PostedBody,
};
use crate::jobs::{
    accept::{CheckedRequest, Idempotency},
    snapshot,
};

impl DatasetCall {
    /// Checks that the whole of this call's own body parses, and returns the request that it makes.
    pub async fn check_posted_body(&self) -> Result<(CheckedRequest<'_>, PostedBody), Refusal> {
        let mut checked =
            self.checked_request(self.header("content-type"), self.header("content-encoding"))?;
        let posted = PostedBody::check(&mut checked.manifest, self.body.clone()).await?;
        if checked.manifest.snapshot().is_some() && !posted.summary.is_error_file {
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
        self.decide_snapshot(&mut manifest)?;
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

    /// Marks the manifest as a snapshot if the query or the settings ask for that. Fails if the
    /// query asks for a snapshot that is not allowed.
    fn decide_snapshot(&self, manifest: &mut Manifest) -> Result<(), Refusal> {
        let asked = self.parameter::<bool>("snapshot", "true or false");
        let Some(rules) = &self.dataset().snapshot else {
            let ignored = &self.dataset().schema.ignored_warnings;
            if asked != Ok(Some(true)) || ignored.contains(&WarningCode::SnapshotIgnored) {
                return Ok(());
            }
            let message = format!(
                "the dataset takes no snapshots, so this one would remove nothing; leave out {}, \
                 or ask the dataset's owner to set `snapshot`",
                Remedy::Snapshot.in_http()
            );
            return Err(RequestCode::SnapshotForbidden
                .because(message)
                .with_remedy(Remedy::Snapshot));
        };

        let sender = &self.caller.sender;
        match (asked?, rules.allows(sender)) {
            (Some(true), false) => {
                let message = format!(
                    "the sender `{sender}` may not send a snapshot; add it to the dataset's \
                     `snapshot.senders`, or leave out {}",
                    Remedy::Snapshot.in_http()
                );
                return Err(RequestCode::SnapshotForbidden
                    .because(message)
                    .with_remedy(Remedy::Snapshot));
            }
            (Some(true), true) if self.caller.proof != Proof::Token && !rules.always => {
                return Err(RequestCode::SnapshotForbidden.because(
                    "a signature does not cover the URL, so it cannot ask for a snapshot; use a \
                     token, or set the dataset's `snapshot.always`",
                ));
            }
            (asked, true) if asked.unwrap_or(rules.always) => manifest.make_snapshot(rules.scope),
            _ => {}
        }
        Ok(())
    }
}
