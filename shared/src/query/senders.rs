//! Lists the senders, from the settings file and from the bucket.

use std::collections::BTreeMap;

use forebay_format::{
    model::ids::{DatasetName, SenderName},
    settings::SenderSettings,
};
use futures::FutureExt;
use jiff::Timestamp;
use serde::Serialize;

use super::budget::{Queries, QueryFuture};
use crate::{
    jobs::silence,
    runtime::concurrently::{STORE_CALLS, in_order},
    store::{
        ErrorClass, StoreError,
        senders::{SenderRecord, Shard},
        state::activity::Activity,
    },
};

/// What an operator sees of a sender. It holds neither a token nor a hash.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SenderOverview {
    pub name: SenderName,
    /// One of `active`, `paused`, `revoked`, `in_settings` and `name_taken`.
    pub state: &'static str,
    /// A revoked sender can be paused too, which holds back the requests that it has sent.
    pub paused: bool,
    pub datasets: Vec<DatasetName>,
    /// This is `None` for a sender in the settings file.
    pub settings: Option<SenderSettings>,
    pub added_at: Option<Timestamp>,
    /// The expiry of each token that still works. It is `None` for one that does not expire.
    pub tokens: Vec<Option<Timestamp>>,
    pub links: Vec<Option<Timestamp>>,
    /// This is known for an added sender, and for one with `expect_every`.
    pub last_arrival: Option<Timestamp>,
    pub silent: bool,
}

#[derive(Default, Serialize)]
pub struct SenderList {
    pub senders: Vec<SenderOverview>,
    /// The objects whose senders are missing from the list, because they are damaged.
    pub problems: Vec<String>,
}

impl<'a> Queries<'a> {
    /// Returns every sender by name, or only the named one.
    pub fn senders(self, only: Option<&'a SenderName>) -> QueryFuture<'a, SenderList> {
        let listing = async move {
            let settings = &self.deployment.settings;
            let ((records, problems), activity) =
                futures::try_join!(self.sender_records(only), self.state().activity())?;
            let (links, added): (Vec<_>, Vec<_>) =
                records.into_iter().partition(|record| record.settings.is_none());
            let mut senders = Vec::new();
            for sender in &settings.senders {
                let record = links.iter().find(|record| record.name == sender.name);
                let mut overview = self.overview_of(&sender.name, record, &activity);
                overview.datasets.clone_from(&sender.datasets);
                overview.tokens = vec![None; sender.token_hashes.len()];
                senders.push(overview);
            }
            for record in added {
                let state = match &record {
                    SenderRecord { revoked_at: Some(_), .. } => "revoked",
                    _ if settings.name_like(&record.name).is_some() => "name_taken",
                    SenderRecord { paused: true, .. } => "paused",
                    _ => "active",
                };
                let datasets =
                    record.settings.as_ref().and_then(|own| own.get("datasets")).cloned();
                let overview = self.overview_of(&record.name, Some(&record), &activity);
                senders.push(SenderOverview {
                    state,
                    datasets: datasets
                        .and_then(|names| serde_json::from_value(names).ok())
                        .unwrap_or_default(),
                    added_at: Some(record.added_at),
                    settings: record.settings,
                    ..overview
                });
            }
            senders.retain(|sender| only.is_none_or(|name| sender.name == *name));
            senders.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(SenderList { senders, problems })
        };
        listing.boxed()
    }

    /// Returns the senders from which no request has arrived for longer than their `expect_every`.
    pub fn silent_senders(self) -> QueryFuture<'a, Vec<SenderName>> {
        let reading = async move {
            let mut activity = self.state().activity().await?;
            activity.retain(|name, own| silence::is_sender_silent(self.deployment, name, own));
            Ok(activity.into_keys().collect())
        };
        reading.boxed()
    }

    async fn sender_records(
        self,
        only: Option<&SenderName>,
    ) -> Result<(Vec<SenderRecord>, Vec<String>), StoreError> {
        let numbers = (0..Shard::COUNT)
            .filter(|number| only.is_none_or(|name| Shard::number_of(name) == *number));
        let reads =
            Vec::from_iter(numbers).into_iter().map(|number| Shard::read(self.bucket(), number));
        let (mut records, mut problems) = (Vec::new(), Vec::new());
        for shard in in_order(STORE_CALLS * 4, reads).await {
            match shard.and_then(|shard| shard.records()) {
                Ok(own) => records.extend(own),
                Err(error) if error.class == ErrorClass::Unreadable => {
                    problems.push(format!("{error} ({})", error.detail()));
                }
                Err(error) => return Err(error),
            }
        }
        Ok((records, problems))
    }

    fn overview_of(
        self,
        name: &SenderName,
        record: Option<&SenderRecord>,
        activity: &BTreeMap<SenderName, Activity>,
    ) -> SenderOverview {
        let now = self.deployment.clock.now();
        let expiries = |is_link| {
            let tokens = record.iter().flat_map(|record| &record.tokens);
            let working =
                tokens.filter(|token| token.is_link == is_link && !token.has_expired(now));
            working.map(|token| token.expires_at).collect()
        };
        let activity = activity.get(name);
        SenderOverview {
            name: name.clone(),
            state: "in_settings",
            paused: record.is_some_and(|record| record.paused),
            datasets: Vec::new(),
            settings: None,
            added_at: None,
            tokens: expiries(false),
            links: expiries(true),
            last_arrival: activity
                .and_then(|own| Timestamp::from_millisecond(own.last_arrival?).ok()),
            silent: activity
                .is_some_and(|own| silence::is_sender_silent(self.deployment, name, own)),
        }
    }
}
