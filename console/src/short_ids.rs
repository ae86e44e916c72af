//! Finds a request by the end of its id, which is all that a list shows.

use forebay_core::{RequestFilter, RequestId};

use crate::{context::PageContext, error::PageError};

const REQUESTS_PER_PAGE: usize = 500;
const PAGES_SEARCHED: usize = 10;
/// A shorter ending could belong to several requests.
const SHORTEST_ENDING: usize = 8;

/// Replaces the end of an id in the value `request` with the whole id.
pub async fn complete_request_id(context: &mut PageContext) -> Result<(), PageError> {
    let Some(given) = context.values.get("request") else { return Ok(()) };
    let ending = given.trim().trim_start_matches(['…', '.']).to_lowercase();
    if ending.len() < SHORTEST_ENDING || ending.parse::<RequestId>().is_ok() {
        return Ok(());
    }
    let id = find(context, &ending).await?.ok_or_else(|| {
        PageError::missing(
            "None of the dataset's recent requests has an id with that ending. Give the whole id, \
             which `forebay requests` shows.",
        )
    })?;
    for (_, value) in context.values.0.iter_mut().filter(|(name, _)| name == "request") {
        *value = id.to_string();
    }
    Ok(())
}

async fn find(context: &PageContext, ending: &str) -> Result<Option<RequestId>, PageError> {
    let mut filter = RequestFilter::default();
    filter.selection.dataset = Some(context.dataset()?.clone());
    for _ in 0..PAGES_SEARCHED {
        let page = context.queries().requests(&filter, REQUESTS_PER_PAGE).await?;
        let mut ids = page.receipts.iter().map(|receipt| receipt.request_id);
        let found = ids.find(|id| id.to_string().ends_with(ending));
        if found.is_some() || page.next.is_none() {
            return Ok(found);
        }
        filter.before = page.next;
    }
    Ok(None)
}
