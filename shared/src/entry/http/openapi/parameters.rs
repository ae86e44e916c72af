//! The OpenAPI parameters that several routes take.
//!
//! These types only describe the parameters. Handlers read them through `DatasetCall`, which
//! authenticates the sender first.

use forebay_format::model::limits::IDEMPOTENCY_KEY_BYTES;
use utoipa::{
    IntoParams,
    openapi::{
        ObjectBuilder, Required, SchemaFormat, Type,
        path::{Parameter, ParameterBuilder, ParameterIn},
    },
};

/// The `{dataset}` in a path, and the `sender` that any of a dataset's routes may name.
pub struct DatasetPath;

impl IntoParams for DatasetPath {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let schema = schema_of(Type::String).pattern(Some("^[A-Za-z0-9_-]{1,64}$"));
        let description = "The sender that has signed the request. It is needed for an added sender, and \
                           if over 32 senders of the dataset sign in the same way.";
        vec![
            in_path("dataset", schema).example(Some("readings".into())).build(),
            optional(ParameterIn::Query, "sender", schema_of(Type::String), description),
        ]
    }
}

/// The `{requestId}` in a path.
pub struct RequestPath;

impl IntoParams for RequestPath {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let schema = schema_of(Type::String).format(Some(SchemaFormat::Custom("uuid".into())));
        vec![in_path("requestId", schema).build()]
    }
}

/// The `Idempotency-Key` header of a route that creates a request.
pub struct IdempotencyHeader;

impl IntoParams for IdempotencyHeader {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let schema =
            schema_of(Type::String).min_length(Some(1)).max_length(Some(IDEMPOTENCY_KEY_BYTES));
        let description = "For 24 hours, the same key and body give the same requestId.";
        vec![optional(ParameterIn::Header, "Idempotency-Key", schema, description)]
    }
}

/// The query parameters with which a sender describes a body.
pub struct BodyQuery;

impl IntoParams for BodyQuery {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let snapshot = optional(
            ParameterIn::Query,
            "snapshot",
            schema_of(Type::Boolean),
            "The body is all that its scope holds, so other items there are removed. The dataset \
             must allow it.",
        );
        let rows = optional(
            ParameterIn::Query,
            "rows",
            schema_of(Type::Integer).minimum(Some(0)).maximum(Some(u32::MAX)),
            "The number of rows in the body, without a header. A body with any other number is \
             stopped.",
        );
        let preview = optional(
            ParameterIn::Query,
            "preview",
            schema_of(Type::Boolean),
            "The snapshot is only counted, and is `unconfirmed` until a POST to its /confirm.",
        );
        let filename = optional(
            ParameterIn::Query,
            "filename",
            schema_of(Type::String),
            "The receipt's `source`.",
        );
        vec![snapshot, preview, rows, filename]
    }
}

fn schema_of(kind: Type) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(kind)
}

fn in_path(name: &str, schema: ObjectBuilder) -> ParameterBuilder {
    ParameterBuilder::new()
        .name(name)
        .parameter_in(ParameterIn::Path)
        .required(Required::True)
        .schema(Some(schema))
}

fn optional(place: ParameterIn, name: &str, schema: ObjectBuilder, description: &str) -> Parameter {
    ParameterBuilder::new()
        .name(name)
        .parameter_in(place)
        .required(Required::False)
        .schema(Some(schema))
        .description(Some(description))
        .build()
}
