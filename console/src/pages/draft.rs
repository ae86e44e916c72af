//! Builds an API request from the form for trying records.

use axum::body::{Body, Bytes};
use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_core::{DraftRequest, Format, SentFor};
use http::{Request, header::CONTENT_TYPE};

use crate::{context::PageContext, error::PageError};

fn invalid(message: &str) -> PageError {
    PageError::invalid(message.into())
}

/// Reads the body, its content type, the sender, and the parameters and headers from the form.
pub fn draft(context: &PageContext) -> Result<DraftRequest, PageError> {
    let values = &context.values;
    let senders = context.dataset_form()?.senders;
    let (body, charset) = match values.get("file").map(|file| BASE64_STANDARD.decode(file)) {
        Some(file) => (
            file.map_err(|_| invalid("The file arrived damaged. Choose it again."))?,
            values.get("charset"),
        ),
        // A browser sends each line break of a text area as CRLF.
        None => {
            (values.get("text").unwrap_or_default().replace("\r\n", "\n").into(), Some("utf-8"))
        }
    };
    let format = match (values.get("format"), values.get("name")) {
        (Some(chosen), _) => Format::of_name(&format!(".{chosen}")),
        (None, name) => Format::of_name(name.unwrap_or_default()),
    };
    let mut content_type = Format::media_type(format).to_owned();
    if let Some(name) = charset {
        content_type += &format!("; charset={name}");
    }

    let sender = values.parsed("sender")?.filter(|sender| senders.contains(sender));
    let sender = sender.ok_or_else(|| invalid("Choose one of the dataset's senders."))?;
    let mut draft =
        DraftRequest::new(context.dataset()?.clone(), sender, content_type, Bytes::from(body));
    for line in
        values.get("extras").unwrap_or_default().lines().filter(|line| !line.trim().is_empty())
    {
        match line
            .find(['=', ':'])
            .map(|at| (line[..at].trim(), &line[at..=at], line[at + 1..].trim()))
        {
            Some((name, "=", value)) => draft.params.insert(name.into(), value.into()),
            Some((name, _, value)) => draft.headers.insert(name.to_lowercase(), value.into()),
            None => {
                return Err(invalid(
                    "Write each parameter as `NAME=VALUE`, and each header as `NAME: VALUE`.",
                ));
            }
        };
    }
    Ok(draft)
}

pub fn request(
    draft: &DraftRequest,
    route: &str,
    is_snapshot: bool,
) -> Result<Request<Body>, PageError> {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(draft.params.iter().map(|(name, value)| (format!("param.{name}"), value)));
    // The parameter is always sent. Otherwise `snapshot.always` would turn a few pasted rows into a
    // snapshot.
    query.append_pair("snapshot", &is_snapshot.to_string());
    let request =
        Request::post(format!("/v1/datasets/{}/{route}?{}", draft.dataset, query.finish()));
    let mut request =
        request.header(CONTENT_TYPE, &draft.content_type).extension(SentFor(draft.sender.clone()));
    for (name, value) in &draft.headers {
        request = request.header(name, value.as_bytes());
    }
    request.body(draft.body.clone().into()).map_err(|_| {
        invalid(
            "A header or the charset has characters that HTTP does not allow. \
         Go back and correct it.",
        )
    })
}
