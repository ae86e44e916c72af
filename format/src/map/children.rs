//! Maps the elements of a record's lists to the children of its item.

use std::{borrow::Cow, collections::HashMap};

use serde_json::value::RawValue;

use super::{
    convert::Input,
    item::{Action, Item},
    item_key::ItemKey,
    mapper::{CheckedItem, ItemMapper},
    row::RowInput,
    slot::FieldSlot,
    steps,
};
use crate::{
    model::{
        codes::RowCode,
        errors::RowError,
        limits::{CHILDREN, CHILDREN_BYTES},
        quoting::quoted,
    },
    schema::{ChildKind, Field, ItemSchema, Source},
    value::json::{elements_of, pointer_of},
};

/// One element of a list, and the means to map it.
pub(super) struct Element<'e> {
    pub mapper: ItemMapper<'e>,
    pub input: Result<RowInput<'e>, RowError>,
    pub place: Place<'e>,
}

/// Where an element is in its record.
#[derive(Clone, Copy)]
pub(super) struct Place<'e> {
    child: &'e ChildKind,
    position: usize,
    is_object: bool,
}

impl Place<'_> {
    fn pointer(self) -> String {
        format!("{}/{}", self.child.each.pointer(), self.position)
    }

    /// Makes an error of this element's child name the place in the record that it is about.
    pub fn locate(self, error: RowError) -> RowError {
        let fields = &self.child.schema.fields;
        let field = fields.iter().rfind(|field| error.field.as_ref() == Some(&field.name));
        let column = match (field.map(|field| &field.source), error.place()) {
            (Some(Source::Parent(paths)), _) => paths[0].pointer(),
            (Some(Source::Param(_) | Source::Header(_) | Source::Envelope(_)), _) => return error,
            (Some(Source::Record(paths)), _) if self.is_object => {
                self.pointer() + &paths[0].pointer()
            }
            (None, Some(member)) if self.is_object => self.pointer() + &pointer_of([member]),
            _ => self.pointer(),
        };
        RowError { column: Some(column), ..error }
    }
}

