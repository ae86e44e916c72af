//! What every dataset route starts with: the body, the sender, the dataset and the query.

use std::{str::FromStr, sync::Arc};

use axum::{
    body::Body,
    extract::{FromRequest, FromRequestParts, RawPathParams, Request},
};
use bytes::Bytes;
use forebay_format::{
    model::{
        codes::{Refusal, RequestCode, quoted},
        ids::{DatasetName, RequestId, RequestRef, SenderName},
        limits::BODY_BYTES,
    },
    settings::{Dataset, Sender},
};
use http::{HeaderMap, Method};
use http_body_util::BodyExt;
use percent_encoding::percent_decode_str;

use super::{
    Api,
    auth::{Attempt, Caller, Proof},
    problem::Problem,
    refusals::KnownSender,
};

/// What stands before `/v1` in the caller's URL: a stage, or a custom domain's base path.
#[derive(Clone, Default)]
pub struct BasePath(pub String);

/// In a request that an operator's own process makes in a sender's name. Nothing from a network can have it.
#[derive(Clone)]
pub struct SentFor(pub SenderName);

/// An authenticated request to a dataset that its sender may use.
pub struct Call {
    pub api: Arc<Api>,
    pub caller: Caller,
    pub body: Bytes,
    pub headers: HeaderMap,
    pub query: Vec<(String, String)>,
    dataset: DatasetName,
    request_id: Option<RequestId>,
    base_path: BasePath,
}

impl FromRequest<Arc<Api>> for Call {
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

        let attempt = Attempt {
            headers: &parts.headers,
            body: &body,
            dataset: dataset.as_ref(),
            posts_records: parts.method == Method::POST && parts.uri.path().ends_with("/requests"),
        };
        // Only a known sender learns which datasets exist.
        let caller = match parts.extensions.get::<SentFor>() {
            Some(SentFor(sender)) => Caller { sender: sender.clone(), proof: Proof::Token },
            None => api.authenticate(attempt).await?,
        };
        parts.extensions.get::<KnownSender>().map(|known| known.0.set(caller.sender.clone()));
        let Some(dataset) = dataset else {
            return Err(RequestCode::UnknownDataset
                .because(format!(
                    "there is no dataset {}; check the URL against the settings",
                    quoted(segment("dataset"))
                ))
                .into());
        };
        let sender = api.deployment.settings.sender(&caller.sender);
        if sender.is_some_and(|sender| !sender.datasets.contains(&dataset)) {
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

async fn read_body(mut body: Body) -> Result<Bytes, Refusal> {
    // A client that is cut off in mid-send sees a reset instead of the refusal.
    const READ_BEFORE_REFUSING: u64 = 16 * BODY_BYTES;
    let (mut pieces, mut size) = (Vec::new(), 0);
    while let Some(frame) = body.frame().await.filter(|_| size <= READ_BEFORE_REFUSING) {
        let frame = frame.map_err(|error| {
            invalid(format!("the body did not arrive whole ({error}); send it again"))
        })?;
        let piece = frame.into_data().unwrap_or_default();
        size += piece.len() as u64;
        pieces.extend((size <= BODY_BYTES).then_some(piece));
    }
    match pieces.as_slice() {
        _ if size > BODY_BYTES => Err(RequestCode::BodyTooLarge.because(format!(
            "the body is past the limit of {BODY_BYTES} bytes; gzip it, split it, or use /uploads as `forebay send` does"
        ))),
        [whole] => Ok(whole.clone()),
        _ => Ok(pieces.concat().into()),
    }
}

/// Unlike the usual form decoding, this refuses bytes that are not UTF-8: they may end up in a key.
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

impl Call {
    pub fn dataset(&self) -> &Dataset {
        &self.api.deployment.settings.datasets[&self.dataset]
    }

    /// Nothing for one that is built in.
    pub fn sender(&self) -> Option<&Sender> {
        self.api.deployment.settings.sender(&self.caller.sender)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Every value of a query parameter that is not empty.
    pub fn values(&self, wanted: &str) -> impl Iterator<Item = &str> {
        self.query
            .iter()
            .filter(move |(name, value)| name == wanted && !value.is_empty())
            .map(|(_, value)| value.as_str())
    }

    /// A query parameter, which must be `expected` if it is there.
    pub fn parameter<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>, Refusal> {
        let parse = |text: &str| {
            text.parse()
                .map_err(|_| invalid(format!("`{name}` is {}; give {expected}", quoted(text))))
        };
        self.values(name).last().map(parse).transpose()
    }

    /// The request that the path names.
    pub fn request(&self) -> Result<RequestRef, Refusal> {
        let id = self.request_id.ok_or_else(unknown_request)?;
        Ok(RequestRef { dataset: self.dataset.clone(), sender: self.caller.sender.clone(), id })
    }

    pub fn location(&self, id: RequestId) -> String {
        format!("{}/v1/datasets/{}/requests/{id}", self.base_path.0, self.dataset)
    }
}

pub fn unknown_request() -> Refusal {
    RequestCode::UnknownRequest.because(
        "this sender has no such request in this dataset; check the id. A receipt expires some days \
         after its request is finished, and an upload has none until its PUT is done",
    )
}
