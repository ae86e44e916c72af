//! Refuses settings under which senders, or datasets, would overwrite each other by accident.

use toml::Spanned;

use super::{Dataset, Mistake, WriteMode, file, mistake};
use crate::{
    model::ids::DatasetName,
    schema::{Field, Meta, Needs, Schema, Source},
};

pub(super) fn check_senders(
    name: &Spanned<DatasetName>,
    schema: &Schema,
    senders: &file::Senders,
) -> Result<(), Mistake> {
    let is_sender = |field: &Field| matches!(field.source, Source::Meta(Meta::Sender));
    let mut own = senders.iter().filter(|(_, sender)| sender.datasets.contains(name));
    match (own.next(), own.next()) {
        (Some((first, _)), Some((second, _)))
            if !schema.key_needs.fields(&schema.fields).any(is_sender) =>
        {
            mistake(
                name.span(),
                format!(
                    "`{first}` and `{second}` both send to `{name}`, whose keys do not hold the sender, so \
                 each could overwrite and delete the other's items; put a field with `meta = \"sender\"` \
                 in a key, or if they are meant to share items, set `shared_keys = true`"
                ),
            )
        }
        _ => Ok(()),
    }
}

pub(super) fn check_datasets(
    name: &Spanned<DatasetName>,
    ours: &Dataset,
    theirs: &Dataset,
) -> Result<(), Mistake> {
    let mut keys = ours.schema.keys.iter().zip(&theirs.schema.keys);
    if ours.table != theirs.table || keys.any(|(a, b)| a.template.never_equals(&b.template)) {
        return Ok(());
    }
    let both = format!("`{name}` and `{}`", theirs.name);
    if ours.write != WriteMode::Merge || theirs.write != WriteMode::Merge {
        return mistake(
            name.span(),
            format!(
                "{both} share a table and could overwrite each other's items; start their key \
                 templates with different fixed text, or let both `write = \"merge\"`"
            ),
        );
    }
    let contested = stored(&ours.schema).find(|(field, origin)| {
        stored(&theirs.schema).any(|(other, other_origin)| {
            other.name == field.name && (*origin == Origin::Row || *origin != other_origin)
        })
    });
    match contested {
        None => Ok(()),
        Some((field, _)) => mistake(
            name.span(),
            format!(
                "{both} both merge `{}` into the same items, so an older row of one could erase the \
                 other's value; store it in only one, or under two names",
                field.name
            ),
        ),
    }
}

/// What an attribute's value depends on. Two datasets agree on one that no row can change.
#[derive(PartialEq)]
enum Origin<'a> {
    Row,
    Key,
    Constant(&'a str),
}

fn stored(schema: &Schema) -> impl Iterator<Item = (&Field, Origin<'_>)> {
    let origin = |index: usize| match &schema.fields[index].source {
        Source::Template(template) if template.parts.is_empty() => {
            Origin::Constant(&template.prefix)
        }
        _ => {
            let needs = Needs::of([index], &schema.fields);
            let mut read =
                needs.fields(&schema.fields).filter(|it| !matches!(it.source, Source::Template(_)));
            if read.all(|field| field.in_key.is_some()) { Origin::Key } else { Origin::Row }
        }
    };
    let fields = schema.fields.iter().enumerate().filter(|(_, field)| field.store);
    fields.map(move |(index, field)| (field, origin(index)))
}
