//! The extractor that every dataset route starts with. It reads the body, authenticates the sender,
//! finds the dataset and parses the query.

use std::{
    str::FromStr,
    sync::{Arc, OnceLock},
};

use axum::{
    body::Body,
    extract::{FromRequest, FromRequestParts, RawPathParams, Request},
};
use bytes::Bytes;
use forebay_format::{
    model::{
        codes::RequestCode,
        errors::Refusal,
        ids::{DatasetName, RequestId, RequestRef, SenderName},
        limits::BODY_BYTES,
        quoting::quoted,
    },
    settings::{Dataset, Sender},
};
use http::{HeaderMap, Method, request::Parts};
use http_body_util::BodyExt;
use percent_encoding::percent_decode_str;

use super::{
    api::Api,
    auth::{AuthAttempt, Caller},
    problem::Problem,
};

/// A request extension that holds what precedes `/v1` in the caller's URL: a stage, or a custom
/// domain's base path.
#[derive(Clone, Default)]
pub struct BasePath(pub String);

/// A request extension with which an operator's own process makes a request in a sender's name,
/// without credentials. A request from the network cannot have an extension.
#[derive(Clone)]
pub struct SentFor(pub SenderName);

/// A request extension in which [`DatasetCall`] records the authenticated sender, so that a later
/// refusal can be counted under the sender's name.
#[derive(Clone, Default)]
pub struct KnownSender(pub Arc<OnceLock<SenderName>>);

/// An authenticated request to a dataset that its sender may use.
pub struct DatasetCall {
    pub api: Arc<Api>,
    pub caller: Caller,
    pub body: Bytes,
    pub headers: HeaderMap,
    pub query: Vec<(String, String)>,
    dataset: DatasetName,
    request_id: Option<RequestId>,
    base_path: BasePath,
}

impl FromRequest<Arc<Api>> for DatasetCall {
    type Rejection = Problem;

    async fn from_request(request: Request, api: &Arc<Api>) -> Result<Self, Problem> {
        let (mut parts, body) = request.into_parts();
        let body = read_body(body).await?;
        let path = RawPathParams::from_request_parts(&mut parts, api).await.ok();
        let segment = |wanted| {
            path.iter().flatten().find(|(name, _)| *name == wanted).map_or("", |(_, value)| value)
        };
        let dataset = segment("dataset")
            .parse()
            .ok()
            .filter(|name| api.deployment.settings.datasets.contains_key(name));

        let attempt = AuthAttempt {
            named_sender: named_sender(&parts),
            headers: &parts.headers,
            body: &body,
            dataset: dataset.as_ref(),
            posts_records: parts.method == Method::POST && parts.uri.path().ends_with("/requests"),
        };
        // Authentication comes first, so that only a known sender learns which datasets exist.
        let caller = match parts.extensions.get::<SentFor>() {
            Some(SentFor(sender)) => api.caller_named(sender).await?,
            None => api.authenticate(attempt).await?,
        };
        if let Some(KnownSender(known)) = parts.extensions.get() {
            let _ = known.set(caller.sender.clone());
        }

        let Some(dataset) = dataset else {
            return Err(RequestCode::UnknownDataset
                .because(format!(
                    "there is no dataset {}; check the URL against the settings",
                    quoted(segment("dataset"))
                ))
                .into());
        };
        let settings = &api.deployment.settings;
        if !caller.may_use(settings, &settings.datasets[&dataset]) {
            let message = format!(
                "the sender `{}` may not use `{dataset}`; add it to the sender's `datasets`",
                caller.sender
            );
            return Err(RequestCode::DatasetForbidden.because(message).into());
        }

        Ok(Self {
            api: api.clone(),
            caller,
            body,
            dataset,
            query: parse_query(parts.uri.query().unwrap_or_default())?,
            request_id: segment("requestId").parse().ok(),
            base_path: parts.extensions.remove().unwrap_or_default(),
            headers: parts.headers,
        })
    }
}

/// An authenticated request that is about no dataset.
pub struct SenderCall {
    pub api: Arc<Api>,
    pub caller: Caller,
}

