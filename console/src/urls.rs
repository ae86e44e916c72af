//! The addresses of the console's pages.

use forebay_core::DatasetName;

pub const HOME: &str = "/console";
pub const SENDERS: &str = "/console/senders";

/// Returns the address of one of a dataset's pages.
pub fn url(dataset: &DatasetName, route: &str, query: &[(&str, &str)]) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    format!("/console/datasets/{dataset}{route}{}{query}", if query.is_empty() { "" } else { "?" })
}
