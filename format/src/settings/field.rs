//! Checks a dataset's fields: their types, and where their values come from.

use std::collections::BTreeMap;

use http::HeaderName;
use toml::Spanned;

use super::{
    error::{Mistake, mistake},
    file::{self, FieldType},
    header, kind,
    literal::as_json,
    one_or_many::{self, OneOrMany},
    steps,
};
use crate::{
    map::{names::are_spellings, steps::read_default, tag::TAG_PREFIX},
    schema::{Field, KeyType, Kind, Meta, Path, Source, template::Template},
    value::json::pointer_steps,
};

/// Checks fields, and orders them so that each comes after the fields that its template reads.
pub(super) struct FieldChecker<'a> {
    pub checked: Vec<Field>,
    unchecked: BTreeMap<Spanned<String>, file::Field>,
    /// These fields are being checked. A template that reads one of them is circular.
    in_progress: Vec<String>,
    /// These are the declared names, each with the pointers in its `from`.
    declared: Vec<(String, Vec<String>)>,
    /// This is the dataset's currency, which applies to each number field that has no currency of
    /// its own.
    currency: Option<String>,
    stores_undeclared: bool,
    /// These are the headers in which this file's senders put their signatures.
    signature_headers: Vec<HeaderName>,
    pub file_text: &'a str,
}

impl<'a> FieldChecker<'a> {
    pub fn check(
        declared: BTreeMap<Spanned<String>, file::Field>,
        stores_undeclared: bool,
        currency: Option<&Spanned<String>>,
        senders: &file::Senders,
        file_text: &'a str,
    ) -> Result<Self, Mistake> {
        let names: Vec<_> = declared.keys().cloned().collect();
        let pointers = |field: &file::Field| {
            field.from.iter().flat_map(|from| from.get_ref().0.clone()).collect()
        };
        let mut fields = Self {
            checked: Vec::new(),
            declared: declared
                .iter()
                .map(|(name, field)| (name.get_ref().clone(), pointers(field)))
                .collect(),
            currency: currency.map(kind::currency).transpose()?,
            unchecked: declared,
            in_progress: Vec::new(),
            stores_undeclared,
            signature_headers: (senders.values())
                .filter_map(|sender| Some(sender.signature.as_ref()?.get_ref().0.header.clone()))
                .collect(),
            file_text,
        };
        for name in names {
            fields.index_of(name.get_ref(), &name)?;
        }
        Ok(fields)
    }

    /// Returns the index of the named field, and checks the field if this is its first use.
    /// `used_at` is the setting that names the field.
    fn index_of(&mut self, name: &str, used_at: &Spanned<String>) -> Result<usize, Mistake> {
        if let Some(index) = self.checked.iter().position(|field| field.name == name) {
            return Ok(index);
        }
        check_attribute_name(name, used_at)?;
        if self.in_progress.iter().any(|other| other == name) {
            return mistake(
                used_at.span(),
                format!(
                    "`{name}` is built from itself; read the input under another name, with `from`"
                ),
            );
        }
        let field = match self.unchecked.remove_entry(name) {
            Some((name, declared)) => {
                self.in_progress.push(name.get_ref().clone());
                let field = self.declared(name, declared)?;
                self.in_progress.pop();
                field
            }
            None => self.undeclared(name, used_at)?,
        };
        self.checked.push(field);
        Ok(self.checked.len() - 1)
    }

    /// Returns the field for a name that a setting uses and `fields` does not declare.
    ///
    /// A setting may name any member of a record. A name that looks mistyped is refused, because it
    /// would be missing from every row.
    fn undeclared(&self, name: &str, used_at: &Spanned<String>) -> Result<Field, Mistake> {
        let is_read = self.declared.iter().any(|(_, from)| from.contains(&format!("/{name}")));
        let mut others = self.declared.iter().map(|(other, _)| other);
        let meant =
            others.find(|other| are_spellings(other, name) && !self.in_progress.contains(other));
        let has_format =
            name.rsplit_once(':').is_some_and(|(_, rest)| !rest.starts_with(char::is_alphabetic));
        let problem = match meant {
            _ if is_read => None,
            _ if has_format => Some("a template has no formats such as `:05`; remove that".into()),
            Some(meant) => Some(format!("the field is spelled `{meant}`; write that")),
            None => (name.trim() != name).then(|| "it has outer spaces; remove them".into()),
        };
        if let Some(problem) = problem {
            return mistake(
                used_at.span(),
                format!(
                    "`{name}` is not declared, and {problem}, or declare it if records have this \
                     very name"
                ),
            );
        }
        Ok(Field {
            name: name.into(),
            kind: Kind::Undeclared,
            source: own_member(name),
            steps: None,
            required: false,
            default: None,
            store: self.stores_undeclared,
            null_values: None,
            currency: None,
            zero_padded: false,
            builds_key: false,
            in_key: None,
        })
    }

    /// Returns the index of the named field, for a setting that needs a single value and not a
    /// list.
    pub fn single(&mut self, name: &str, used_at: &Spanned<String>) -> Result<usize, Mistake> {
        let index = self.index_of(name, used_at)?;
        if self.checked[index].steps.as_ref().is_some_and(|steps| steps.split.is_some()) {
            return mistake(
                used_at.span(),
                format!(
                    "`{name}` has `split`, so it is a list, and this needs one value; name \
                     another field"
                ),
            );
        }
        Ok(index)
    }

    pub fn template(&mut self, text: &Spanned<String>) -> Result<Template, Mistake> {
        Template::parse(text.get_ref(), |name| self.single(name, text)).map_err(
            |Mistake(span, message)| {
                Mistake(if span.is_empty() { text.span() } else { span }, message)
            },
        )
    }

