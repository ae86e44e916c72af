//! The secrets behind signatures.

use std::{collections::HashMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_format::{
    model::codes::{Refusal, RequestCode},
    settings::SecretSource,
    signature::SecretForm,
};
use tokio::{sync::Mutex, time::Instant};

use super::Stores;

const CACHED_FOR: Duration = Duration::from_secs(300);
/// Strangers can make us look for a secret, so a failure is remembered too.
const FAILURE_CACHED_FOR: Duration = Duration::from_secs(5);

type Keys = Vec<Vec<u8>>;

/// Secrets from Secrets Manager, fetched when first needed. The settings let no two forms share one.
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
        keys.ok_or_else(|| RequestCode::Unavailable.because("a signing secret cannot be read, and the function's log says why; send the request again later"))
    }

    /// Why this text is no secret of that form.
    pub fn flaw_in(text: &str, form: SecretForm) -> Option<String> {
        read(text, form).err()
    }

    async fn fetch(&self, id: &str, form: SecretForm, stores: &Stores) -> Option<Keys> {
        let mut cache = self.0.lock().await;
        let (keys, good_until) = cache.entry(id.into()).or_insert((None, Instant::now()));
        if *good_until <= Instant::now() {
            match stores.secret(id).await {
                Ok(text) => {
                    (*keys, *good_until) = (keys_in(id, &text, form), Instant::now() + CACHED_FOR)
                }
                Err(error) => {
                    // The last known keys stay in use through an outage, but not once access is gone.
                    tracing::error!(secret = id, "{error}");
                    keys.take_if(|_| error.class == crate::store::Class::Configuration);
                    *good_until = Instant::now() + FAILURE_CACHED_FOR;
                }
            }
        }
        keys.clone()
    }
}

fn keys_in(name: &str, text: &str, form: SecretForm) -> Option<Keys> {
    read(text, form).inspect_err(|flaw| tracing::error!(secret = name, "{flaw}")).ok()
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

/// It is never split, since each word of a passphrase would then be a key. JSON is what the
/// Secrets Manager console makes of a key/value pair.
fn text_key(text: &str) -> Option<Keys> {
    let text = text.trim();
    let is_json = serde_json::from_str::<serde_json::Map<_, _>>(text).is_ok();
    (!text.is_empty() && !is_json).then(|| vec![text.into()])
}

/// One or more, apart by white space.
fn base64_keys(text: &str) -> Option<Keys> {
    let decode = |secret: &str| {
        BASE64_STANDARD
            .decode(secret.strip_prefix("whsec_").unwrap_or(secret))
            .ok()
            .filter(|key| !key.is_empty())
    };
    text.split_whitespace().map(decode).collect::<Option<Keys>>().filter(|keys| !keys.is_empty())
}
