//! The list of routes, from which both the router and the OpenAPI document are built.
//!
//! A documented route's method and path are in its handler's `#[utoipa::path]` attribute.

mod confirm;
mod error_file;
mod health;
mod page;
mod receipts;
mod sender;
mod submit;
mod validate;

use std::sync::{Arc, LazyLock};

use axum::{
    Json, Router,
    handler::Handler,
    routing::{MethodRouter, get, post},
};
use forebay_format::model::codes::RequestCode;
use utoipa::OpenApi;
use utoipa_axum::{PathItemExt, paste, router::OpenApiRouter, routes};

use super::{api::Api, openapi::BaseDocument, problem::Problem};
pub use page::{BASE_STYLE, upload_link};

/// A path pattern, and the handler of one of its methods.
type PathHandler = (String, MethodRouter<Arc<Api>>);

/// Defines `documented_routes` and `document` from one list of handlers.
///
/// An `OpenApiRouter` alone could return both, but it builds every schema as its routes are added.
/// That would lengthen each cold start of `receive`, so it is used only when the document is asked
/// for. `#[utoipa::path]` describes the handler `x` in a type that it names `__path_x`.
macro_rules! document_and_route {
    ($($module:ident::$handler:ident,)*) => {
        fn documented_routes() -> Vec<PathHandler> {
            paste! { vec![$(route::<$module::[<__path_ $handler>], _>($module::$handler)),*] }
        }

        fn document() -> utoipa::openapi::OpenApi {
            OpenApiRouter::<Arc<Api>>::with_openapi(BaseDocument::openapi())
                $(.routes(routes!($module::$handler)))*
                .into_openapi()
        }
    };
}

document_and_route! {
    submit::post_request,
    submit::start_upload,
    validate::validate,
    receipts::list_requests,
    receipts::get_receipt,
    receipts::list_rows,
    confirm::confirm_preview,
    sender::describe_sender,
    sender::get_workbook,
    health::health,
}

fn all_routes() -> Vec<PathHandler> {
    let mut routes = documented_routes();
    routes.push(("/v1/datasets/{dataset}/validate/parts".into(), post(validate::validate_part)));
    routes.push(("/openapi.json".into(), get(async || Json(document()))));
    routes.extend(page::routes());
    routes
}

/// Returns the route of `handler`, with the path and the methods that `Declaration` names.
fn route<Declaration: utoipa::Path, T: 'static>(handler: impl Handler<T, Arc<Api>>) -> PathHandler {
    let mut handlers = MethodRouter::new();
    for method in Declaration::methods() {
        handlers = handlers.on(method.to_method_filter(), handler.clone());
    }
    (Declaration::path(), handlers)
}

pub fn router() -> Router<Arc<Api>> {
    let mut router = Router::new();
    for (path, handlers) in all_routes() {
        router = router.route(&path, handlers);
    }
    router
        .fallback(async || {
            Problem::from(
                RequestCode::UnknownRoute
                    .because("there is no such route; /openapi.json lists them"),
            )
        })
        .method_not_allowed_fallback(async || {
            Problem::from(
                RequestCode::MethodNotAllowed
                    .because("the route does not take this method; see the `Allow` header"),
            )
        })
}

/// Returns the position at which the route starts, in a path that may begin with a stage or with a
/// custom domain's base path.
///
/// The stage's name does not show the position, because the name can be `v1`, and because the path
/// of a custom domain need not contain the name.
pub fn route_start(path: &str) -> usize {
    static PATTERNS: LazyLock<Vec<String>> =
        LazyLock::new(|| all_routes().into_iter().map(|(pattern, _)| pattern).collect());
    let start = PATTERNS.iter().find_map(|pattern| match pattern.split_once('{') {
        Some((fixed_prefix, _)) => path.find(fixed_prefix),
        None => path.strip_suffix(pattern.as_str()).map(str::len),
    });
    start.unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_starts_after_any_stage_or_base_path() {
        assert_eq!(route_start("/v1/datasets/d/requests"), 0);
        assert_eq!(route_start("/v1/v1/datasets/d/requests"), 3);
        assert_eq!(route_start("/prod/health"), 5);
        assert_eq!(route_start("/prod/openapi.json"), 5);
    }

    #[test]
    fn the_route_for_parts_is_not_documented() {
        let paths = document().paths.paths;
        assert!(paths.contains_key("/v1/datasets/{dataset}/validate"));
        assert!(!paths.contains_key("/v1/datasets/{dataset}/validate/parts"));
    }
}
