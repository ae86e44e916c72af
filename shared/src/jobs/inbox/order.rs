//! Ranks the files that one sender has put within one second, which S3 dates alike, by their names.
//!
//! A file's place must not change when others have been taken and deleted, or show up later. So the
//! first run that sees any stores their names, and every run reads the places from there.

use forebay_format::{model::ids::RequestRef, value::json::to_json};

use crate::store::{
    Class, StoreError,
    bucket::{Bucket, keys},
};

/// Gives a place for each of `names`, which are of the `request`'s sender and second.
pub async fn places(
    bucket: &Bucket,
    request: &RequestRef,
    names: &[&str],
) -> Result<Vec<i64>, StoreError> {
    let key =
        keys::inbox_order(&request.dataset, &request.sender, request.id.received_at().as_second());
    let mut known = Vec::from_iter(names.iter().map(|name| String::from(*name)));
    known.sort_by(|a, b| sort_key(a).cmp(&sort_key(b)));
    if !bucket.put_if(&key, to_json(&known), None).await? {
        match bucket.get(&key, None).await? {
            Some(object) => {
                known = serde_json::from_slice(&object.body)
                    .map_err(|cause| StoreError::unreadable("Reading the order of files", cause))?;
            }
            None => {
                let problem = "another run is still storing it";
                return Err(StoreError::new(
                    Class::Transient,
                    "Reading the order of files",
                    problem,
                    key,
                ));
            }
        }
    }
    // A file that showed up later, as a long upload does, goes between its neighbours.
    let place =
        |name: &&str| match known.binary_search_by(|other| sort_key(other).cmp(&sort_key(name))) {
            Ok(index) => 2 * index as i64,
            Err(index) => 2 * index as i64 - 1,
        };
    Ok(names.iter().map(place).collect())
}

/// Digits count as numbers, so that `changes-10` follows `changes-9`.
fn sort_key(name: &str) -> (Vec<(usize, &[u8])>, &str) {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let parts = runs.map(|run| match run[0].is_ascii_digit() {
        true => {
            let digits = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
            (digits.len(), digits)
        }
        false => (usize::MAX, run),
    });
    (parts.collect(), name)
}
