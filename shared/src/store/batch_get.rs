//! Reads many items of one table by their keys.

use aws_sdk_dynamodb::{Client, types::KeysAndAttributes};

use super::{ErrorClass, StoreError, attributes::Attributes, backoff, error::in_call};

pub const BATCH_KEYS: usize = 100;

/// Reads up to [`BATCH_KEYS`] distinct keys consistently, and returns the items that exist, in any
/// order. If `only` is given, the items have just those attributes.
pub(super) async fn batch_get(
    client: &Client,
    table: &str,
    keys: Vec<Attributes>,
    only: Option<&[&str]>,
) -> Result<Vec<Attributes>, StoreError> {
    let mut request = KeysAndAttributes::builder().set_keys(Some(keys)).consistent_read(true);
    if let Some(names) = only {
        let aliases: Vec<_> = (0..names.len()).map(|index| format!("#a{index}")).collect();
        request = request.projection_expression(aliases.join(","));
        for (alias, name) in aliases.iter().zip(names) {
            request = request.expression_attribute_names(alias, *name);
        }
    }
    let mut request = request.build().ok();

    let mut items = Vec::new();
    let mut waits = backoff::unprocessed_keys();
    while let Some(keys) = request {
        let asked_for = keys.keys.len();
        let call = client.batch_get_item().request_items(table, keys);
        let reply = call.send().await.map_err(in_call("BatchGetItem"))?;
        items.extend(reply.responses.into_iter().flatten().flat_map(|(_, items)| items));
        // A key that was left out must never be taken for an absent item.
        request = reply
            .unprocessed_keys
            .and_then(|mut tables| tables.remove(table))
            .filter(|left| !left.keys.is_empty());
        // DynamoDB also leaves keys out when a reply is full, so only a reply that has answered
        // none of them is a sign of throttling.
        if request.as_ref().is_some_and(|left| left.keys.len() >= asked_for) {
            let wait = waits.next().ok_or_else(|| {
                let problem = "some keys stayed unprocessed";
                StoreError::new(
                    ErrorClass::Throttled,
                    "BatchGetItem",
                    problem,
                    "the table is throttled",
                )
            });
            tokio::time::sleep(wait?).await;
        }
    }
    Ok(items)
}
