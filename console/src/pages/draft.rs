//! Builds an API request from the form for trying records.

use axum::body::{Body, Bytes};
use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_core::{DatasetName, DraftRequest, Format, SenderName, SentFor};
use http::{Request, header::CONTENT_TYPE};

use crate::form_values::FormValues;

/// A mistake in one field of the form.
pub struct FieldError {
    pub field: &'static str,
    pub message: &'static str,
}

fn invalid(field: &'static str, message: &'static str) -> FieldError {
    FieldError { field, message }
}

/// Reads the body, its content type, the sender, and the parameters and headers from the form.
pub fn draft(
    dataset: &DatasetName,
    senders: &[SenderName],
    values: &FormValues,
) -> Result<DraftRequest, FieldError> {
    let (body, charset) = match values.get("file").map(|file| BASE64_STANDARD.decode(file)) {
        Some(file) => (
            file.map_err(|_| invalid("file", "The file arrived damaged. Choose it again."))?,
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
    if charset.is_some_and(|name| !name.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err(invalid("file", "Give the charset by its name alone, such as `windows-1252`."));
    }
    let mut content_type = Format::media_type(format).to_owned();
    if let Some(name) = charset {
        content_type += &format!("; charset={name}");
    }

    let sender = senders.iter().find(|sender| Some(sender.as_str()) == values.get("sender"));
    let sender =
        sender.ok_or_else(|| invalid("file", "Choose one of the dataset's senders."))?.clone();
    let mut draft = DraftRequest::new(dataset.clone(), sender, content_type, Bytes::from(body));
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
                    "extras",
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
) -> Result<Request<Body>, FieldError> {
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
    request
        .body(draft.body.clone().into())
        .map_err(|_| invalid("extras", "A header has characters that HTTP does not allow."))
}
