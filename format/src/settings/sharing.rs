//! Refuses settings under which two datasets would overwrite each other's items by accident.

use toml::Spanned;

use super::{
    Dataset,
    error::{Mistake, mistake},
};
use crate::{
    model::ids::DatasetName,
    schema::{Dependencies, Field, ItemSchema, Sharing, Source, UnknownFields, WriteMode},
};

pub(super) fn check_datasets(
    name: &Spanned<DatasetName>,
    ours: &mut Dataset,
    theirs: &mut Dataset,
) -> Result<(), Mistake> {
    for our_kind in ours.schema.all_kinds() {
        for their_kind in theirs.schema.all_kinds() {
            check_kinds((name, our_kind), (&theirs.name, their_kind))?;
        }
    }
    // A child is replaced whole, so it has been refused if it shares anything.
    for ours in &mut ours.schema.kinds {
        for theirs in &mut theirs.schema.kinds {
            if may_share_items(ours, theirs) {
                note_sharing(ours, theirs);
                note_sharing(theirs, ours);
            }
        }
    }
    Ok(())
}

fn note_sharing(ours: &mut ItemSchema, theirs: &ItemSchema) {
    let Sharing { tags, fields } = &mut ours.sharing;
    if !tags.contains(&theirs.tag_attribute) {
        tags.push(theirs.tag_attribute.clone());
    }
    let stored = ours
        .fields
        .iter()
        .filter(|field| field.store && theirs.stored_field(&field.name).is_some());
    fields.extend(stored.map(|field| field.name.clone()));
}

fn may_share_items(ours: &ItemSchema, theirs: &ItemSchema) -> bool {
    let mut keys = ours.keys.iter().zip(&theirs.keys);
    ours.table == theirs.table && !keys.any(|(a, b)| a.template.never_equals(&b.template))
}

fn check_kinds(
    (name, ours): (&Spanned<DatasetName>, &ItemSchema),
    (their_name, theirs): (&DatasetName, &ItemSchema),
) -> Result<(), Mistake> {
    if !may_share_items(ours, theirs) {
        return Ok(());
    }

    let both = format!("`{name}` and `{their_name}`");
    if ours.write == WriteMode::Replace || theirs.write == WriteMode::Replace {
        return mistake(
            name.span(),
            format!(
                "{both} share a table and could overwrite each other's items; start their key \
                 templates with different fixed text, or let both `write = \"merge\"`"
            ),
        );
    }

    if [ours, theirs].iter().any(|kind| kind.unknown_fields == UnknownFields::Keep) {
        return mistake(
            name.span(),
            format!(
                "{both} share items, so an undeclared field of one could overwrite an attribute of \
                 the other; set `unknown_fields` to \"drop\" or \"reject\" in both, or make the feeds \
                 senders of one dataset"
            ),
        );
    }

    let contested = stored(ours).find(|(field, origin)| {
        stored(theirs).any(|(other, other_origin)| {
            other.name == field.name && (*origin == ValueDependency::Row || *origin != other_origin)
        })
    });
    match contested {
        None => Ok(()),
        Some((field, _)) => mistake(
            name.span(),
            format!(
                "{both} both merge `{}` into the same items, so an older row of one could erase \
                 the other's value; store it in only one, or under two names, or make the feeds \
                 senders of one dataset with `write = \"patch\"`",
                field.name
            ),
        ),
    }
}

/// What an attribute's value depends on. Two datasets may both write an attribute that depends only
/// on the key, or that is the same constant in both.
#[derive(PartialEq)]
enum ValueDependency<'a> {
    Row,
    Key,
    Constant(&'a str),
}

/// Returns each stored field, with what its value depends on.
fn stored(schema: &ItemSchema) -> impl Iterator<Item = (&Field, ValueDependency<'_>)> {
    let origin = |index: usize| match &schema.fields[index].source {
        Source::Template(template) if template.parts.is_empty() => {
            ValueDependency::Constant(&template.prefix)
        }
        _ => {
            let needs = Dependencies::of([index], &schema.fields);
            let mut read = needs
                .fields(&schema.fields)
                .filter(|field| !matches!(field.source, Source::Template(_)));
            if read.all(|field| field.in_key.is_some()) {
                ValueDependency::Key
            } else {
                ValueDependency::Row
            }
        }
    };
    let fields = schema.fields.iter().enumerate().filter(|(_, field)| field.store);
    fields.map(move |(index, field)| (field, origin(index)))
}