impl<'a> ItemMapper<'a> {
    /// Maps all of an item's children, and fails at the first that is wrong.
    pub(super) fn add_children(
        self,
        parent: &mut CheckedItem<'a>,
        input: &mut RowInput<'a>,
    ) -> Result<(), RowError> {
        let CheckedItem { item: parent, failed_checks, .. } = parent;
        let mut bytes = 0;
        for child in &self.schema.children {
            // A delete needs a valid prefix too, because it removes everything under that.
            let prefix = parent.key.children_prefix(child)?;
            if parent.action != Action::Upsert {
                continue;
            }
            let mut places = HashMap::new();
            self.for_each_element(child, input, |Element { mapper, input, place }| {
                let locate = |error| place.locate(error);
                let checked =
                    input.and_then(|mut input| mapper.check(&mut input, |_| parent.tag.clone()));
                let mut checked = checked.map_err(locate)?;
                failed_checks.extend(checked.failed_checks.drain(..).map(locate));
                let sort_key =
                    check_key(&checked.item.key, &parent.key, &prefix).map_err(locate)?;
                if let Some(first) = places.insert(sort_key.to_owned(), place.position) {
                    return Err(locate(duplicate(sort_key, Place { position: first, ..place })));
                }
                bytes += checked.item.stored_bytes;
                if parent.children.len() == CHILDREN || bytes > CHILDREN_BYTES {
                    return Err(too_many(child));
                }
                parent
                    .children
                    .push(detached(mapper.finish(checked).map_err(locate)?, &child.schema));
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Calls `visit` for each element of the list that gives one kind of child.
    pub(super) fn for_each_element(
        self,
        child: &'a ChildKind,
        parent: &mut RowInput<'a>,
        mut visit: impl FnMut(Element<'_>) -> Result<(), RowError>,
    ) -> Result<(), RowError> {
        let read = |field: &Field| {
            let Source::Parent(paths) = &field.source else { return Ok(FieldSlot::Absent) };
            let input = parent.first_at(paths)?;
            Ok(input.map_or(Ok(None), |input| steps::read(field, input, self.options))?.into())
        };
        let from_parent = Vec::from_iter(child.schema.fields.iter().map(read));

        let found = parent.first_at(std::slice::from_ref(&child.each))?;
        let text = found.and_then(Input::text);
        let elements = elements_of(list_of(child, found, text.as_deref())?);
        if elements.len() > CHILDREN {
            return Err(too_many(child));
        }
        let mapper = ItemMapper { from_parent: &from_parent, ..self.of_kind(&child.schema) };
        for (position, element) in elements.into_iter().enumerate() {
            visit(Element {
                mapper: ItemMapper { position, ..mapper },
                input: RowInput::of_element(element),
                place: Place { child, position, is_object: element.get().starts_with('{') },
            })?;
        }
        Ok(())
    }
}

/// Returns the list of a child's elements. A cell or a string may hold it as JSON.
fn list_of<'l>(
    child: &ChildKind,
    found: Option<Input<'l>>,
    text: Option<&'l str>,
) -> Result<&'l RawValue, RowError> {
    let json = match (found, text) {
        (_, Some(text)) if text.trim_start().starts_with('[') => {
            Some(steps::json_in(text).map_err(|error| about_list(error, child))?)
        }
        (Some(Input::Json(json)), None) => Some(json),
        _ => None,
    };
    json.filter(|json| json.get().starts_with('[')).ok_or_else(|| {
        let code = if found.is_some() { RowCode::WrongType } else { RowCode::MissingField };
        let message = format!(
            "the record has no list at {}, so its children are unknown; send them all, or [] for none",
            child.each.pointer()
        );
        about_list(code.because(message), child)
    })
}

/// Checks that a child is under its parent's keys, and returns its sort key.
fn check_key<'k>(
    child: &'k ItemKey<'_>,
    parent: &ItemKey<'_>,
    prefix: &str,
) -> Result<&'k str, RowError> {
    let [ours, theirs] =
        [child.values[0].text(), parent.values[0].text()].map(Option::unwrap_or_default);
    let sort_key = child.values[1].text().unwrap_or_default();
    let problem = if ours != theirs {
        format!(
            "the child's partition key is {}, and its parent's is {}",
            quoted(ours),
            quoted(theirs)
        )
    } else if !sort_key.starts_with(prefix) {
        format!("the child's sort key {} does not start with {}", quoted(sort_key), quoted(prefix))
    } else {
        return Ok(sort_key);
    };
    Err(RowCode::WrongParent
        .because(format!("{problem}; send the parent's key in its plain form"))
        .hint("give the fields of both keys the same type and steps"))
}

fn duplicate(sort_key: &str, first: Place<'_>) -> RowError {
    let message = format!(
        "this element and {} both have the key {}; give each its own",
        first.pointer(),
        quoted(sort_key)
    );
    let hint = "add a field with `meta = \"index\"` to the child's sort key";
    RowCode::DuplicateChild.because(message).hint(hint)
}

fn too_many(child: &ChildKind) -> RowError {
    let message = format!(
        "an item has at most {CHILDREN} children, of {} MiB in all; split the record",
        CHILDREN_BYTES >> 20
    );
    about_list(RowCode::TooManyItems.because(message), child)
}

fn about_list(error: RowError, child: &ChildKind) -> RowError {
    let column = (!child.each.steps.is_empty()).then(|| child.each.pointer());
    RowError { column, ..error.in_field(&child.each.top) }
}

/// Returns a child that borrows nothing from its list, which may have been parsed from a cell.
fn detached<'a>(child: Item<'_>, kind: &'a ItemSchema) -> Item<'a> {
    let owned = child
        .attributes
        .into_iter()
        .map(|(name, value)| (Cow::Owned(name.into_owned()), Cow::Owned(value.into_owned())));
    Item {
        attributes: owned.collect(),
        stored_bytes: child.stored_bytes,
        ..Item::new(child.action, ItemKey { kind, values: child.key.values }, child.tag)
    }
}
