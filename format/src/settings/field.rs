//! Checks a dataset's fields: their types, and where their values come from.

use std::collections::BTreeMap;

use http::HeaderName;
use toml::Spanned;

use super::{
    error::{Mistake, mistake},
    field_type,
    file::{self, FieldType},
    header,
    literal::as_json,
    source::{self, Scope},
    steps,
};
use crate::{
    map::{names::are_spellings, steps::read_default, tag::TAG_PREFIX},
    schema::{Field, KeyType, Kind, Source, template::Template},
};

/// The fields that the settings declare for one kind of item, each with where it reads.
pub(super) type Declared<'a> = BTreeMap<&'a str, (&'a Spanned<String>, &'a file::Field, Scope<'a>)>;

/// What the fields of one kind of item have in common.
pub(super) struct FieldContext<'a> {
    /// A name that is not declared is read here.
    pub scope: Scope<'a>,
    pub is_child: bool,
    pub stores_undeclared: bool,
    /// The kind replaces its items whole, so no attribute can be set only once.
    pub replaces: bool,
    pub currency: Option<&'a Spanned<String>>,
    pub senders: &'a file::Senders,
    pub file_text: &'a str,
}

/// Checks fields, and orders them so that each comes after the fields that its template reads.
pub(super) struct FieldChecker<'a> {
    pub checked: Vec<Field>,
    unchecked: Declared<'a>,
    context: FieldContext<'a>,
    /// These fields are being checked. A template that reads one of them is circular.
    in_progress: Vec<String>,
    /// These are the declared names, each with the pointers in its `from`.
    declared: Vec<(String, Vec<String>)>,
    /// This is the dataset's currency, which applies to each number field that has no currency of
    /// its own.
    currency: Option<String>,
    /// These are the headers in which this file's senders put their signatures.
    signature_headers: Vec<HeaderName>,
    pub file_text: &'a str,
}

impl<'a> FieldChecker<'a> {
    pub fn check(declared: Declared<'a>, context: FieldContext<'a>) -> Result<Self, Mistake> {
        let names = Vec::from_iter(declared.values().map(|(name, ..)| *name));
        let pointers = |field: &file::Field| {
            field.from.iter().flat_map(|from| from.get_ref().0.clone()).collect()
        };
        let mut fields = Self {
            checked: Vec::new(),
            declared: (declared.values())
                .map(|(name, field, _)| (name.get_ref().clone(), pointers(field)))
                .collect(),
            currency: context.currency.map(field_type::currency).transpose()?,
            unchecked: declared,
            in_progress: Vec::new(),
            signature_headers: (context.senders.values())
                .filter_map(|sender| Some(sender.signature.as_ref()?.get_ref().0.header.clone()))
                .collect(),
            file_text: context.file_text,
            context,
        };
        for name in names {
            fields.index_of(name.get_ref(), name)?;
        }
        Ok(fields)
    }

    /// Adds a field that has been checked, and returns its index.
    pub fn add(&mut self, field: Field) -> usize {
        self.checked.push(field);
        self.checked.len() - 1
    }

    pub fn is_declared(&self, name: &str) -> bool {
        self.declared.iter().any(|(other, _)| other == name)
    }

