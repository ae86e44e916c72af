//! One sender's settings: how it authenticates, what it sends, and where it is notified.

use std::collections::BTreeMap;

use encoding_rs::Encoding;
use http::StatusCode;
use regex_lite::Regex;
use sha2::{Digest, Sha256};
use toml::Spanned;

use super::{
    Dataset, InboxAccess, Notify, SecretSource,
    error::{Mistake, mistake},
    file,
};
use crate::{
    model::ids::{DatasetName, SenderName},
    read::encoding_named,
    signature::{Scheme, preset},
};

pub type TokenHash = [u8; 32];

#[derive(Debug)]
pub struct Sender {
    pub name: SenderName,
    pub token_hashes: Vec<TokenHash>,
    pub webhook_secrets: Vec<SecretSource>,
    /// These are the ARNs of the IAM roles that may put files in the sender's folders of the inbox.
    pub inbox_roles: Vec<String>,
    pub inbox_access: InboxAccess,
    pub signature: Scheme,
    pub accepted_status: StatusCode,
    pub charset: Option<&'static Encoding>,
    pub notify: Option<Notify>,
    pub datasets: Vec<DatasetName>,
}

impl Sender {
    pub(super) fn check(
        name: Spanned<SenderName>,
        sender: file::Sender,
        datasets: &BTreeMap<DatasetName, Dataset>,
        others: &[Self],
    ) -> Result<Self, Mistake> {
        if [SenderName::default_sender(), SenderName::anonymous()].contains(name.get_ref()) {
            return mistake(
                name.span(),
                "the senders `default` and `anonymous` are built in; choose another name",
            );
        }
        let has_inbox = |name: &Spanned<DatasetName>| {
            datasets.get(name.get_ref()).is_some_and(|dataset| dataset.inbox.is_some())
        };
        let has_credentials = !sender.token_sha256.is_empty() || !sender.webhook_secrets.is_empty();
        if !has_credentials && !sender.datasets.iter().any(has_inbox) {
            return mistake(
                name.span(),
                "this sender cannot authenticate; give it `token_sha256` or `webhook_secrets`, or \
                 a dataset with `inbox = true`",
            );
        }
        if let Some(unknown) =
            sender.datasets.iter().find(|name| !datasets.contains_key(name.get_ref()))
        {
            return mistake(
                unknown.span(),
                format!("there is no dataset `{unknown}`; name one of this file"),
            );
        }

        if let Some(role) = sender.inbox_roles.first()
            && !sender.datasets.iter().any(has_inbox)
        {
            return mistake(
                role.span(),
                "none of this sender's datasets has an inbox; set `inbox = true` on one, or remove \
                 `inbox_roles`",
            );
        }

        let signature = signature(&name, &sender, others)?;
        Ok(Self {
            inbox_roles: sender.inbox_roles.iter().map(role_arn).collect::<Result<_, _>>()?,
            inbox_access: sender.inbox_access,
            token_hashes: token_hashes(&sender, others)?,
            accepted_status: accepted_status(&sender, &signature)?,
            charset: sender.charset.as_ref().map(charset).transpose()?,
            notify: sender.notify.map(Notify::check).transpose()?,
            signature,
            name: name.into_inner(),
            webhook_secrets: sender.webhook_secrets,
            datasets: sender.datasets.into_iter().map(Spanned::into_inner).collect(),
        })
    }
}

fn token_hashes(sender: &file::Sender, others: &[Sender]) -> Result<Vec<TokenHash>, Mistake> {
    let check = |hash: &Spanned<String>| match parse_hash(hash.get_ref()) {
        None => mistake(hash.span(), "a token hash is 64 hex digits; `forebay token` makes one"),
        Some(parsed) if others.iter().any(|other| other.token_hashes.contains(&parsed)) => {
            mistake(hash.span(), "another sender has this token; `forebay token` makes a new one")
        }
        Some(parsed) => Ok(parsed),
    };
    sender.token_sha256.iter().map(check).collect()
}

/// The text becomes a principal in the bucket's policy, so it must name exactly one role.
fn role_arn(text: &Spanned<String>) -> Result<String, Mistake> {
    let pattern = Regex::new(r"^arn:aws[a-z-]*:iam::\d{12}:role/[\w+=,.@/-]+$");
    if pattern.expect("the pattern is valid").is_match(text.get_ref()) {
        return Ok(text.get_ref().clone());
    }
    mistake(
        text.span(),
        "this is not the ARN of one IAM role; write it like \"arn:aws:iam::111122223333:role/export\"",
    )
}

/// The documentation shows these tokens, so anyone could send them.
const PUBLISHED_TOKENS: [&str; 4] =
    ["acme-example-token", "globex-example-token", "local-example-token", "test"];

/// Returns whether this is the hash of a token that the documentation shows.
pub fn is_published(hash: &TokenHash) -> bool {
    PUBLISHED_TOKENS.iter().any(|token| Sha256::digest(token)[..] == *hash)
}

/// Parses a SHA-256 hash from its hex digits.
pub fn parse_hash(text: &str) -> Option<[u8; 32]> {
    hex::decode(text.trim()).ok()?.try_into().ok()
}

fn signature(
    name: &Spanned<SenderName>,
    sender: &file::Sender,
    others: &[Sender],
) -> Result<Scheme, Mistake> {
    let scheme =
        sender.signature.as_ref().map_or(Scheme::standard(), |setting| &setting.get_ref().0);
    if let (Some(setting), []) = (&sender.signature, sender.webhook_secrets.as_slice()) {
        return mistake(setting.span(), "a signature needs a secret; add `webhook_secrets`");
    }
    let sharing = others.iter().find(|other| {
        other.webhook_secrets.iter().any(|secret| sender.webhook_secrets.contains(secret))
    });
    match sharing {
        None => Ok(scheme.clone()),
        Some(other) => mistake(
            name.span(),
            format!(
                "`{}` has the same secret, so each could send as the other; give each its own, or \
                 make them one sender",
                other.name
            ),
        ),
    }
}

fn accepted_status(sender: &file::Sender, scheme: &Scheme) -> Result<StatusCode, Mistake> {
    match sender.accepted_status.as_ref().map(|status| (*status.get_ref(), status.span())) {
        // Paddle takes any other status for a failure.
        None if Some(scheme) == preset("paddle") => Ok(StatusCode::OK),
        Some((200, _)) => Ok(StatusCode::OK),
        None | Some((202, _)) => Ok(StatusCode::ACCEPTED),
        Some((_, span)) => mistake(span, "`accepted_status` is 200 or 202; choose one"),
    }
}

fn charset(label: &Spanned<String>) -> Result<&'static Encoding, Mistake> {
    encoding_named(label.get_ref()).or_else(|_| {
        mistake(
            label.span(),
            format!(
                "the charset `{label}` is not known; name one such as \"windows-1252\" or \"cp949\""
            ),
        )
    })
}