    /// Makes a field required. Unless it has a default, the fields that it is built from become
    /// required too.
    pub fn require(&mut self, index: usize) {
        let field = &mut self.checked[index];
        field.required = true;
        if let (Source::Template(template), None) = (&field.source, &field.default) {
            let inputs = Vec::from_iter(template.inputs());
            for input in inputs {
                self.require(input);
            }
        }
    }

    /// Checks that the fields in a key's template, and in the templates that it reads, have
    /// separators between them. This also marks those fields as parts of a key.
    pub fn check_key_template(
        &mut self,
        template: &Template,
        key: &Spanned<String>,
        kind: KeyType,
    ) -> Result<(), Mistake> {
        if let Some(pair) = template.parts.windows(2).find(|pair| pair[0].1.is_empty()) {
            let [first, second] = [0, 1].map(|side| &self.checked[pair[side].0].name);
            return mistake(
                key.span(),
                format!(
                    "`{first}` and `{second}` touch in this key, so \"ab\" + \"c\" would collide \
                     with \"a\" + \"bc\"; put a separator such as # between them"
                ),
            );
        }
        for input in template.inputs() {
            let field = &mut self.checked[input];
            if field.in_key != Some(KeyType::String) {
                field.in_key = Some(kind);
            }
            // A template that is parsed as a time needs no separators, because inputs that produce
            // the same text are the same time.
            if let Source::Template(inner) = &field.source
                && !matches!(field.kind, Kind::Timestamp(_) | Kind::Date(_))
            {
                let inner = inner.clone();
                field.builds_key = true;
                self.check_key_template(&inner, key, kind)?;
            }
        }
        Ok(())
    }

    fn declared(&mut self, name: Spanned<String>, field: file::Field) -> Result<Field, Mistake> {
        let mut sources = Vec::new();
        if let Some(from) = &field.from {
            sources.push(paths(from)?);
        }
        if let Some(text) = &field.envelope {
            sources.push(Source::Envelope(pointer(text)?));
        }
        if let Some(name) = &field.param {
            sources.push(Source::Param(name.clone()));
        }
        if let Some(name) = &field.header {
            sources.push(Source::Header(header::check(name, &self.signature_headers)?));
        }
        if let Some(meta) = field.meta {
            sources.push(Source::Meta(meta));
        }
        if let Some(text) = &field.value {
            sources.push(Source::Template(self.template(text)?));
        }
        if sources.len() > 1 {
            return mistake(
                name.span(),
                "a field has one source; keep one of `from`, `envelope`, `param`, `header`, \
                 `meta` and `value`",
            );
        }

        let fits = match field.meta {
            None => true,
            Some(Meta::ReceivedAt) => {
                matches!(field.kind, FieldType::String | FieldType::Timestamp)
                    && field.parse.is_none()
            }
            Some(_) => field.kind == FieldType::String,
        };
        if !fits {
            return mistake(
                name.span(),
                "`meta` gives a string, or for \"receivedAt\" a timestamp with no `parse`; \
                 declare that type",
            );
        }

        let mut checked = Field {
            kind: kind::check(&field)?,
            source: sources.pop().unwrap_or_else(|| own_member(name.get_ref())),
            steps: None,
            required: field.required,
            default: field
                .default
                .as_ref()
                .map(|value| as_json(value, self.file_text))
                .transpose()?,
            store: field.store.unwrap_or(true),
            null_values: field.null_values.clone(),
            currency: match &field.currency {
                Some(own) => Some(kind::currency(own)?),
                None if field.kind.is_number() => self.currency.clone(),
                None => None,
            },
            zero_padded: field.zero_padded.as_ref().is_some_and(|padded| *padded.get_ref()),
            builds_key: false,
            in_key: None,
            name: name.into_inner(),
        };
        checked.steps =
            steps::StepsChecker { field: &checked, settings: &field, file_text: self.file_text }
                .steps()?;
        if let (Some(json), Some(setting)) = (&checked.default, &field.default)
            && let Err(error) = read_default(&checked, json)
        {
            return mistake(setting.span(), format!("the default does not fit the field: {error}"));
        }
        Ok(checked)
    }
}

fn own_member(name: &str) -> Source {
    Source::Record(vec![Path { top: name.into(), steps: Vec::new() }])
}

fn paths(from: &Spanned<OneOrMany<String>>) -> Result<Source, Mistake> {
    const EMPTY: &str = "`from` is empty; point to a member, such as \"/time\"";
    let path = |text: &Spanned<String>| match pointer(text)?.split_first() {
        Some((top, steps)) => Ok(Path { top: top.clone(), steps: steps.into() }),
        None => mistake(from.span(), EMPTY),
    };
    match one_or_many::each(from).as_slice() {
        [] => mistake(from.span(), EMPTY),
        texts => texts.iter().map(path).collect::<Result<_, _>>().map(Source::Record),
    }
}

pub(super) fn check_attribute_name(name: &str, at: &Spanned<String>) -> Result<(), Mistake> {
    if name.is_empty() || name.len() > 255 || name.starts_with(TAG_PREFIX) {
        return mistake(
            at.span(),
            format!(
                "a name has 1 to 255 bytes and does not start with `{TAG_PREFIX}`; choose another"
            ),
        );
    }
    Ok(())
}

pub(super) fn pointer(text: &Spanned<String>) -> Result<Vec<String>, Mistake> {
    pointer_steps(text.get_ref()).ok_or_else(|| {
        Mistake(text.span(), format!("a JSON Pointer starts with a slash; write \"/{text}\""))
    })
}
