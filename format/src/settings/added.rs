//! The settings of a sender that was added without a deployment. They are stored as JSON, and are checked
//! by the same code as those of a sender in the file.

use serde_json::{Map, Value};

use super::{
    SecretSource, Sender, Settings,
    error::{Mistake, mistake},
    file,
};
use crate::model::ids::SenderName;

/// The names and values of a `[senders.NAME]` table.
pub type SenderSettings = Map<String, Value>;

/// The functions may read the secrets whose names start with this, and then with a sender's name.
pub const ADDED_SECRETS_PREFIX: &str = "forebay/senders/";

/// These are the settings of a sender in the file, except for its tokens and its roles.
const SETTINGS: [&str; 9] = [
    "datasets",
    "webhook_secrets",
    "signature",
    "accepted_status",
    "charset",
    "decimal_separator",
    "notify",
    "max_writes_per_second",
    "expect_every",
];

/// Fails if an added sender cannot have one of the named settings, even if its value is null.
pub fn check_setting_names(settings: &SenderSettings) -> Result<(), String> {
    let unknown = settings.keys().find(|name| !SETTINGS.contains(&name.as_str()));
    match unknown.map(String::as_str) {
        None => Ok(()),
        Some("token_sha256") => Err("an added sender's tokens are made for it; remove `token_sha256`".into()),
        Some("inbox_roles" | "inbox_access") => Err(
            "roles are in the bucket's policy, which takes a deployment; put this sender in the settings \
             file, or grant its folder in the role's own policy"
                .into(),
        ),
        Some(name) => Err(format!("there is no setting `{name}`; name one of {}", SETTINGS.join(", "))),
    }
}

impl Sender {
    /// Reads an added sender. This does not depend on the settings file, which may change afterwards.
    pub fn added(name: &SenderName, settings: &SenderSettings) -> Result<Self, String> {
        check_setting_names(settings)?;
        let text = String::from_iter(entries(settings).map(|entry| entry + "\n"));
        read(name, &text).map_err(|Mistake(span, message)| {
            // Each setting has one line, which starts with its name in quotes.
            let line = text.get(..span.start).and_then(|before| before.rsplit('\n').next());
            match line
                .and_then(|line| line.split('"').nth(1))
                .filter(|name| !message.contains(name))
            {
                Some(name) => format!("`{name}`: {message}"),
                None => message,
            }
        })
    }
}

impl Settings {
    /// Checks that a sender with these settings can be added to this file's deployment.
    pub fn check_added(
        &self,
        name: &SenderName,
        settings: &SenderSettings,
    ) -> Result<Sender, String> {
        if let Some(other) = self.name_like(name) {
            return Err(format!(
                "the name `{other}` is built in or is in the settings file; choose another name"
            ));
        }
        if settings.get("datasets").is_none_or(|names| names.as_array().is_some_and(Vec::is_empty))
        {
            return Err("the sender has no dataset; name one that it may use".into());
        }
        let sender = Sender::added(name, settings)?;
        for name in &sender.datasets {
            let Some(dataset) = self.datasets.get(name) else {
                return Err(format!("there is no dataset `{name}`; name one of the settings"));
            };
            if !sender.may_use(dataset) {
                return Err(format!(
                    "the keys of `{name}` do not hold the sender, so senders could overwrite and delete \
                     each other's items; put a field with `meta = \"sender\"` in a key, or if they are \
                     meant to share items, set `shared_keys = true`"
                ));
            }
        }
        Ok(sender)
    }

    /// Returns the built-in sender, or the sender in the file, that has this name in any letter case.
    pub fn name_like(&self, name: &SenderName) -> Option<SenderName> {
        let is_alike = |other: &SenderName| other.as_str().eq_ignore_ascii_case(name.as_str());
        let in_file = self.senders.iter().filter(|sender| !sender.is_added);
        let found = in_file.map(|sender| &sender.name).find(|other| is_alike(other)).cloned();
        found.or_else(|| SenderName::built_in().into_iter().find(is_alike))
    }

    /// Returns these settings with more senders.
    pub fn with_added(&self, added: impl IntoIterator<Item = Sender>) -> Self {
        let mut settings = self.clone();
        settings.senders.extend(added);
        settings
    }
}

/// Sets a setting from `NAME=VALUE` as it is typed. Dots in the name lead into a table. The value is JSON,
/// or else text, and an empty value stands for null.
pub fn set_sender_setting(settings: &mut SenderSettings, name: &str, value: &str) {
    let value = match value.trim() {
        "" => Value::Null,
        text => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
    };
    let mut steps = Vec::from_iter(name.split('.').map(str::trim));
    let last = steps.pop().unwrap_or_default();
    let mut table = settings;
    for step in steps {
        let inner = table.entry(step).or_insert(Value::Null);
        if !inner.is_object() {
            *inner = Map::new().into();
        }
        table = inner.as_object_mut().expect("the value has just been made a table");
    }
    table.insert(last.into(), value);
}

fn read(name: &SenderName, text: &str) -> Result<Sender, Mistake> {
    let written: file::Sender = toml::from_str(text)
        .map_err(|error| Mistake(error.span().unwrap_or_default(), error.message().into()))?;

    // A secret under the sender's own name cannot be another sender's too.
    let own = format!("{ADDED_SECRETS_PREFIX}{name}/");
    let is_own = |secret: &SecretSource| matches!(secret, SecretSource::SecretsManager(id) if id.starts_with(&own));
    let of_notify = written.notify.iter().map(|notify| &notify.secret);
    let of_notify = of_notify.filter(|secret| !matches!(secret, SecretSource::Env(_)));
    if !written.webhook_secrets.iter().chain(of_notify).all(is_own) {
        return mistake(
            0..0,
            format!(
                "this sender's secrets must be in Secrets Manager, with names that start with `{own}`"
            ),
        );
    }
    let decimal_separator = written.decimal_separator;
    Ok(Sender { is_added: true, decimal_separator, ..Sender::read(name.clone(), written)? })
}

fn entries(table: &SenderSettings) -> impl Iterator<Item = String> {
    let present = table.iter().filter(|(_, value)| !value.is_null());
    present.map(|(name, value)| format!("{} = {}", Value::from(name.as_str()), as_toml(value)))
}

/// JSON's strings, numbers and booleans are valid TOML as they are.
fn as_toml(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(as_toml)).join(", "))
        }
        Value::Object(table) => format!("{{{}}}", Vec::from_iter(entries(table)).join(", ")),
        _ => value.to_string(),
    }
}