impl FromRequestParts<Arc<Api>> for SenderCall {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let attempt = AuthAttempt {
            named_sender: named_sender(parts),
            headers: &parts.headers,
            body: &[],
            dataset: None,
            posts_records: false,
        };
        Ok(Self { api: api.clone(), caller: api.authenticate(attempt).await? })
    }
}

/// A sender's name needs no escaping, and the rest of the query is read only for a known sender.
fn named_sender(parts: &Parts) -> Option<&str> {
    parts.uri.query()?.split('&').find_map(|pair| pair.strip_prefix("sender="))
}

async fn read_body(mut body: Body) -> Result<Bytes, Refusal> {
    // A body that is too large is still read up to this size. A client that is cut off while it
    // sends would see a connection reset instead of the refusal.
    const READ_BEFORE_REFUSING: u64 = 16 * BODY_BYTES;

    let mut pieces = Vec::new();
    let mut size = 0;
    while let Some(frame) = body.frame().await {
        if size > READ_BEFORE_REFUSING {
            break;
        }
        let frame = frame.map_err(|error| {
            invalid(format!("the body did not arrive whole ({error}); send it again"))
        })?;
        let piece = frame.into_data().unwrap_or_default();
        size += piece.len() as u64;
        if size <= BODY_BYTES {
            pieces.push(piece);
        }
    }

    if size > BODY_BYTES {
        return Err(RequestCode::BodyTooLarge.because(format!(
            "the body is past the limit of {BODY_BYTES} bytes; gzip it, split it, or use /uploads \
             as `forebay send` does"
        )));
    }
    match pieces.as_slice() {
        [whole] => Ok(whole.clone()),
        _ => Ok(pieces.concat().into()),
    }
}

/// Decodes a query string. The usual form decoding replaces bytes that are not UTF-8, but this
/// function refuses them, because a parameter may become part of a key.
fn parse_query(query: &str) -> Result<Vec<(String, String)>, Refusal> {
    let decode = |text: &str| match percent_decode_str(&text.replace('+', " ")).decode_utf8() {
        Ok(decoded) => Ok(decoded.into_owned()),
        Err(_) => {
            Err(invalid(format!("{} in the query is not UTF-8; encode it as that", quoted(text))))
        }
    };
    let pairs = query
        .split('&')
        .filter(|pair| !pair.is_empty())
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.map(|(name, value)| Ok((decode(name)?, decode(value)?))).collect()
}

pub fn invalid(message: String) -> Refusal {
    RequestCode::InvalidParameter.because(message)
}

impl DatasetCall {
    pub fn dataset(&self) -> &Dataset {
        &self.api.deployment.settings.datasets[&self.dataset]
    }

    /// Returns the sender's settings, or `None` for the built-in default and anonymous senders.
    pub fn sender(&self) -> Option<&Sender> {
        self.caller.settings(&self.api.deployment.settings)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Returns the values of a query parameter, except those that are empty.
    pub fn values(&self, wanted: &str) -> impl Iterator<Item = &str> {
        self.query
            .iter()
            .filter(move |(name, value)| name == wanted && !value.is_empty())
            .map(|(_, value)| value.as_str())
    }

    /// Parses the last value of a query parameter. `expected` describes a valid value, for the
    /// error message.
    pub fn parameter<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>, Refusal> {
        let parse = |text: &str| {
            text.parse()
                .map_err(|_| invalid(format!("`{name}` is {}; give {expected}", quoted(text))))
        };
        self.values(name).last().map(parse).transpose()
    }

    /// Returns the request that the path names.
    pub fn request(&self) -> Result<RequestRef, Refusal> {
        let id = self.request_id.ok_or_else(unknown_request)?;
        Ok(RequestRef { dataset: self.dataset.clone(), sender: self.caller.sender.clone(), id })
    }

    /// Returns the path of a request's receipt, for the `Location` header.
    pub fn location(&self, id: RequestId) -> String {
        format!("{}/v1/datasets/{}/requests/{id}", self.base_path.0, self.dataset)
    }
}

pub fn unknown_request() -> Refusal {
    RequestCode::UnknownRequest.because(
        "this sender has no such request in this dataset; check the id. A receipt expires some \
         days after its request is finished, and an upload has none until its PUT is done",
    )
}
