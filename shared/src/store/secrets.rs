//! Reads the secrets with which signatures are made and checked.

use std::{collections::HashMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_format::{
    model::{codes::RequestCode, errors::Refusal},
    settings::SecretSource,
    signature::SecretForm,
};
use tokio::{sync::Mutex, time::Instant};

use super::{ErrorClass, Stores};

const CACHED_FOR: Duration = Duration::from_secs(300);
/// An unauthenticated caller can cause a look-up of a secret, so a failure is cached too.
const FAILURE_CACHED_FOR: Duration = Duration::from_secs(5);

type Keys = Vec<Vec<u8>>;

/// A cache of secrets from Secrets Manager, each fetched when it is first needed. The secret's id
/// is enough as the cache key, because the settings never use one secret in two forms.
#[derive(Default)]
pub struct Secrets(Mutex<HashMap<String, (Option<Keys>, Instant)>>);

impl Secrets {
    pub async fn keys(
        &self,
        source: &SecretSource,
        form: SecretForm,
        stores: &Stores,
    ) -> Result<Keys, Refusal> {
        let keys = match source {
            SecretSource::Env(name) => {
                keys_in(name, stores.environment.variable(name).unwrap_or_default(), form)
            }
            SecretSource::SecretsManager(id) => self.fetch(id, form, stores).await,
        };
        keys.ok_or_else(|| {
            RequestCode::Unavailable.because(
                "a signing secret cannot be read, and the function's log says why; \
                 send the request again later",
            )
        })
    }

    /// Returns the reason why `text` is not a secret of this form, or `None` if it is one.
    pub fn problem_with(text: &str, form: SecretForm) -> Option<String> {
        read(text, form).err()
    }

    async fn fetch(&self, id: &str, form: SecretForm, stores: &Stores) -> Option<Keys> {
        let mut cache = self.0.lock().await;
        let (keys, good_until) = cache.entry(id.into()).or_insert((None, Instant::now()));
        if *good_until <= Instant::now() {
            match stores.secret(id).await {
                Ok(text) => {
                    *keys = keys_in(id, &text, form);
                    *good_until = Instant::now() + CACHED_FOR;
                }
                Err(error) => {
                    // The last known keys stay in use during an outage, but not once the secret is
                    // missing or access to it is denied.
                    tracing::error!(secret = id, "{error}");
                    if error.class == ErrorClass::Configuration {
                        *keys = None;
                    }
                    *good_until = Instant::now() + FAILURE_CACHED_FOR;
                }
            }
        }
        keys.clone()
    }
}

fn keys_in(name: &str, text: &str, form: SecretForm) -> Option<Keys> {
    match read(text, form) {
        Ok(keys) => Some(keys),
        Err(problem) => {
            tracing::error!(secret = name, "{problem}");
            None
        }
    }
}

fn read(text: &str, form: SecretForm) -> Result<Keys, String> {
    let (keys, expected) = match form {
        SecretForm::Text => (text_key(text), "the sender's secret alone"),
        SecretForm::Base64 => (base64_keys(text), "`whsec_` and base64"),
    };
    keys.ok_or_else(|| {
        format!("the secret is not set, or is malformed; store it as plain text, {expected}")
    })
}

/// Reads the whole text as one key. Splitting the text would make each word of a passphrase a key.
/// A JSON object is refused, because that is how the Secrets Manager console stores a key/value
/// pair.
fn text_key(text: &str) -> Option<Keys> {
    let text = text.trim();
    let is_json = serde_json::from_str::<serde_json::Map<_, _>>(text).is_ok();
    (!text.is_empty() && !is_json).then(|| vec![text.into()])
}

/// Reads one or more base64 keys that are separated by white space.
fn base64_keys(text: &str) -> Option<Keys> {
    let decode = |secret: &str| {
        BASE64_STANDARD
            .decode(secret.strip_prefix("whsec_").unwrap_or(secret))
            .ok()
            .filter(|key| !key.is_empty())
    };
    text.split_whitespace().map(decode).collect::<Option<Keys>>().filter(|keys| !keys.is_empty())
}
