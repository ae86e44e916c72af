//! The part of the OpenAPI document that belongs to no route.

use forebay_format::model::receipt::RowState;
use utoipa::{
    Modify, OpenApi,
    openapi::security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, HttpBuilder, SecurityScheme},
};

use crate::entry::http::problem::Problem;

/// The document before the routes are added to it.
#[derive(OpenApi)]
#[openapi(
    info(
        title = "Forebay",
        description = "Send batches of records to DynamoDB, and look up what became of each row."
    ),
    // The URL is relative, so that it is right under any stage or base path.
    servers((url = ".")),
    security(("token" = []), ("signature" = []), ("password" = []), ("apiKey" = [])),
    components(schemas(Problem, RowState)),
    modifiers(&SecuritySchemes)
)]
pub struct BaseDocument;

struct SecuritySchemes;

impl Modify for SecuritySchemes {
    fn modify(&self, document: &mut utoipa::openapi::OpenApi) {
        let header = |name, description| {
            SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::with_description(name, description)))
        };
        let password = HttpBuilder::new()
            .scheme(HttpAuthScheme::Basic)
            .description(Some("The token as the password, with any name."));
        let signature = header(
            "webhook-signature",
            "Standard Webhooks, with `webhook-id` and `webhook-timestamp`. The id is the \
             idempotency key. A sender's settings may name another signature, for posting records \
             only.",
        );
        document.components.get_or_insert_default().add_security_schemes_from_iter([
            ("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer))),
            ("password", SecurityScheme::Http(password.build())),
            ("apiKey", header("X-Api-Key", "The token.")),
            ("signature", signature),
        ]);
    }
}
