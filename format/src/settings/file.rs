//! The settings as they are written in the file, with the positions that errors point to.

use std::{collections::BTreeMap, num::NonZeroU32};

use serde::Deserialize;
use toml::Spanned;

use super::{one_or_many::OneOrMany, signature::Signature};
use crate::{
    model::ids::{DatasetName, SenderName},
    read::{BadLines, Escape, SnapshotScope},
    schema::{Case, KeyType, Meta, Only, UnknownFields, WriteMode},
    value::number::DecimalSeparator,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    #[serde(default)]
    pub allowed_origins: Vec<Spanned<String>>,
    #[serde(default)]
    pub datasets: BTreeMap<Spanned<DatasetName>, Dataset>,
    #[serde(default)]
    pub senders: Senders,
}

pub(super) type Senders = BTreeMap<Spanned<SenderName>, Sender>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Dataset {
    pub table: Option<Spanned<String>>,
    pub records: Option<Spanned<String>>,
    #[serde(default)]
    pub csv: Csv,
    pub sheet: Option<Spanned<String>>,
    #[serde(default, deserialize_with = "super::inbox::switch_or_table")]
    pub inbox: Option<super::Inbox>,
    #[serde(default)]
    pub bad_lines: BadLines,
    pub partition_key: Option<Key>,
    pub sort_key: Option<Key>,
    pub version: Option<Spanned<OneOrMany<String>>>,
    pub skip_when: Option<Spanned<OneOrMany<Test>>>,
    pub delete_when: Option<Spanned<OneOrMany<Test>>>,
    pub remember_deletes: Option<Spanned<String>>,
    pub snapshot: Option<Snapshot>,
    pub write: Option<Spanned<WriteMode>>,
    pub only: Option<Spanned<Only>>,
    pub record: Option<Spanned<String>>,
    #[serde(default)]
    pub unknown_fields: UnknownFields,
    #[serde(default)]
    pub null_values: Vec<String>,
    pub unchanged_values: Option<Spanned<Vec<String>>>,
    pub decimal_separator: Option<DecimalSeparator>,
    pub currency: Option<Spanned<String>>,
    #[serde(default)]
    pub shared_keys: bool,
    #[serde(default)]
    pub ignore_warnings: Vec<Spanned<String>>,
    pub max_writes_per_second: Option<NonZeroU32>,
    pub max_retry_runs: Option<NonZeroU32>,
    pub retry_after: Option<Spanned<OneOrMany<String>>>,
    pub expect_every: Option<Spanned<String>>,
    pub alarm_on_rejected: Option<bool>,
    #[serde(default)]
    pub upload: UploadWords,
    #[serde(default)]
    pub fields: Fields,
    #[serde(default)]
    pub items: BTreeMap<Spanned<String>, Item>,
    /// These are the questions, by topic, that `forebay init` could not answer from its sample.
    #[serde(default)]
    pub question: BTreeMap<String, Spanned<String>>,
}

/// A dataset's `upload` setting.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UploadWords {
    pub title: Option<String>,
    /// This is what the sender calls its items, in the plural.
    pub items: Option<String>,
}

pub(super) type Fields = BTreeMap<Spanned<String>, Field>;

