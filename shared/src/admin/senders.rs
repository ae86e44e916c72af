//! Adds, changes and revokes senders without a deployment.
//!
//! Each change reads the sender's object, and writes it on condition that nobody has changed it since. A
//! change that loses that race starts again, so two administrators at once lose nothing.

use forebay_format::{
    model::ids::{RequestId, SenderName},
    settings::{SenderSettings, check_setting_names},
};
use futures::{FutureExt, future::BoxFuture};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    deployment::Deployment,
    runtime::concurrently::{STORE_CALLS, any_order},
    store::{
        ErrorClass, StoreError, backoff,
        bucket::keys::WATCHED_SENDERS,
        senders::{AddedSender, SenderRecord, Shard, StoredToken, Token},
    },
};

/// A sender keeps this many of its newest tokens, and as many links, so that its record stays small.
const KEPT_TOKENS: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum SenderError {
    /// The text has the cause and the remedy.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A new token. Only its hash is stored.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct IssuedToken {
    pub sender: SenderName,
    pub token: String,
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone, Copy)]
pub struct SenderAdmin<'a> {
    pub(crate) deployment: &'a Deployment,
}

type SenderResult<'a, T> = BoxFuture<'a, Result<T, SenderError>>;

impl<'a> SenderAdmin<'a> {
    /// Adds a sender. A name that has been used before gives access to that sender's items and receipts,
    /// so it is refused unless `reuses_name`.
    pub fn add(
        self,
        name: &'a SenderName,
        settings: SenderSettings,
        lifetime: Option<SignedDuration>,
        reuses_name: bool,
    ) -> SenderResult<'a, IssuedToken> {
        let adding = async move {
            self.deployment.settings.check_added(name, &settings).map_err(SenderError::Refused)?;
            let has_receipts = !reuses_name && self.has_receipts(name).await?;
            let new_record = |old: Option<SenderRecord>| match old {
                Some(old) if old.revoked_at.is_none() && old.settings.is_some() => Err(format!(
                    "there is a sender `{}` already; choose another name, or give it a new token with \
                     `forebay sender rotate`",
                    old.name
                )),
                Some(old) if old.name != *name => Err(format!(
                    "the name was used before as `{}`, and names may not differ only in case; choose another",
                    old.name
                )),
                old if !reuses_name && (has_receipts || old.is_some()) => Err(format!(
                    "the name `{name}` was used before, so this sender would get that one's items and \
                     receipts; choose another name, or if it is the same sender, pass --reuse-name"
                )),
                _ => Ok(self.new_record(name, Some(settings.clone()))),
            };
            self.issue(name, lifetime, false, new_record).await
        };
        adding.boxed()
    }

    /// Makes a new token. The sender's other tokens work for `overlap` more, at most.
    pub fn rotate(
        self,
        name: &'a SenderName,
        overlap: SignedDuration,
        lifetime: Option<SignedDuration>,
    ) -> SenderResult<'a, IssuedToken> {
        let rotating = async move {
            let end = self.time_after(overlap)?;
            let shorten = |old| {
                let mut record = self.active(name, old)?;
                for token in record.tokens.iter_mut().filter(|token| !token.is_link) {
                    token.expires_at = Some(token.expires_at.map_or(end, |own| own.min(end)));
                }
                Ok(record)
            };
            self.issue(name, lifetime, false, shorten).await
        };
        rotating.boxed()
    }

    /// Makes the token of a link to the upload page. The sender may be one in the settings file.
    pub fn link(
        self,
        name: &'a SenderName,
        lifetime: SignedDuration,
    ) -> SenderResult<'a, IssuedToken> {
        self.issue(name, Some(lifetime), true, move |old| self.with_links(name, old)).boxed()
    }

    /// Applies a JSON merge patch to the settings, in which null removes a setting.
    pub fn update(self, name: &'a SenderName, changes: &'a SenderSettings) -> SenderResult<'a, ()> {
        let change = move |old| {
            let mut record = self.active(name, old)?;
            check_setting_names(changes)?;
            let settings = record.settings.get_or_insert_default();
            merge(settings, changes);
            self.deployment.settings.check_added(name, settings)?;
            Ok(record)
        };
        self.change(name, change).boxed()
    }

    /// Ends all of a sender's tokens and links. The requests that it has sent are still written.
    pub fn revoke(self, name: &'a SenderName) -> SenderResult<'a, ()> {
        let now = self.deployment.clock.now();
        let change = move |old| {
            let record = self.added(name, old)?;
            let revoked_at = record.revoked_at.or(Some(now));
            Ok(SenderRecord { tokens: Vec::new(), revoked_at, ..record })
        };
        self.change(name, change).boxed()
    }

    pub fn revoke_links(self, name: &'a SenderName) -> SenderResult<'a, ()> {
        let change = move |old| {
            let mut record = self.with_links(name, old)?;
            record.tokens.retain(|token| !token.is_link);
            Ok(record)
        };
        self.change(name, change).boxed()
    }

    pub fn set_paused(self, name: &'a SenderName, paused: bool) -> SenderResult<'a, ()> {
        self.change(name, move |old| Ok(SenderRecord { paused, ..self.added(name, old)? })).boxed()
    }

    fn new_record(self, name: &SenderName, settings: Option<SenderSettings>) -> SenderRecord {
        let added_at = self.deployment.clock.now();
        SenderRecord {
            name: name.clone(),
            settings,
            tokens: Vec::new(),
            added_at,
            paused: false,
            revoked_at: None,
        }
    }

    /// Returns the record if it is that of an added sender, even a revoked one.
    fn added(
        self,
        name: &SenderName,
        record: Option<SenderRecord>,
    ) -> Result<SenderRecord, String> {
        match record.filter(|record| record.name == *name && record.settings.is_some()) {
            Some(record) => Ok(record),
            None if name.is_built_in() || self.deployment.settings.sender(name).is_some() => {
                Err(format!(
                    "`{name}` is built in or is in the settings file; change it there, and deploy"
                ))
            }
            None => {
                Err(format!("there is no sender `{name}`; `forebay sender list` has the names"))
            }
        }
    }

    fn active(
        self,
        name: &SenderName,
        record: Option<SenderRecord>,
    ) -> Result<SenderRecord, String> {
        let record = self.added(name, record)?;
        if record.revoked_at.is_some() {
            return Err(format!(
                "`{name}` is revoked; `forebay sender add --reuse-name` brings it back"
            ));
        }
        match self.deployment.settings.name_like(name) {
            Some(other) => Err(format!(
                "`{name}` was added, and the settings file has since named a sender `{other}`; rename that one"
            )),
            None => Ok(record),
        }
    }

    /// Returns the record that holds a sender's links.
    fn with_links(
        self,
        name: &SenderName,
        record: Option<SenderRecord>,
    ) -> Result<SenderRecord, String> {
        let is_in_file = self.deployment.settings.sender(name).is_some();
        match record {
            None if is_in_file => Ok(self.new_record(name, None)),
            Some(record) if is_in_file && record.name == *name && record.settings.is_none() => {
                Ok(record)
            }
            // An added sender has been moved to the file.
            Some(record) if is_in_file && record.revoked_at.is_some() => {
                Ok(self.new_record(name, None))
            }
            record => self.active(name, record),
        }
    }

    /// Looks in every dataset, because the sender can be given any of them later.
    async fn has_receipts(self, name: &SenderName) -> Result<bool, StoreError> {
        let Deployment { settings, stores, .. } = self.deployment;
        let mut reads = Vec::new();
        for dataset in settings.dataset_names() {
            let all = RequestId::before(Timestamp::MIN)..=RequestId::before(Timestamp::MAX);
            reads.push(stores.state().heads((dataset, name), all, 1));
        }
        let heads = any_order(STORE_CALLS, reads.into_iter()).await;
        heads.into_iter().try_fold(false, |found, heads| Ok(found | !heads?.is_empty()))
    }

    fn time_after(self, time: SignedDuration) -> Result<Timestamp, SenderError> {
        let end =
            self.deployment.clock.now().checked_add(time).ok().filter(|_| !time.is_negative());
        let end = end.and_then(|end| Timestamp::from_second(end.as_second()).ok());
        end.ok_or_else(|| {
            SenderError::Refused("the time is negative or too long; write it like 7d".into())
        })
    }

    /// Changes a record, and gives it a new token.
    async fn issue(
        self,
        name: &SenderName,
        lifetime: Option<SignedDuration>,
        is_link: bool,
        change: impl Fn(Option<SenderRecord>) -> Result<SenderRecord, String>,
    ) -> Result<IssuedToken, SenderError> {
        let expires_at = lifetime.map(|time| self.time_after(time)).transpose()?;
        let (token, text) = Token::new(name);
        let with_token = |old: Option<SenderRecord>| match old {
            // An earlier attempt has succeeded, and its reply was lost.
            Some(own) if own.token(&token).is_some() => Ok(own),
            old => {
                let mut record = change(old)?;
                let now = self.deployment.clock.now();
                record.tokens.retain(|token| !token.has_expired(now));
                let is_alike = |other: &StoredToken| other.is_link == is_link;
                if record.tokens.iter().filter(|other| is_alike(other)).count() >= KEPT_TOKENS {
                    record.tokens.extract_if(.., |other| is_alike(other)).next();
                }
                record.tokens.push(StoredToken {
                    sha256: token.sha256.clone(),
                    expires_at,
                    is_link,
                });
                Ok(record)
            }
        };
        self.change(name, with_token).await?;
        Ok(IssuedToken { sender: name.clone(), token: text, expires_at })
    }

    async fn change(
        self,
        name: &SenderName,
        change: impl Fn(Option<SenderRecord>) -> Result<SenderRecord, String>,
    ) -> Result<(), SenderError> {
        let stores = &self.deployment.stores;
        let number = Shard::number_of(name);
        for wait in backoff::many_writers() {
            let shard = Shard::read(stores.bucket(), number).await?;
            let old = shard.record_like(name)?;
            let new = change(old.clone()).map_err(SenderError::Refused)?;
            if old.as_ref() != Some(&new) {
                self.tell_the_runs(old, new.clone()).await?;
                match shard.write_with(stores.bucket(), &new).await {
                    Ok(true) => {}
                    Err(error) if !error.is_retryable() => return Err(error.into()),
                    // A write that has failed may have taken effect, which the next read shows.
                    Ok(false) | Err(_) => {
                        sleep(wait).await;
                        continue;
                    }
                }
            }
            self.deployment.senders().forget(name).await;
            return Ok(());
        }
        let problem = "its writes kept failing, or other changes kept coming first; try again";
        Err(StoreError::new(ErrorClass::Transient, "Changing a sender", problem, problem).into())
    }

    /// Stores what an idle run needs to know of a sender. This comes before the change itself, so that
    /// a failure here loses no new token.
    async fn tell_the_runs(
        self,
        old: Option<SenderRecord>,
        new: SenderRecord,
    ) -> Result<(), StoreError> {
        let Deployment { stores, clock, .. } = self.deployment;
        let name = new.name.clone();
        let [old, new] = [old, Some(new)].map(|record| AddedSender::check(record?).ok()?.sender);
        let [was_expected, is_expected] = [&old, &new].map(|sender| sender.as_ref()?.expect_every);
        if is_expected.is_some() || new.is_some_and(|sender| sender.notify.is_some()) {
            stores.bucket().put_if(WATCHED_SENDERS, "", None).await?;
        }
        if was_expected != is_expected {
            stores.state().expect_sender(&name, is_expected, clock.millis()).await?;
        }
        Ok(())
    }
}

/// Applies a JSON merge patch (RFC 7396).
fn merge(settings: &mut SenderSettings, changes: &SenderSettings) {
    for (name, change) in changes {
        match (settings.get_mut(name), change) {
            (_, Value::Null) => drop(settings.remove(name)),
            (Some(Value::Object(inner)), Value::Object(changes)) => merge(inner, changes),
            _ => drop(settings.insert(name.clone(), change.clone())),
        }
    }
}
