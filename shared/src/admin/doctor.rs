//! Has a function try every kind of store call that it needs, under its own role, and change nothing.
//!
//! A test removes each of the template's grants in turn, and requires a check here to fail.

use std::{collections::BTreeMap, slice};

use forebay_format::{settings::SecretSource, signature::SecretForm};
use futures::{FutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize};

use crate::{
    deployment::Deployment,
    runtime::concurrently::{STORE_CALLS, in_order},
    store::{
        StoreError,
        permission_checks::{
            ItemAction::{self, *},
            ObjectAction::{self, *},
        },
        secrets::Secrets,
    },
};

const EVERYTHING: &[ObjectAction] = &[GetObject, PutObject, DeleteObject];

/// One of the three functions.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Receive,
    Process,
    Retry,
}

/// One thing that was tried.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    /// The cause and the remedy, if it failed.
    pub problem: Option<String>,
}

struct Permissions {
    /// By the template's patterns for keys.
    objects: &'static [(&'static str, &'static [ObjectAction])],
    state: &'static [ItemAction],
    tables: &'static [ItemAction],
}

fn permissions_of(role: Role) -> Permissions {
    match role {
        Role::Receive => Permissions {
            objects: &[
                ("pending/*", &[GetObject, PutObject]),
                ("idempotency/*", &[GetObject, PutObject]),
                ("failed/*", &[GetObject]),
                ("rejected/*", &[GetObject]),
            ],
            state: &[GetItem, Query, PutItem],
            tables: &[],
        },
        Role::Process => Permissions {
            objects: &[
                ("pending/*", &[GetObject, PutObject, PutObjectTagging, DeleteObject]),
                ("rejected/*", &[GetObject, PutObject, PutObjectTagging, DeleteObject]),
                ("archive/*", &[PutObject, PutObjectTagging]),
                ("inbox/*", &[GetObject, DeleteObject]),
                ("inbox-order/*", &[GetObject, PutObject]),
                ("failed/*", EVERYTHING),
                ("surveys/*", EVERYTHING),
            ],
            state: &[GetItem, BatchGetItem, Query, PutItem, UpdateItem, DeleteItem, PartiQLInsert],
            tables: &[
                BatchGetItem,
                Query,
                Scan,
                PutItem,
                UpdateItem,
                DeleteItem,
                PartiQLInsert,
                PartiQLUpdate,
            ],
        },
        Role::Retry => Permissions {
            objects: &[
                ("failed/*", EVERYTHING),
                ("rejected/*", &[PutObject, DeleteObject]),
                ("rejected/*/envelope-*", &[GetObject]),
                ("pending/*.retry-v1.*", &[PutObject, DeleteObject]),
                ("pending/*.looks-v1/*", &[PutObject]),
            ],
            state: &[GetItem, BatchGetItem, Query, PutItem, UpdateItem],
            tables: &[BatchGetItem, PutItem, UpdateItem, DeleteItem],
        },
    }
}

pub async fn examine(deployment: &Deployment, role: Role) -> Vec<Check> {
    let (stores, Permissions { objects, state, tables }) =
        (&*deployment.stores, permissions_of(role));
    let mut probes: Vec<(String, BoxFuture<'_, _>)> =
        vec![("s3:ListBucket on the bucket".into(), stores.try_listing().boxed())];
    for (pattern, action) in objects
        .iter()
        .flat_map(|(pattern, actions)| actions.iter().map(move |action| (pattern, *action)))
    {
        // No dataset's name has a dot, and the inbox leaves such a name alone.
        let key = pattern.replace('*', ".doctor");
        probes.push((
            format!("s3:{action:?} on {pattern}"),
            async move { stores.try_on_object(action, &key).await }.boxed(),
        ));
    }
    for &action in state {
        probes.push((
            format!("dynamodb:{action:?} on the state table"),
            stores.try_on_state(action).boxed(),
        ));
    }
    let datasets = || deployment.settings.datasets.values().filter(|_| !tables.is_empty());
    // Datasets of one table can still disagree on its keys.
    let by_keys = datasets().map(|dataset| {
        (
            stores.table(dataset).name(),
            Vec::from_iter(dataset.schema.keys.iter().map(|key| (&key.name, key.kind as u8))),
            dataset,
        )
    });
    for ((table, _), dataset) in
        BTreeMap::from_iter(by_keys.map(|(table, keys, dataset)| ((table, keys), dataset)))
    {
        probes.push((
            format!("dynamodb:DescribeTable on {table}, and its keys"),
            async move { stores.table(dataset).check_keys().await }.boxed(),
        ));
        for &action in tables {
            probes.push((
                format!("dynamodb:{action:?} on {table}"),
                stores.try_on_table(dataset, action).boxed(),
            ));
        }
    }
    if let Some(function) = &deployment.worker_function {
        probes.push((
            "lambda:InvokeFunction on itself, for workers".into(),
            stores.try_invoking(function).boxed(),
        ));
    }
    if let Some(bus) = stores.bus().filter(|_| role == Role::Process) {
        // Putting an event cannot be tried without starting whatever listens.
        let exists = async move { bus.check_exists().await };
        probes.push(("events:DescribeEventBus on the event bus".into(), exists.boxed()));
    }
    let checks = probes.into_iter().map(|(name, probe)| async move {
        Check { problem: probe.await.err().map(|error| problem(role, &error)), name }
    });
    let mut checks = in_order(STORE_CALLS, checks).await;
    checks.extend(secrets(deployment, role).await);
    checks
}

/// No row is in these calls, so the service's own words are safe to show.
fn problem(role: Role, error: &StoreError) -> String {
    let remedy = match error.is_denied() {
        true => format!(
            "grant it to the {role} role as template.yaml does, list a table of your own in `ExistingTableArns`, \
             and look for a policy of the organisation, the resource or its KMS key that denies it"
        ),
        false => "correct the name or the keys in the settings, or if the service is in trouble, try again".into(),
    };
    format!("{error} ({}); {remedy}", error.detail())
}

async fn secrets(deployment: &Deployment, role: Role) -> Vec<Check> {
    let mut checks = Vec::new();
    for sender in &deployment.settings.senders {
        let (sources, form) = match (role, &sender.notify) {
            (Role::Receive, _) => (sender.webhook_secrets.as_slice(), sender.signature.secret),
            (Role::Process, Some(notify)) => (slice::from_ref(&notify.secret), SecretForm::Base64),
            _ => continue,
        };
        for source in sources {
            let (name, text, remedy) = match source {
                SecretSource::SecretsManager(id) => (
                    format!("secretsmanager:GetSecretValue on {id}"),
                    deployment.stores.secret(id).await.map_err(|error| error.to_string()),
                    format!(
                        "create it under the stack's `SecretPrefix`, and let the {role} role use its KMS key"
                    ),
                ),
                SecretSource::Env(name) => (
                    format!("the variable {name}"),
                    deployment
                        .stores
                        .environment
                        .variable(name)
                        .map(Into::into)
                        .ok_or("it is not set".into()),
                    format!(
                        "set it for the {role} function, or in the shell of `forebay dev` and of this command"
                    ),
                ),
            };
            let problem = match text {
                Err(cause) => Some(format!("{cause}; {remedy}")),
                Ok(text) => Secrets::flaw_in(&text, form),
            };
            checks.push(Check { name: format!("{name}, the secret of {}", sender.name), problem });
        }
    }
    checks
}
