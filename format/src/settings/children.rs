//! Checks that a kind of child lies in its parent's partition, under a prefix of its own.

use super::{
    error::{Mistake, mistake},
    item::KindChecker,
    source,
};
use crate::schema::{ChildKind, ItemSchema, KeyType, Source, template::Template};

/// Checks a kind that has `child_of`, and adds it to its parent.
pub(super) fn add(
    parent: &mut ItemSchema,
    checker: KindChecker<'_>,
    index: usize,
) -> Result<(), Mistake> {
    let own = checker.own;
    let of_a_parent = [
        ("when", own.when.is_some()),
        ("table", own.table.is_some()),
        ("write", own.write.is_some()),
        ("only", own.only.is_some()),
        ("version", own.version.is_some()),
        ("delete_when", own.delete_when.is_some()),
    ];
    if let Some((setting, _)) = of_a_parent.into_iter().find(|(_, is_set)| *is_set) {
        return mistake(
            checker.span(),
            format!(
                "children are replaced whole, in their parent's table and at its rank, so a child \
                 takes no `{setting}`; remove it"
            ),
        );
    }
    if parent.only.is_some() {
        return mistake(
            checker.span(),
            "the parent has `only`, but children must follow their parent's highest record; remove \
             `only`",
        );
    }
    if parent.is_patched() {
        return mistake(
            checker.span(),
            "a patched parent has no one record that its children could follow; give the parent \
             `write = \"merge\"` or \"replace\"",
        );
    }
    let Some(each) = &own.each else {
        return mistake(
            checker.span(),
            "a child needs `each`; point it to the record's list, such as \"/lines\"",
        );
    };
    let each = source::path("each", each)?;

    let schema = KindChecker { parent: Some(parent), ..checker }.check(index)?;
    let at = |key: &Option<super::file::Key>| {
        key.as_ref().map_or(checker.span(), |key| key.value.span())
    };
    let family = Family { parent, child: &schema };
    family.check_partition().or_else(|why| mistake(at(&own.partition_key), why))?;
    let (prefix, parent_sort_key) =
        family.sort_keys().or_else(|why| mistake(at(&own.sort_key), why))?;

    parent.names.add_list(each.clone());
    if let Some((record, names)) = &mut parent.record
        && let Some(inside) = each.inside(record)
    {
        names.add_list(inside);
    }
    parent.children.push(ChildKind { schema, each, prefix, parent_sort_key });
    Ok(())
}

#[derive(Clone, Copy)]
struct Family<'a> {
    parent: &'a ItemSchema,
    child: &'a ItemSchema,
}

impl Family<'_> {
    fn check_partition(self) -> Result<(), String> {
        let attributes = self.parent.key_attributes();
        if !matches!(attributes[..], [_, (_, KeyType::String)]) {
            return Err(
                "children are found by a prefix of their sort key, so their parent's table \
                        needs a sort key that is a string"
                    .into(),
            );
        }
        if self.child.key_attributes() != attributes {
            return Err(format!(
                "a child is in its parent's table; give it the keys `{}` and `{}`, with the \
                 parent's types",
                attributes[0].0, attributes[1].0
            ));
        }
        let (ours, theirs) = (&self.child.keys[0], &self.parent.keys[0]);
        if ours.case != theirs.case || !self.are_alike(&ours.template, &theirs.template) {
            return Err("this could put a child outside its parent's partition; give it the \
                        parent's fixed text and `case`, and fields that read the same members with \
                        `parent`, as in { type = \"string\", parent = \"/id\" }"
                .into());
        }
        Ok(())
    }

    /// Returns the templates for the children's prefix and for the parent's sort key.
    fn sort_keys(self) -> Result<(Template, Template), String> {
        let sort_key = &self.child.keys[1];
        // The prefix ends at the first field that the parent's keys do not show.
        let from_parent = sort_key.template.parts.iter().map_while(|(ours, following)| {
            let mut theirs = self
                .parent
                .keys
                .iter()
                .flat_map(|key| key.template.inputs().map(|input| (input, key.case)));
            let at = theirs.position(|(theirs, case)| {
                case == sort_key.case && self.is_same_value(*ours, theirs)
            });
            Some((at?, following.clone()))
        });
        let prefix =
            Template { prefix: sort_key.template.prefix.clone(), parts: from_parent.collect() };
        if prefix.parts.len() == sort_key.template.parts.len() {
            return Err(
                "every child of a parent would have this same sort key; end it with a field \
                        of the element, as in \"LINE#{id}\""
                    .into(),
            );
        }

        let parent_key = &self.parent.keys[1];
        let in_partition =
            self.child.keys[0].template.inputs().map(|input| (input, self.child.keys[0].case));
        let in_prefix =
            sort_key.template.inputs().take(prefix.parts.len()).map(|input| (input, sort_key.case));
        let known = Vec::from_iter(in_partition.chain(in_prefix));
        let parts = parent_key.template.parts.iter().map(|(theirs, following)| {
            let shows_it = |&(ours, case): &(usize, _)| {
                case == parent_key.case && self.is_same_value(ours, *theirs)
            };
            match known.iter().position(shows_it) {
                Some(at) => Ok((at, following.clone())),
                None => Err(format!(
                    "two parents in one partition would share their children, because this does \
                     not start with the parent's `{}`; read that with `parent`, and put it before \
                     the element's fields, in a key of the same `case`",
                    self.parent.fields[*theirs].name
                )),
            }
        });
        let parts = parts.collect::<Result<_, _>>()?;
        Ok((prefix, Template { prefix: parent_key.template.prefix.clone(), parts }))
    }

    fn are_alike(self, ours: &Template, theirs: &Template) -> bool {
        ours.fixed_texts().eq(theirs.fixed_texts())
            && ours
                .inputs()
                .zip(theirs.inputs())
                .all(|(ours, theirs)| self.is_same_value(ours, theirs))
    }

    /// Returns whether a field of the child reads what a field of the parent reads. Their types may
    /// still spell it differently, so the mapping compares each child's keys with its parent's too.
    fn is_same_value(self, ours: usize, theirs: usize) -> bool {
        let (ours, theirs) = (&self.child.fields[ours], &self.parent.fields[theirs]);
        let [our_spelling, their_spelling] = [ours, theirs].map(|field| {
            field.steps.as_ref().map_or((None, None), |steps| (steps.case, steps.pad))
        });
        let has_same_source = match (&ours.source, &theirs.source) {
            // A delete may have its key in another place, which no child then needs.
            (Source::Parent(ours), Source::Record(theirs)) => {
                ours.iter().all(|path| theirs.contains(path))
            }
            (Source::Envelope(ours), Source::Envelope(theirs)) => ours == theirs,
            (Source::Param(ours), Source::Param(theirs))
            | (Source::Header(ours), Source::Header(theirs)) => ours == theirs,
            (Source::Meta(ours), Source::Meta(theirs)) => ours == theirs,
            (Source::FileName, Source::FileName) => true,
            (Source::Template(ours), Source::Template(theirs)) => self.are_alike(ours, theirs),
            _ => false,
        };
        has_same_source && our_spelling == their_spelling
    }
}
