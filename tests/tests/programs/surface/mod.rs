//! Tests that nothing which a release offered to its users has been removed.

mod commands;
#[path = "../../common/listing.rs"]
mod listing;
mod openapi;
mod template;

use forebay_tests::repository;

use crate::harness::*;
use listing::assert_nothing_removed;

#[tokio::test]
async fn the_commands_keep_their_flags() {
    let facts = commands::facts(&Folder::new()).await;

    assert_nothing_removed(&repository("tests/released/surface/commands.txt"), facts);
}

#[tokio::test]
async fn the_api_keeps_its_routes_and_fields() {
    let dev = Dev::idle(&settings("")).await;
    let reply = http_client().get(format!("{}/openapi.json", dev.url)).send().await.unwrap();
    let facts = openapi::facts(&reply.json().await.unwrap());

    assert_nothing_removed(&repository("tests/released/surface/openapi.txt"), facts);
}

#[test]
fn the_template_keeps_its_parameters_outputs_and_data() {
    let facts = template::facts(&std::fs::read_to_string(repository("template.yaml")).unwrap());

    assert_nothing_removed(&repository("tests/released/surface/template.txt"), facts);
}

/// Returns the members of a JSON object. Any other value has no members.
fn members(value: &serde_json::Value) -> impl Iterator<Item = (&String, &serde_json::Value)> {
    value.as_object().into_iter().flatten()
}

/// Returns the elements of a JSON array. Any other value has no elements.
fn elements(value: &serde_json::Value) -> impl Iterator<Item = &serde_json::Value> {
    value.as_array().into_iter().flatten()
}
