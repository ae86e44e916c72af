//! What this command may do with a stack of another release.
//!
//! A release reads all that earlier ones have stored, but not what later ones store. So a newer command
//! can read an older stack and must not repair it, and an older command cannot even read a newer stack.

use std::cmp::Ordering;

use anyhow::{Context, Result, anyhow, bail};
use forebay_core::SettingsError;
use semver::Version;

pub const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

/// A stack's release, as it compares with the command's. Patch releases store the same formats.
pub enum StackVersion {
    Older(String),
    Same,
    Newer(String),
}

impl StackVersion {
    /// `output` is the stack's output `ForebayVersion`.
    pub fn of(output: Option<&str>) -> Result<Self> {
        let Some(text) = output else { return Ok(Self::Older("0.2.0 or earlier".into())) };
        let stack =
            Version::parse(text).context("the stack's output ForebayVersion is no version")?;
        let own = Version::parse(OWN_VERSION)?;
        Ok(match (stack.major, stack.minor).cmp(&(own.major, own.minor)) {
            Ordering::Less => Self::Older(text.into()),
            Ordering::Equal => Self::Same,
            Ordering::Greater => Self::Newer(text.into()),
        })
    }

    pub fn check_readable(&self) -> Result<()> {
        let Self::Newer(stack) = self else { return Ok(()) };
        bail!(
            "the stack runs Forebay {stack}, whose data this command ({OWN_VERSION}) could misread; \
             upgrade the command to {stack}"
        )
    }

    pub fn check_repairable(&self) -> Result<()> {
        let Self::Older(stack) = self else { return self.check_readable() };
        bail!(
            "the stack runs Forebay {stack}, which could not read what this command ({OWN_VERSION}) \
             stores; upgrade the stack, or use the command of its release"
        )
    }

    /// Adds the remedy to a mistake in the deployed settings, which only a later release's checks can find.
    pub fn explain(&self, mistake: SettingsError) -> anyhow::Error {
        let Self::Older(stack) = self else { return mistake.into() };
        anyhow!(mistake).context(format!(
            "the stack runs Forebay {stack}, with settings that this command ({OWN_VERSION}) refuses; \
             correct them and upgrade the stack, or use the command of its release"
        ))
    }
}
