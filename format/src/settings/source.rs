//! Checks where a field's value comes from.

use toml::Spanned;

use super::{
    error::{Mistake, mistake},
    file::{self, FieldType},
    one_or_many::{self, OneOrMany},
};
use crate::{
    schema::{Meta, Path, Source},
    value::json::pointer_steps,
};

/// Where the fields of one declaration read, when their own settings do not say it all.
#[derive(Clone, Copy)]
pub(super) enum Scope<'a> {
    /// The fields read the record, or a child's element. This has the kind's `record`, if any.
    Own(Option<&'a Path>),
    /// The fields are the dataset's, in a child. This has the parent's `record`, if any.
    Parent(Option<&'a Path>),
    /// The fields are the members of a map that reads this object.
    Inside(&'a Source),
}

impl Scope<'_> {
    /// Returns the source of a field that has `from`.
    pub fn reading(self, paths: Vec<Path>) -> Source {
        let inside = |objects: &[Path]| {
            objects.iter().flat_map(|object| paths.iter().map(|path| object.join(path))).collect()
        };
        match self {
            Self::Inside(Source::Record(objects)) => Source::Record(inside(objects)),
            Self::Inside(Source::Parent(objects)) => Source::Parent(inside(objects)),
            Self::Inside(Source::Envelope(steps)) => {
                let inner = paths[0].all_steps().map(String::from);
                Source::Envelope(steps.iter().cloned().chain(inner).collect())
            }
            Self::Parent(_) => Source::Parent(paths),
            Self::Own(_) | Self::Inside(_) => Source::Record(paths),
        }
    }

    /// Returns the source of a field that states none. The top of the record comes before `record`,
    /// so that a column of the source cannot stand in for the member that marks a delete.
    pub fn member(self, name: &str) -> Source {
        let own = Path { top: name.into(), steps: Vec::new() };
        match self {
            Self::Own(Some(record)) | Self::Parent(Some(record)) => {
                let inside = record.join(&own);
                self.reading(vec![own, inside])
            }
            _ => self.reading(vec![own]),
        }
    }
}

/// Checks that a field's type can hold its `meta`.
pub(super) fn of_meta(meta: Meta, field: &file::Field) -> Result<Source, &'static str> {
    let is_string = field.kind == FieldType::String;
    match meta {
        Meta::Index if is_string || field.kind == FieldType::Integer => Ok(Source::Index),
        Meta::Index => Err("`meta = \"index\"` gives an integer; declare that type"),
        Meta::Source => Ok(Source::FileName),
        Meta::ReceivedAt if field.kind == FieldType::Timestamp && field.parse.is_none() => {
            Ok(Source::Meta(meta))
        }
        _ if is_string && field.parse.is_none() => Ok(Source::Meta(meta)),
        _ => Err("`meta` gives a string, or for \"receivedAt\" a timestamp with no `parse`; \
                  declare that type"),
    }
}

/// Checks the pointers of the named setting, each of which must lead inside the record.
pub(super) fn paths(
    name: &str,
    setting: &Spanned<OneOrMany<String>>,
) -> Result<Vec<Path>, Mistake> {
    match one_or_many::each(setting).as_slice() {
        [] => path(name, &Spanned::new(setting.span(), String::new())).map(|path| vec![path]),
        texts => texts.iter().map(|text| path(name, text)).collect(),
    }
}

pub(super) fn path(name: &str, text: &Spanned<String>) -> Result<Path, Mistake> {
    match Path::of(pointer(text)?) {
        Some(path) => Ok(path),
        None => {
            mistake(text.span(), format!("`{name}` is empty; point to a member, such as \"/time\""))
        }
    }
}

pub(super) fn pointer(text: &Spanned<String>) -> Result<Vec<String>, Mistake> {
    pointer_steps(text.get_ref()).ok_or_else(|| {
        Mistake(text.span(), format!("a JSON Pointer starts with a slash; write \"/{text}\""))
    })
}
