//! The OpenAPI error responses of each kind of route, which are built from the list of error codes.

use std::collections::BTreeMap;

use forebay_format::model::codes::{Code, RequestCode};
use serde_json::json;
use utoipa::{
    IntoResponses,
    openapi::{ContentBuilder, Ref, RefOr, Response, ResponseBuilder, example::ExampleBuilder},
};

use crate::entry::http::problem::{MEDIA_TYPE, Problem};

type ResponsesByStatus = BTreeMap<String, RefOr<Response>>;

/// The errors of a POST to a dataset.
pub struct PostErrors;

impl IntoResponses for PostErrors {
    fn responses() -> ResponsesByStatus {
        responses_for(|code| {
            ![RequestCode::FileTooLarge, RequestCode::NotConfirmable].contains(&code)
        })
    }
}

/// The errors of a GET that returns receipts.
pub struct GetErrors;

impl IntoResponses for GetErrors {
    fn responses() -> ResponsesByStatus {
        responses_for(|code| code != RequestCode::FileTooLarge && !is_only_for_posts(code))
    }
}

/// The errors of `/rows`, which is the only route that returns a file.
pub struct RowListErrors;

impl IntoResponses for RowListErrors {
    fn responses() -> ResponsesByStatus {
        responses_for(|code| !is_only_for_posts(code))
    }
}

/// The errors of `/confirm`.
pub struct ConfirmErrors;

impl IntoResponses for ConfirmErrors {
    fn responses() -> ResponsesByStatus {
        responses_for(|code| {
            code == RequestCode::NotConfirmable
                || (code != RequestCode::FileTooLarge && !is_only_for_posts(code))
        })
    }
}

fn is_only_for_posts(code: RequestCode) -> bool {
    match code.status() {
        400 => code != RequestCode::InvalidParameter,
        403 => code != RequestCode::DatasetForbidden,
        413 => code != RequestCode::BodyTooLarge,
        409 | 415 | 422 => true,
        _ => false,
    }
}

/// Returns one response for each HTTP status that the selected codes have.
fn responses_for(is_selected: impl Fn(RequestCode) -> bool) -> ResponsesByStatus {
    let mut codes_by_status = BTreeMap::<u16, Vec<RequestCode>>::new();
    for code in RequestCode::all() {
        if !code.is_only_on_receipts() && is_selected(code) {
            codes_by_status.entry(code.status()).or_default().push(code);
        }
    }
    codes_by_status
        .into_iter()
        .map(|(status, codes)| (status.to_string(), response_of(&codes).into()))
        .collect()
}

/// Returns a response that explains each of the codes, and has an example of each.
fn response_of(codes: &[RequestCode]) -> Response {
    let explanations = Vec::from_iter(codes.iter().map(|code| code.explained()));
    let examples = codes.iter().map(|code| {
        let problem = Problem::from(code.because("the cause; the remedy"));
        (code.as_str(), ExampleBuilder::new().value(Some(json!(problem))).build())
    });
    let content = ContentBuilder::new()
        .schema(Some(Ref::from_schema_name("Problem")))
        .examples_from_iter(examples);
    ResponseBuilder::new()
        .description(explanations.join("\n"))
        .content(MEDIA_TYPE, content.build())
        .build()
}
