//! The request that the form for trying records describes.

use axum::body::{Body, Bytes};
use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_core::{Draft, Format, SentFor};
use http::{Request, header::CONTENT_TYPE};

use crate::visit::{Failure, Visit};

fn invalid(message: &str) -> Failure {
    Failure::invalid(message.into())
}

pub fn draft(visit: &Visit) -> Result<Draft, Failure> {
    let (values, senders) = (&visit.values, visit.shape()?.senders);
    let (body, charset) = match values.get("file").map(|file| BASE64_STANDARD.decode(file)) {
        Some(file) => (
            file.map_err(|_| invalid("The file arrived damaged. Choose it again."))?,
            values.get("charset"),
        ),
        // A browser sends each line break of a text as two characters.
        None => {
            (values.get("text").unwrap_or_default().replace("\r\n", "\n").into(), Some("utf-8"))
        }
    };
    let format = match (values.get("format"), values.get("name")) {
        (Some(chosen), _) => Format::of_name(&format!(".{chosen}")),
        (None, name) => Format::of_name(name.unwrap_or_default()),
    };
    let content_type = charset.iter().fold(Format::media_type(format).to_owned(), |media, name| {
        format!("{media}; charset={name}")
    });
    let sender = values.parsed("sender")?.filter(|sender| senders.contains(sender));
    let sender = sender.ok_or_else(|| invalid("Choose one of the dataset's senders."))?;
    let mut draft = Draft::new(visit.dataset()?.clone(), sender, content_type, Bytes::from(body));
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

pub fn request(draft: &Draft, route: &str, is_snapshot: bool) -> Result<Request<Body>, Failure> {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(draft.params.iter().map(|(name, value)| (format!("param.{name}"), value)));
    // Without it, `snapshot.always` would make a snapshot of a few pasted rows.
    query.append_pair("snapshot", &is_snapshot.to_string());
    let request =
        Request::post(format!("/v1/datasets/{}/{route}?{}", draft.dataset, query.finish()));
    let request =
        request.header(CONTENT_TYPE, &draft.content_type).extension(SentFor(draft.sender.clone()));
    let request = draft
        .headers
        .iter()
        .fold(request, |request, (name, value)| request.header(name, value.as_bytes()));
    request.body(draft.body.clone().into()).map_err(|_| invalid("A header or the charset has characters that HTTP does not allow. Go back and correct it."))
}
