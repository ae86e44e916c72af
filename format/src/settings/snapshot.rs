//! Checks a dataset's `snapshot` setting, above all that no sender can remove another's items.

use std::ops::Range;

use toml::Spanned;

use super::{Mistake, Sender, file, mistake};
use crate::{
    model::ids::{DatasetName, SenderName},
    read::SnapshotScope,
    schema::{Field, KeyType, Meta, Needs, Schema, Source, template::Template},
};

#[derive(Debug)]
pub struct SnapshotRules {
    pub scope: SnapshotScope,
    pub always: bool,
    pub max_deleted_percent: u8,
    /// Nothing if each sender has partitions of its own, and all may.
    senders: Option<Vec<Spanned<SenderName>>>,
}

impl SnapshotRules {
    pub(super) fn check(typed: file::Snapshot, schema: &Schema) -> Result<Self, Mistake> {
        let (at, scope) = (typed.scope.span(), *typed.scope.get_ref());
        let (partition, fields) = (&schema.keys[0], &schema.fields);
        if let Some(name) = read_from_records(schema.version.iter().copied(), fields) {
            return mistake(
                at,
                format!(
                    "a snapshot has one version, and `{name}` can differ from row to row; take the version from `param`, `header`, `envelope` or `meta`, or remove it"
                ),
            );
        }
        let is_partition = scope == SnapshotScope::Partition;
        if let Some(name) =
            read_from_records(partition.template.inputs(), fields).filter(|_| is_partition)
        {
            return mistake(
                at,
                format!(
                    "a snapshot covers one partition, and `{name}` can differ from row to row; take it from `param`, `header`, `envelope` or `meta`, or use the scope \"dataset\""
                ),
            );
        }
        let is_own = is_partition
            && partition.kind == KeyType::String
            && always_has_sender(&partition.template, fields);
        check_who_may(at, is_own, &typed, schema)?;
        Ok(Self {
            scope,
            always: typed.always,
            max_deleted_percent: typed.max_deleted.as_ref().map_or(Ok(20), percent)?,
            senders: typed.senders,
        })
    }

    /// `anonymous` is the only sender there is, on a laptop.
    pub fn allows(&self, sender: &SenderName) -> bool {
        let is_named =
            |names: &Vec<Spanned<SenderName>>| names.iter().any(|name| name.get_ref() == sender);
        self.senders.as_ref().is_none_or(is_named) || *sender == SenderName::anonymous()
    }

    pub(super) fn check_senders(
        &self,
        dataset: &DatasetName,
        senders: &[Sender],
    ) -> Result<(), Mistake> {
        let may_send = |name: &SenderName| {
            *name == SenderName::default_sender()
                || senders
                    .iter()
                    .any(|sender| sender.name == *name && sender.datasets.contains(dataset))
        };
        match self.senders.iter().flatten().find(|name| !may_send(name.get_ref())) {
            Some(name) => mistake(
                name.span(),
                format!(
                    "there is no sender `{name}` that may use `{dataset}`; name one of this file, or \"default\""
                ),
            ),
            None => Ok(()),
        }
    }
}

fn check_who_may(
    at: Range<usize>,
    is_own: bool,
    typed: &file::Snapshot,
    schema: &Schema,
) -> Result<(), Mistake> {
    let has_sender = schema.key_needs.fields(&schema.fields).any(is_sender);
    match &typed.senders {
        _ if has_sender && !is_own => mistake(
            at,
            "the key keeps senders apart, and this scope would let one remove another's items; use the scope \"partition\", with the sender in a string partition key and no `default` or `map` on the way",
        ),
        Some(names) if names.is_empty() => {
            mistake(at, "`senders` is empty, so nobody could send a snapshot; name a sender")
        }
        None if !is_own => mistake(
            at,
            "all senders share this scope, so each could remove the others' items; name those who may in `snapshot.senders`, or put a `meta = \"sender\"` field in the partition key",
        ),
        _ => Ok(()),
    }
}

/// The first field behind these that comes from a record.
fn read_from_records(wanted: impl IntoIterator<Item = usize>, fields: &[Field]) -> Option<&str> {
    let needs = Needs::of(wanted, fields);
    let found = needs.fields(fields).find(|field| matches!(field.source, Source::Record(..)));
    found.map(|field| field.name.as_str())
}

fn is_sender(field: &Field) -> bool {
    matches!(field.source, Source::Meta(Meta::Sender))
}

fn always_has_sender(template: &Template, fields: &[Field]) -> bool {
    template.inputs().map(|input| &fields[input]).any(|field| match &field.source {
        // It could give two senders one value.
        _ if field.steps.as_ref().is_some_and(|steps| steps.map.is_some()) => false,
        Source::Template(inner) => {
            field.is_text() && field.default.is_none() && always_has_sender(inner, fields)
        }
        _ => is_sender(field),
    })
}

fn percent(typed: &Spanned<toml::Value>) -> Result<u8, Mistake> {
    let number =
        typed.get_ref().as_str().and_then(|text| text.strip_suffix('%')?.trim().parse().ok());
    number.filter(|number| *number <= 100).map_or_else(
        || {
            mistake(
                typed.span(),
                "`max_deleted` is a whole percentage up to 100; write it like \"20%\"",
            )
        },
        Ok,
    )
}