    /// Returns the index of the named field, and checks the field if this is its first use.
    /// `used_at` is the setting that names the field.
    fn index_of(&mut self, name: &str, used_at: &Spanned<String>) -> Result<usize, Mistake> {
        // A name such as `address.city` may be a member of a map, which is then checked first.
        if let Some((outer, _)) = name.split_once('.')
            && self.unchecked.get(outer).is_some_and(|(_, map, _)| map.kind == FieldType::Map)
        {
            self.index_of(outer, used_at)?;
        }
        // A map comes after the field that finds its object, which has the same name.
        if let Some(index) = self.checked.iter().rposition(|field| field.name == name) {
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
        let field = match self.unchecked.remove(name) {
            Some((declared_at, declared, scope)) => {
                self.in_progress.push(name.into());
                let field = self.declared((declared_at, declared), name, scope)?;
                self.in_progress.pop();
                Field { position: declared_at.span().start, ..field }
            }
            None => self.undeclared(name, used_at)?,
        };
        Ok(self.add(field))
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
        let field = Field::new(name, Kind::Undeclared, self.context.scope.member(name));
        Ok(Field { store: self.context.stores_undeclared, has_implied_source: true, ..field })
    }

    /// Returns the index of the named field, for a setting that needs a single value and not a
    /// list.
    pub fn single(&mut self, name: &str, used_at: &Spanned<String>) -> Result<usize, Mistake> {
        let index = self.index_of(name, used_at)?;
        let field = &self.checked[index];
        let what = match (field.steps.as_deref(), &field.kind) {
            (Some(steps), _) if steps.is_set => "is a set",
            (Some(steps), _) if steps.split.is_some() => "has `split`, so it is a list",
            (_, Kind::Map) => "is a map",
            (_, Kind::Binary) => "is binary, so it has no text",
            _ => return Ok(index),
        };
        mistake(
            used_at.span(),
            format!("`{name}` {what}, and this needs one value; name another field"),
        )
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

    /// Returns the source that a field states, if any.
    fn source(
        &mut self,
        (name, field): (&Spanned<String>, &file::Field),
        scope: Scope<'_>,
    ) -> Result<Option<Source>, Mistake> {
        let mut sources = Vec::new();
        if let Some(from) = &field.from {
            sources.push(scope.reading(source::paths("from", from)?));
        }
        if let Some(parent) = &field.parent {
            sources.push(Source::Parent(source::paths("parent", parent)?));
        }
        if let Some(text) = &field.envelope {
            sources.push(Source::Envelope(source::pointer(text)?));
        }
        if let Some(name) = &field.param {
            sources.push(Source::Param(name.clone()));
        }
        if let Some(name) = &field.header {
            sources.push(Source::Header(header::check(name, &self.signature_headers)?));
        }
        if let Some(meta) = field.meta {
            sources.push(source::of_meta(meta, field).or_else(|why| mistake(name.span(), why))?);
        }
        if let Some(text) = &field.value {
            sources.push(Source::Template(self.template(text)?));
        }
        match sources.as_slice() {
            [Source::Parent(_) | Source::Index] if !self.context.is_child => mistake(
                name.span(),
                "only a field of a kind with `child_of` takes `parent` or `meta = \"index\"`; move \
                 it there, or use `from`",
            ),
            [] | [_] => Ok(sources.pop()),
            _ => mistake(
                name.span(),
                "a field has one source; keep one of `from`, `parent`, `envelope`, `param`, \
                 `header`, `meta` and `value`",
            ),
        }
    }

    /// Checks a declared field. If it states no source, it reads the member named `member`.
    pub fn declared(
        &mut self,
        (name, field): (&Spanned<String>, &file::Field),
        member: &str,
        scope: Scope<'_>,
    ) -> Result<Field, Mistake> {
        let stated = self.source((name, field), scope)?;
        let has_implied_source = stated.is_none();
        let source = match field.fields.keys().next() {
            _ if field.kind == FieldType::Map => {
                self.members((name, field), stated, scope.member(member), scope)?
            }
            Some(first) => {
                return mistake(first.span(), "only a map has `fields`; set `type = \"map\"`");
            }
            None => stated.unwrap_or_else(|| scope.member(member)),
        };
        let once = field.once.as_ref().filter(|once| *once.get_ref());
        if let Some(once) = once.filter(|_| self.context.replaces) {
            return mistake(
                once.span(),
                "`once` keeps what the item has, but a child, or `write = \"replace\"`, replaces the \
                 whole item; use `write = \"merge\"` on a kind that is no child, or remove `once`",
            );
        }

        let mut checked = Field {
            has_implied_source,
            required: field.required,
            default: field
                .default
                .as_ref()
                .map(|value| as_json(value, self.file_text))
                .transpose()?,
            store: field.store.unwrap_or(true),
            once: once.is_some(),
            null_values: field.null_values.clone(),
            currency: match &field.currency {
                Some(own) => Some(field_type::currency(own)?),
                None if field.kind.is_number() => self.currency.clone(),
                None => None,
            },
            zero_padded: field.pad.is_some()
                || field.zero_padded.as_ref().is_some_and(|padded| *padded.get_ref()),
            ..Field::new(name.get_ref(), field_type::check(field)?, source)
        };
        checked.steps =
            steps::StepsChecker { field: &checked, settings: field, file_text: self.file_text }
                .steps()?;
        if let (Some(json), Some(setting)) = (&checked.default, &field.default)
            && let Err(error) = read_default(&checked, json)
        {
            return mistake(setting.span(), format!("the default does not fit the field: {error}"));
        }
        Ok(checked)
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
