//! Checks a dataset's `snapshot` setting, and above all that no sender can remove another's items.

use std::ops::Range;

use toml::Spanned;

use super::{
    error::{Mistake, mistake},
    file,
};
use crate::{
    model::ids::{DatasetName, SenderName},
    read::SnapshotScope,
    schema::{Dependencies, Field, ItemSchema, KeyType, Meta, Source, template::Template},
};

#[derive(Debug)]
pub struct SnapshotRules {
    pub scope: SnapshotScope,
    pub always: bool,
    pub max_deleted_percent: u8,
    /// These senders may send snapshots. If this is `None`, all may, because each sender has its
    /// own partitions.
    senders: Option<Vec<Spanned<SenderName>>>,
}

impl SnapshotRules {
    pub(super) fn check(setting: file::Snapshot, schema: &ItemSchema) -> Result<Self, Mistake> {
        let at = setting.scope.span();
        let scope = *setting.scope.get_ref();
        let partition = &schema.keys[0];
        let fields = &schema.fields;
        if let Some(name) = read_from_records(schema.version.iter().copied(), fields) {
            return mistake(
                at,
                format!(
                    "a snapshot has one version, and `{name}` can differ from row to row; take \
                     the version from `param`, `header`, `envelope` or `meta`, or remove it"
                ),
            );
        }

        let is_partition = scope == SnapshotScope::Partition;
        if is_partition && let Some(name) = read_from_records(partition.template.inputs(), fields) {
            return mistake(
                at,
                format!(
                    "a snapshot covers one partition, and `{name}` can differ from row to row; \
                     take it from `param`, `header`, `envelope` or `meta`, or use the scope \
                     \"dataset\""
                ),
            );
        }

        let is_own = is_partition
            && partition.kind == KeyType::String
            && always_has_sender(&partition.template, fields);
        check_sender_isolation(at, is_own, &setting, schema)?;
        Ok(Self {
            scope,
            always: setting.always,
            max_deleted_percent: setting.max_deleted.as_ref().map_or(Ok(20), percent)?,
            senders: setting.senders,
        })
    }

    /// Returns whether a sender may send snapshots. `anonymous` always may, because it exists only
    /// on a laptop, where it is the only sender.
    pub fn allows(&self, sender: &SenderName) -> bool {
        let is_named =
            |names: &Vec<Spanned<SenderName>>| names.iter().any(|name| name.get_ref() == sender);
        self.senders.as_ref().is_none_or(is_named) || *sender == SenderName::anonymous()
    }

    /// Checks that each sender in `snapshot.senders` exists and may use the dataset.
    pub(super) fn check_senders(
        &self,
        dataset: &DatasetName,
        may_use_dataset: impl Fn(&SenderName) -> bool,
    ) -> Result<(), Mistake> {
        let may_send =
            |name: &SenderName| *name == SenderName::default_sender() || may_use_dataset(name);
        match self.senders.iter().flatten().find(|name| !may_send(name.get_ref())) {
            Some(name) => mistake(
                name.span(),
                format!(
                    "there is no sender `{name}` that may use `{dataset}`; name one of this file, \
                     or \"default\""
                ),
            ),
            None => Ok(()),
        }
    }
}

/// Checks that no sender can remove another's items by accident. `is_own` says that each partition
/// belongs to one sender.
fn check_sender_isolation(
    at: Range<usize>,
    is_own: bool,
    setting: &file::Snapshot,
    schema: &ItemSchema,
) -> Result<(), Mistake> {
    let has_sender = schema.key_dependencies.fields(&schema.fields).any(is_sender);
    match &setting.senders {
        _ if has_sender && !is_own => mistake(
            at,
            "the key keeps senders apart, and this scope would let one remove another's items; \
             use the scope \"partition\", with the sender in a string partition key and no \
             `default` or `map` on the way",
        ),
        Some(names) if names.is_empty() => {
            mistake(at, "`senders` is empty, so nobody could send a snapshot; name a sender")
        }
        None if !is_own => mistake(
            at,
            "all senders share this scope, so each could remove the others' items; name those who \
             may in `snapshot.senders`, or put a `meta = \"sender\"` field in the partition key",
        ),
        _ => Ok(()),
    }
}

/// Returns the first field that is read from a record, among `wanted` and the fields that they are
/// built from.
fn read_from_records(wanted: impl IntoIterator<Item = usize>, fields: &[Field]) -> Option<&str> {
    let needs = Dependencies::of(wanted, fields);
    let found = needs
        .fields(fields)
        .find(|field| matches!(field.source, Source::Record(..) | Source::FileName));
    found.map(|field| field.name.as_str())
}

fn is_sender(field: &Field) -> bool {
    matches!(field.source, Source::Meta(Meta::Sender))
}

/// Returns whether the template's text includes the sender for every row.
fn always_has_sender(template: &Template, fields: &[Field]) -> bool {
    template.inputs().map(|input| &fields[input]).any(|field| match &field.source {
        // A `map` could turn two senders into one value.
        _ if field.steps.as_ref().is_some_and(|steps| steps.map.is_some()) => false,
        Source::Template(inner) => {
            field.is_text() && field.default.is_none() && always_has_sender(inner, fields)
        }
        _ => is_sender(field),
    })
}

fn percent(setting: &Spanned<toml::Value>) -> Result<u8, Mistake> {
    let number =
        setting.get_ref().as_str().and_then(|text| text.strip_suffix('%')?.trim().parse().ok());
    match number {
        Some(number) if number <= 100 => Ok(number),
        _ => mistake(
            setting.span(),
            "`max_deleted` is a whole percentage up to 100; write it like \"20%\"",
        ),
    }
}
