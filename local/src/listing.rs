//! The local S3's implementation of `ListObjectsV2`.

use s3s::dto::{CommonPrefix, ListObjectsV2Input, ListObjectsV2Output, Object};

use crate::objects::LockedObjects;

pub fn page(
    objects: &LockedObjects<'_>,
    input: ListObjectsV2Input,
) -> rusqlite::Result<ListObjectsV2Output> {
    let is_encoded = input.encoding_type.is_some();
    let encode = |key: &str| {
        if is_encoded {
            String::from_iter(form_urlencoded::byte_serialize(key.as_bytes())).replace("%2F", "/")
        } else {
            key.to_owned()
        }
    };
    let prefix = input.prefix.clone().unwrap_or_default();
    let limit = input.max_keys.unwrap_or(1000).clamp(1, 1000) as usize;
    // The token is the key at which to continue. It is in hex, because a key's successor ends in a
    // character that XML does not allow.
    let resumed =
        input.continuation_token.and_then(|token| String::from_utf8(hex::decode(token).ok()?).ok());
    let mut from =
        resumed.or(input.start_after.map(|key| key + "\0")).unwrap_or_default().max(prefix.clone());

    let mut contents = Vec::new();
    let mut folders = Vec::new();
    let mut next = None;
    while let Some(head) = objects.first_from(&from)?.filter(|head| head.key.starts_with(&prefix)) {
        if contents.len() + folders.len() == limit {
            next = Some(hex::encode(from));
            break;
        }
        let delimiter = input.delimiter.as_deref().filter(|delimiter| !delimiter.is_empty());
        match delimiter.and_then(|delimiter| {
            Some(prefix.len() + head.key[prefix.len()..].find(delimiter)? + delimiter.len())
        }) {
            Some(end) => {
                from = format!("{}{}", &head.key[..end], char::MAX);
                folders.push(CommonPrefix { prefix: Some(encode(&head.key[..end])) });
            }
            None => {
                from = format!("{}\0", head.key);
                contents.push(Object {
                    key: Some(encode(&head.key)),
                    size: Some(head.size.cast_signed()),
                    e_tag: head.e_tag(),
                    last_modified: head.last_modified(),
                    ..Default::default()
                });
            }
        }
    }

    Ok(ListObjectsV2Output {
        name: Some(input.bucket),
        prefix: input.prefix.as_deref().map(encode),
        encoding_type: input.encoding_type,
        delimiter: input.delimiter,
        key_count: Some((contents.len() + folders.len()) as i32),
        is_truncated: Some(next.is_some()),
        next_continuation_token: next,
        contents: Some(contents),
        common_prefixes: Some(folders),
        ..Default::default()
    })
}
