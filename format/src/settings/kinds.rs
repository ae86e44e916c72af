//! Checks a dataset's list of kinds, and above all that no two of them can have the same key.

#[cfg(test)]
mod tests;

use toml::Spanned;

use super::{
    children,
    error::{Mistake, mistake},
    file,
    item::{DatasetSettings, KindChecker},
};
use crate::schema::{ItemSchema, template::Template};

/// Each kind is tried for every record.
const MAX_KINDS: usize = 200;

/// Returns the kinds that are not children, each with its children.
pub(super) fn check(around: DatasetSettings<'_>) -> Result<Vec<ItemSchema>, Mistake> {
    let dataset = around.dataset;
    if dataset.items.is_empty() {
        let own = &file::Item {
            partition_key: dataset.partition_key.clone(),
            sort_key: dataset.sort_key.clone(),
            ..file::Item::default()
        };
        return Ok(vec![KindChecker { around, name: None, own, parent: None }.check(0)?]);
    }

    check_list(around)?;
    let mut listed = Vec::from_iter(&dataset.items);
    listed.sort_by_key(|(name, _)| name.span().start);
    let checker = |name, own| KindChecker { around, name: Some(name), own, parent: None };
    let mut kinds = Vec::new();
    let mut names = Vec::new();
    for &(name, own) in listed.iter().filter(|(_, own)| own.child_of.is_none()) {
        let mut kind = checker(name, own).check(names.len())?;
        names.push(name);
        for &(child, own) in listed.iter().filter(|(_, own)| own.child_of.as_ref() == Some(name)) {
            children::add(&mut kind, checker(child, own), names.len())?;
            names.push(child);
        }
        kinds.push(kind);
    }
    keep_keys_apart(&mut kinds, &names)?;
    Ok(kinds)
}

/// Checks what needs no kind's fields: the names, and which kind is whose child.
fn check_list(DatasetSettings { name, dataset, .. }: DatasetSettings<'_>) -> Result<(), Mistake> {
    if let Some(key) = dataset.partition_key.as_ref().or(dataset.sort_key.as_ref()) {
        return mistake(
            key.name.span(),
            "a dataset with `items` has no keys of its own; move them to one of its kinds",
        );
    }
    if dataset.items.len() > MAX_KINDS {
        return mistake(name.span(), format!("a dataset has at most {MAX_KINDS} kinds; split it"));
    }
    if let Some(snapshot) = dataset.snapshot.as_ref().filter(|_| dataset.items.len() > 1) {
        return mistake(
            snapshot.scope.span(),
            "a snapshot compares one item with each row, so it cannot have several kinds; remove \
             `snapshot`, or give each kind a dataset of its own",
        );
    }
    for (name, own) in &dataset.items {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if !(1..=64).contains(&name.get_ref().len()) || !name.get_ref().bytes().all(is_plain) {
            return mistake(name.span(), "a kind's name is 1 to 64 letters, digits, `_` or `-`");
        }
        let problem = match (&own.child_of, &own.each) {
            (None, None) => continue,
            (None, Some(_)) => "`each` makes children; name their parent in `child_of`".into(),
            (Some(parent), _) => match dataset.items.get(parent) {
                Some(file::Item { child_of: None, .. }) => continue,
                Some(_) => format!("`{parent}` is a child, and so has none; name its parent"),
                None => format!("there is no kind `{parent}`; name one of this dataset's `items`"),
            },
        };
        return mistake(name.span(), problem);
    }
    Ok(())
}

/// The keys that belong to one kind. A kind of child owns every key under its prefix, because a
/// parent's children are found by that prefix.
struct KeySpace {
    templates: Vec<Template>,
    /// For a child, this is the number of fields in its prefix.
    prefix_fields: Option<usize>,
}

impl KeySpace {
    fn of(kind: &ItemSchema, prefix: Option<&Template>) -> Self {
        let mut templates = Vec::from_iter(kind.keys.iter().map(|key| key.template.clone()));
        if let Some(prefix) = prefix {
            templates[1] = prefix.clone();
            templates[1].parts.push((0, String::new()));
        }
        Self { templates, prefix_fields: prefix.map(|prefix| prefix.parts.len()) }
    }

    /// Returns the key that tells two kinds apart with the fewest reserved characters, and those.
    fn difference_from(&self, other: &Self) -> Option<(usize, Vec<char>)> {
        let pairs = self.templates.iter().zip(&other.templates).enumerate();
        let ways =
            pairs.filter_map(|(key, (ours, theirs))| Some((key, ours.separators_from(theirs)?)));
        // What follows a prefix can be any text, so nothing can be reserved in it.
        let limits = || self.prefix_fields.into_iter().chain(other.prefix_fields);
        ways.filter(|(key, reserved)| *key == 0 || limits().all(|fields| reserved.len() <= fields))
            .min_by_key(|(_, reserved)| reserved.len())
    }
}

/// Refuses two kinds whose keys could be equal, and reserves the characters that keep the others
/// apart. `names` has the name of each kind, by its index.
fn keep_keys_apart(kinds: &mut [ItemSchema], names: &[&Spanned<String>]) -> Result<(), Mistake> {
    let mut spaces = Vec::new();
    for kind in &*kinds {
        spaces.push((kind, KeySpace::of(kind, None)));
        for child in &kind.children {
            spaces.push((&child.schema, KeySpace::of(&child.schema, Some(&child.prefix))));
        }
    }

    let mut reserved = vec![Vec::new(); names.len()];
    for (at, (ours, space)) in spaces.iter().enumerate() {
        for (theirs, other) in spaces[..at].iter().filter(|(theirs, _)| theirs.table == ours.table)
        {
            let both = format!("`{}` and `{}`", names[theirs.index], names[at]);
            if ours.key_attributes() != theirs.key_attributes() {
                return mistake(
                    names[at].span(),
                    format!("{both} share a table; give their keys the same names and types"),
                );
            }
            let Some(difference) = space.difference_from(other) else {
                return mistake(
                    names[at].span(),
                    format!(
                        "the keys of {both} could collide, so that one would overwrite or remove \
                         the other's items; start their sort keys with different fixed text, such \
                         as \"ORDER\" and \"LINE#\""
                    ),
                );
            };
            reserved[theirs.index].push(difference.clone());
            reserved[at].push(difference);
        }
    }

    let reserve = |kind: &mut ItemSchema| {
        for (key, characters) in &reserved[kind.index] {
            let own = &mut kind.keys[*key].reserved;
            own.extend(characters.iter().copied().enumerate());
            own.sort_unstable();
            own.dedup();
        }
    };
    for kind in kinds {
        reserve(kind);
        kind.children.iter_mut().for_each(|child| reserve(&mut child.schema));
    }
    Ok(())
}
