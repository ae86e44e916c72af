//! The built-in signature schemes, which the settings can refer to by name.

use std::{collections::BTreeMap, sync::LazyLock};

use super::Scheme;

pub static PRESETS: LazyLock<BTreeMap<String, Scheme>> = LazyLock::new(|| {
    toml::from_str(include_str!("presets.toml")).expect("a test reads the same file")
});

pub fn preset(name: &str) -> Option<&'static Scheme> {
    PRESETS.get(name)
}

impl Scheme {
    /// Returns the scheme of Standard Webhooks.
    pub fn standard() -> &'static Self {
        &PRESETS["standard"]
    }

    pub fn is_standard(&self) -> bool {
        self == Self::standard()
    }
}
