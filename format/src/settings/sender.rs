//! One sender's settings: how it authenticates, what it sends, and where it is notified.

use std::{collections::BTreeMap, num::NonZeroU32};

use encoding_rs::Encoding;
use http::StatusCode;
use jiff::SignedDuration;
use regex_lite::Regex;
use sha2::{Digest, Sha256};
use toml::Spanned;

use super::{
    Dataset, InboxAccess, Notify, SecretSource,
    dataset::expected_gap,
    error::{Mistake, mistake},
    file,
};
use crate::{
    model::ids::{DatasetName, SenderName},
    read::encoding_named,
    signature::{Scheme, preset},
    value::number::DecimalSeparator,
};

pub type TokenHash = [u8; 32];

#[derive(Debug, Clone)]
pub struct Sender {
    pub name: SenderName,
    /// The sender was added with `forebay sender add`, and is not in the settings file.
    pub is_added: bool,
    /// Its requests are accepted, and wait. Only an added sender can be paused.
    pub is_paused: bool,
    /// This is set only for an added sender. The schemas hold the separators of the others.
    pub decimal_separator: Option<DecimalSeparator>,
    pub max_writes_per_second: Option<NonZeroU32>,
    pub expect_every: Option<SignedDuration>,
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
    /// An added sender is checked against the dataset each time, because the file may have changed
    /// since the sender was added.
    pub fn may_use(&self, dataset: &Dataset) -> bool {
        self.datasets.contains(&dataset.name) && (!self.is_added || dataset.takes_added_senders)
    }

    pub(super) fn check(
        name: Spanned<SenderName>,
        sender: file::Sender,
        datasets: &BTreeMap<DatasetName, Dataset>,
        others: &[Self],
    ) -> Result<Self, Mistake> {
        if name.get_ref().is_built_in() {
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

        check_secrets_are_own(&name, &sender, others)?;
        let token_hashes = token_hashes(&sender, others)?;
        Ok(Self { token_hashes, ..Self::read(name.into_inner(), sender)? })
    }

    /// Checks the settings that depend on no dataset and no other sender.
    pub(super) fn read(name: SenderName, sender: file::Sender) -> Result<Self, Mistake> {
        let signature = signature(&sender)?;
        Ok(Self {
            is_added: false,
            is_paused: false,
            decimal_separator: None,
            max_writes_per_second: sender.max_writes_per_second,
            expect_every: sender.expect_every.as_ref().map(expected_gap).transpose()?,
            inbox_roles: sender.inbox_roles.iter().map(role_arn).collect::<Result<_, _>>()?,
            inbox_access: sender.inbox_access,
            token_hashes: Vec::new(),
            accepted_status: accepted_status(&sender, &signature)?,
            charset: sender.charset.as_ref().map(charset).transpose()?,
            notify: sender.notify.map(Notify::check).transpose()?,
            signature,
            name,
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

fn signature(sender: &file::Sender) -> Result<Scheme, Mistake> {
    let scheme =
        sender.signature.as_ref().map_or(Scheme::standard(), |setting| &setting.get_ref().0);
    if let (Some(setting), []) = (&sender.signature, sender.webhook_secrets.as_slice()) {
        return mistake(setting.span(), "a signature needs a secret; add `webhook_secrets`");
    }
    Ok(scheme.clone())
}

fn check_secrets_are_own(
    name: &Spanned<SenderName>,
    sender: &file::Sender,
    others: &[Sender],
) -> Result<(), Mistake> {
    let sharing = others.iter().find(|other| {
        other.webhook_secrets.iter().any(|secret| sender.webhook_secrets.contains(secret))
    });
    match sharing {
        None => Ok(()),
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
