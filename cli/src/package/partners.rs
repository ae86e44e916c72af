//! The statements of the bucket's policy that let partners' roles use their folders of the inbox.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use forebay_core::{InboxAccess, Sender, Settings};
use serde_yaml_ng::Value;

use super::template::{intrinsic, mapping};

/// A bucket's policy may have 20 KB, of which the template's own statement takes little.
const MAX_BYTES: usize = 19_000;
/// A bucket's ARN has at most this many bytes more than the reference to it.
const BUCKET_ARN_BYTES: usize = 65;

pub fn statements(settings: &Settings) -> Result<Vec<Value>> {
    let partners =
        Vec::from_iter(settings.senders.iter().filter(|sender| !sender.inbox_roles.is_empty()));
    let statements = Vec::from_iter(partners.iter().flat_map(|sender| of_sender(sender, settings)));
    let json = serde_json::to_string(&statements)?;
    ensure!(
        json.len() + json.matches("Bucket.Arn").count() * BUCKET_ARN_BYTES <= MAX_BYTES,
        "{} senders have `inbox_roles`, which is more than a bucket's policy can hold; give some of them \
         a role of your own account to assume, and grant that role their folders",
        partners.len()
    );
    Ok(statements)
}

fn of_sender(sender: &Sender, settings: &Settings) -> Vec<Value> {
    let datasets = sender.datasets.iter().filter(|name| settings.datasets[*name].inbox.is_some());
    let folders =
        BTreeSet::from_iter(datasets.map(|dataset| format!("inbox/{dataset}/{}/*", sender.name)));
    let roles = BTreeSet::from_iter(sender.inbox_roles.iter().map(String::as_str));
    let allow = |actions: &[&str], resources: Value| {
        mapping([
            ("Effect", "Allow".into()),
            ("Principal", mapping([("AWS", roles.iter().copied().collect())])),
            ("Action", actions.into()),
            ("Resource", resources),
        ])
    };
    let objects = folders
        .iter()
        .map(|folder| intrinsic("Sub", &format!("${{Bucket.Arn}}/{folder}")))
        .collect();

    let put = ["s3:PutObject", "s3:AbortMultipartUpload"];
    if sender.inbox_access == InboxAccess::Put {
        return vec![allow(&put, objects)];
    }
    let mut list = allow(&["s3:ListBucket"], intrinsic("GetAtt", "Bucket.Arn"));
    let prefixes = folders.iter().map(String::as_str).collect();
    list["Condition"] = mapping([("StringLike", mapping([("s3:prefix", prefixes)]))]);
    vec![allow(&[put, ["s3:GetObject", "s3:DeleteObject"]].concat(), objects), list]
}
