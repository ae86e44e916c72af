//! Orders by name the files that one sender has put within one second, because S3 gives them all
//! the same time.
//!
//! A file's position must not change when other files have been taken and deleted, or appear later.
//! So the first run that sees any of the files stores their names, and every run takes the
//! positions from that list.

use forebay_format::{model::ids::RequestRef, read::natural_order, value::json::to_json};

use crate::store::{
    ErrorClass, StoreError,
    bucket::{Bucket, keys},
};

/// Returns a position for each of `names`, which are the files with the same sender and second as
/// `request`.
pub async fn positions(
    bucket: &Bucket,
    request: &RequestRef,
    names: &[&str],
) -> Result<Vec<i64>, StoreError> {
    let key =
        keys::inbox_order(&request.dataset, &request.sender, request.id.received_at().as_second());
    let mut known = Vec::from_iter(names.iter().map(|name| String::from(*name)));
    known.sort_by(|a, b| natural_order(a, b));
    if !bucket.put_if(&key, to_json(&known), None).await? {
        let action = "Reading the order of files";
        let Some(object) = bucket.get(&key, None).await? else {
            let problem = "another run is still storing it";
            return Err(StoreError::new(ErrorClass::Transient, action, problem, key));
        };
        known = serde_json::from_slice(&object.body)
            .map_err(|cause| StoreError::unreadable(action, cause))?;
    }
    Ok(names.iter().map(|name| position_among(&known, name)).collect())
}

/// Returns a name's position, given the stored names in their order. Stored names get even
/// positions. A file that appeared later, as a long upload does, gets the odd position between its
/// neighbours.
fn position_among(known: &[String], name: &str) -> i64 {
    match known.binary_search_by(|other| natural_order(other, name)) {
        Ok(index) => 2 * index as i64,
        Err(index) => 2 * index as i64 - 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_file_goes_between_the_stored_names_and_moves_none_of_them() {
        let known = ["a-2", "a-10"].map(String::from);
        let names = ["a-1", "a-2", "a-9", "a-10", "a-11"];
        assert_eq!(names.map(|name| position_among(&known, name)), [-1, 0, 1, 2, 3]);
    }
}
