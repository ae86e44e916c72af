//! Fetches and renews a command's AWS credentials separately from its calls.
//!
//! Signing in can take longer than a call's timeout, because it can ask for a code or for a touch
//! of a security key. The SDK would sign in inside each attempt of a call, so the sign-in would be
//! cut off and started again with every attempt.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use aws_config::{SdkConfig, identity::IdentityCache};
use aws_credential_types::{
    Credentials,
    credential_fn::provide_credentials_fn,
    provider::{ProvideCredentials, SharedCredentialsProvider, error::CredentialsError},
};
use tokio::{sync::watch, time::sleep};

const RENEW_AHEAD: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const WAIT_AFTER_FAILURE: Duration = Duration::from_secs(15);

/// Signs in, and returns a configuration whose clients never wait for credentials.
pub async fn signed_in(config: SdkConfig) -> Result<SdkConfig> {
    let Some(provider) = config.credentials_provider() else { return Ok(config) };
    let first = provider.provide_credentials().await.map_err(|error| match error {
        // The SDK would list every place in which it has looked.
        CredentialsError::CredentialsNotLoaded(_) => anyhow!("none are configured"),
        other => other.into(),
    });
    let first = first.context(
        "cannot get AWS credentials (run `aws login` or `aws sso login`, or check AWS_PROFILE)",
    )?;
    let (renewed, current) = watch::channel(first);
    tokio::spawn(keep_fresh(provider, renewed));
    let cached = provide_credentials_fn(move || std::future::ready(Ok(current.borrow().clone())));
    let config = config.into_builder().identity_cache(IdentityCache::no_cache());
    Ok(config.credentials_provider(SharedCredentialsProvider::new(cached)).build())
}

/// Renews the credentials shortly before each expiry, and publishes them through `current`.
async fn keep_fresh(provider: SharedCredentialsProvider, current: watch::Sender<Credentials>) {
    loop {
        let Some(expiry) = current.borrow().expiry() else { return };
        let left = expiry.duration_since(SystemTime::now()).unwrap_or_default();
        let due = expiry - RENEW_AHEAD.min(left / 2);
        // The loop polls the wall clock, because one long sleep would not count the time for which
        // a laptop is suspended.
        loop {
            sleep(POLL_INTERVAL).await;
            if SystemTime::now() >= due {
                break;
            }
        }
        match provider.provide_credentials().await {
            Ok(renewed) => drop(current.send_replace(renewed)),
            // The old credentials work until they expire. After that, each call reports the expiry.
            Err(_) => sleep(WAIT_AFTER_FAILURE).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::sync::{Mutex, mpsc};

    use super::*;

    #[tokio::test]
    async fn calls_keep_the_old_credentials_until_the_new_ones_are_there() {
        let (asked, mut questions) = mpsc::unbounded_channel();
        let (answer, answers) = mpsc::unbounded_channel();
        let answers = Arc::new(Mutex::new(answers));
        let slow = provide_credentials_fn(move || {
            asked.send(()).unwrap();
            let answers = answers.clone();
            async move { Ok(answers.lock().await.recv().await.unwrap()) }
        });
        let expiring = |key| Credentials::new(key, "", None, Some(SystemTime::now()), "test");
        let config =
            SdkConfig::builder().credentials_provider(SharedCredentialsProvider::new(slow));

        answer.send(expiring("old")).unwrap();
        let cached = signed_in(config.build()).await.unwrap().credentials_provider().unwrap();
        let key = async || cached.provide_credentials().await.unwrap().access_key_id().to_owned();
        for _ in ["signing in", "renewing"] {
            questions.recv().await.unwrap();
        }
        assert_eq!(key().await, "old");

        answer.send(expiring("new")).unwrap();
        questions.recv().await.unwrap();
        assert_eq!(key().await, "new");
    }
}