/// One kind of item. Where it lacks a setting that a dataset can have, the dataset's applies.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Item {
    pub when: Option<Spanned<OneOrMany<Test>>>,
    pub child_of: Option<Spanned<String>>,
    pub each: Option<Spanned<String>>,
    pub table: Option<Spanned<String>>,
    pub partition_key: Option<Key>,
    pub sort_key: Option<Key>,
    pub version: Option<Spanned<OneOrMany<String>>>,
    pub delete_when: Option<Spanned<OneOrMany<Test>>>,
    pub write: Option<Spanned<WriteMode>>,
    pub only: Option<Spanned<Only>>,
    pub record: Option<Spanned<String>>,
    pub unknown_fields: Option<UnknownFields>,
    #[serde(default)]
    pub fields: Fields,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Test {
    pub field: Spanned<String>,
    #[serde(rename = "in")]
    pub among: Option<Vec<Spanned<toml::Value>>>,
    pub not_in: Option<Vec<Spanned<toml::Value>>>,
    pub is_set: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Snapshot {
    pub scope: Spanned<SnapshotScope>,
    #[serde(default)]
    pub always: bool,
    pub max_deleted: Option<Spanned<toml::Value>>,
    pub senders: Option<Vec<Spanned<SenderName>>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Csv {
    pub delimiter: Option<Spanned<String>>,
    pub quote: Option<Spanned<String>>,
    pub escape: Option<Escape>,
    pub header_line: Option<NonZeroU32>,
    pub skip_last_rows: Option<u32>,
    pub columns: Option<Spanned<Vec<String>>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Key {
    pub name: Spanned<String>,
    pub value: Spanned<String>,
    #[serde(default, rename = "type")]
    pub kind: KeyType,
    pub case: Option<Spanned<Case>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Field {
    #[serde(rename = "type")]
    pub kind: FieldType,
    pub from: Option<Spanned<OneOrMany<String>>>,
    pub parent: Option<Spanned<OneOrMany<String>>>,
    pub envelope: Option<Spanned<String>>,
    pub param: Option<String>,
    pub header: Option<Spanned<String>>,
    pub meta: Option<Meta>,
    pub value: Option<Spanned<String>>,
    #[serde(default)]
    pub required: bool,
    pub default: Option<Spanned<toml::Value>>,
    pub store: Option<bool>,
    pub once: Option<Spanned<bool>>,
    #[serde(default)]
    pub fields: Fields,
    pub null_values: Option<Vec<String>>,
    pub currency: Option<Spanned<String>>,
    pub zero_padded: Option<Spanned<bool>>,
    pub parse: Option<Spanned<OneOrMany<String>>>,
    pub first_year: Option<Spanned<i16>>,
    pub timezone: Option<Spanned<String>>,
    pub add: Option<Spanned<String>>,
    pub truncate: Option<Spanned<String>>,
    pub format: Option<Spanned<String>>,
    pub format_timezone: Option<Spanned<String>>,
    pub split: Option<Spanned<String>>,
    #[serde(default)]
    pub trim: bool,
    pub map: Option<Spanned<BTreeMap<String, Spanned<toml::Value>>>>,
    pub case: Option<Spanned<Case>>,
    pub pad: Option<Spanned<usize>>,
    pub min: Option<Spanned<toml::Value>>,
    pub max: Option<Spanned<toml::Value>>,
    pub pattern: Option<Spanned<String>>,
    pub one_of: Option<Spanned<Vec<Spanned<toml::Value>>>>,
    pub none_of: Option<Spanned<Vec<Spanned<toml::Value>>>>,
    pub max_ahead: Option<Spanned<String>>,
    #[serde(default)]
    pub question: BTreeMap<String, Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Sender {
    #[serde(default)]
    pub token_sha256: Vec<Spanned<String>>,
    #[serde(default)]
    pub webhook_secrets: Vec<SecretSource>,
    #[serde(default)]
    pub inbox_roles: Vec<Spanned<String>>,
    #[serde(default)]
    pub inbox_access: super::InboxAccess,
    pub signature: Option<Spanned<Signature>>,
    pub accepted_status: Option<Spanned<u16>>,
    pub charset: Option<Spanned<String>>,
    pub decimal_separator: Option<DecimalSeparator>,
    pub notify: Option<Notify>,
    pub max_writes_per_second: Option<NonZeroU32>,
    pub expect_every: Option<Spanned<String>>,
    pub datasets: Vec<Spanned<DatasetName>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Notify {
    pub url: Spanned<String>,
    pub secret: SecretSource,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FieldType {
    String,
    Number,
    Integer,
    Boolean,
    Timestamp,
    Date,
    Json,
    Binary,
    StringSet,
    NumberSet,
    BinarySet,
    Map,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SecretSource {
    SecretsManager(String),
    Env(String),
}

impl FieldType {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Number | Self::Integer | Self::NumberSet)
    }

    pub fn is_set(self) -> bool {
        matches!(self, Self::StringSet | Self::NumberSet | Self::BinarySet)
    }
}

impl Field {
    /// Returns whether the field has `parse = "json"`, and a type that takes it.
    pub fn parses_json(&self) -> bool {
        (self.kind == FieldType::Json || self.kind.is_set())
            && self.parse.as_ref().is_some_and(|parse| parse.get_ref().0 == ["json"])
    }
}
