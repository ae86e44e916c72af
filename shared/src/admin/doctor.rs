//! Makes a function try every kind of AWS call that it needs, under its own role and without
//! changing anything.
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
pub enum FunctionRole {
    Receive,
    Process,
    Retry,
}

/// The result of trying one permission or secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    /// The cause and the remedy, or `None` if the check has passed.
    pub problem: Option<String>,
}

struct Permissions {
    /// The actions on objects, for each of the key patterns in `template.yaml`.
    objects: &'static [(&'static str, &'static [ObjectAction])],
    state: &'static [ItemAction],
    tables: &'static [ItemAction],
}

fn permissions_of(role: FunctionRole) -> Permissions {
    match role {
        FunctionRole::Receive => Permissions {
            objects: &[
                ("pending/*", &[GetObject, PutObject, PutObjectTagging]),
                ("senders/*", &[GetObject]),
                ("idempotency/*", &[GetObject, PutObject]),
                ("failed/*", &[GetObject]),
                ("rejected/*", &[GetObject]),
            ],
            state: &[GetItem, Query, PutItem],
            tables: &[],
        },
        FunctionRole::Process => Permissions {
            objects: &[
                ("pending/*", &[GetObject, PutObject, PutObjectTagging, DeleteObject]),
                ("rejected/*", &[GetObject, PutObject, PutObjectTagging, DeleteObject]),
                ("archive/*", &[PutObject, PutObjectTagging]),
                ("inbox/*", &[GetObject, DeleteObject]),
                ("inbox-order/*", &[GetObject, PutObject]),
                ("parts/*", &[GetObject, PutObject, PutObjectTagging]),
                ("failed/*", EVERYTHING),
                ("surveys/*", EVERYTHING),
                ("senders/*", &[GetObject]),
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
        FunctionRole::Retry => Permissions {
            objects: &[
                ("parts/*", &[DeleteObject]),
                ("senders/*", &[GetObject]),
                ("failed/*", EVERYTHING),
                ("rejected/*", EVERYTHING),
                ("pending/*.retry-v1.*", &[PutObject, DeleteObject]),
                ("pending/*.looks-v1/*", &[PutObject, DeleteObject]),
            ],
            state: &[GetItem, BatchGetItem, Query, PutItem, UpdateItem],
            tables: &[BatchGetItem, Query, PutItem, UpdateItem, DeleteItem],
        },
    }
}

pub async fn examine(deployment: &Deployment, role: FunctionRole) -> Vec<Check> {
    let stores = &*deployment.stores;
    let Permissions { objects, state, tables } = permissions_of(role);
    let mut probes: Vec<(String, BoxFuture<'_, _>)> =
        vec![("s3:ListBucket on the bucket".into(), stores.try_listing().boxed())];
    for &(pattern, actions) in objects {
        for &action in actions {
            // This key belongs to no dataset, because no dataset's name has a dot. The inbox
            // ignores a name that starts with one.
            let key = pattern.replace('*', ".doctor");
            let probe = async move { stores.try_on_object(action, &key).await };
            probes.push((format!("s3:{action:?} on {pattern}"), probe.boxed()));
        }
    }
    for &action in state {
        let probe = stores.try_on_state(action);
        probes.push((format!("dynamodb:{action:?} on the state table"), probe.boxed()));
    }

    // Datasets of one table can disagree on its keys, so a table is tried once for each set of
    // keys.
    let mut by_table_and_keys = BTreeMap::new();
    if !tables.is_empty() {
        for kind in deployment.settings.datasets.values().flat_map(|dataset| &dataset.schema.kinds)
        {
            by_table_and_keys
                .insert((stores.tables().of(kind).name(), kind.key_attributes()), kind);
        }
    }
    for ((table, _), kind) in by_table_and_keys {
        let probe = async move { stores.tables().of(kind).check_keys().await };
        probes.push((format!("dynamodb:DescribeTable on {table}, and its keys"), probe.boxed()));
        for &action in tables {
            let probe = stores.try_on_table(kind, action);
            probes.push((format!("dynamodb:{action:?} on {table}"), probe.boxed()));
        }
    }

    if let Some(function) = &deployment.worker_function {
        probes.push((
            "lambda:InvokeFunction on itself, for workers".into(),
            stores.try_invoking(function).boxed(),
        ));
    }
    if let Some(bus) = stores.bus()
        && role == FunctionRole::Process
    {
        // Putting an event would trigger whatever listens to the bus, so this only checks that the
        // bus exists.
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

/// Describes a failed call and its remedy. These calls contain no row, so the service's own message
/// is safe to show.
fn problem(role: FunctionRole, error: &StoreError) -> String {
    let remedy = if error.is_denied() {
        format!(
            "deploy this release's template, which grants it to the {role} role (from a checkout, with \
             your own tables in `ExistingTableArns`), and look for a policy of the organisation, the \
             resource or its KMS key that denies it"
        )
    } else {
        "correct the name or the keys in the settings, or if the service is in trouble, try \
         again"
            .into()
    };
    format!("{error} ({}); {remedy}", error.detail())
}

async fn secrets(deployment: &Deployment, role: FunctionRole) -> Vec<Check> {
    let mut checks = Vec::new();
    for sender in &deployment.settings.senders {
        let (sources, form) = match (role, &sender.notify) {
            (FunctionRole::Receive, _) => {
                (sender.webhook_secrets.as_slice(), sender.signature.secret)
            }
            (FunctionRole::Process, Some(notify)) => {
                (slice::from_ref(&notify.secret), SecretForm::Base64)
            }
            _ => continue,
        };
        for source in sources {
            let stores = &deployment.stores;
            let (name, text, remedy) = match source {
                SecretSource::SecretsManager(id) => (
                    format!("secretsmanager:GetSecretValue on {id}"),
                    stores.secret(id).await.map_err(|error| error.to_string()),
                    format!(
                        "create it (for a stack from a checkout, under its `SecretPrefix`), and let the {role} \
                         role use its KMS key"
                    ),
                ),
                SecretSource::Env(name) => (
                    format!("the variable {name}"),
                    stores.environment.variable(name).map(Into::into).ok_or("it is not set".into()),
                    format!(
                        "set it for the {role} function, or in the shell of `forebay dev` and of \
                         this command"
                    ),
                ),
            };
            let problem = match text {
                Err(cause) => Some(format!("{cause}; {remedy}")),
                Ok(text) => Secrets::problem_with(&text, form),
            };
            checks.push(Check { name: format!("{name}, the secret of {}", sender.name), problem });
        }
    }
    checks
}
