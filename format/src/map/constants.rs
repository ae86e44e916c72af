//! The fields and keys that are the same for every row of a request, converted once.

use super::{
    RequestContext, advice,
    convert::{Input, Terms},
    key,
    slot::Slot,
    steps,
};
use crate::{
    model::codes::RowError,
    schema::{Field, Meta, Schema, Source, template::Template},
    value::{Value, json::Paths, time::fixed_width},
};

type Outcome<'a> = Result<Slot<'a>, RowError>;

#[derive(Debug)]
pub struct Constants {
    /// For each field, unless it depends on the record.
    fields: Vec<Option<Outcome<'static>>>,
    defaults: Vec<Option<Outcome<'static>>>,
    keys: Vec<Option<Result<Value, RowError>>>,
}

impl Constants {
    pub fn of(schema: &Schema, context: &RequestContext, terms: Terms<'_>) -> Self {
        let plain = terms.plain();
        let defaults = schema
            .fields
            .iter()
            .map(|field| Some(steps::read_default(field, field.default.as_ref()?).map(Slot::from)));
        let mut constants =
            Self { fields: Vec::new(), defaults: defaults.collect(), keys: Vec::new() };
        let mut envelope = Paths::default();
        for (index, field) in schema.fields.iter().enumerate() {
            let text = |text: &str, terms| steps::read(field, Input::Text(text), terms);
            let given = |value: Option<&String>| value.map_or(Ok(None), |value| text(value, terms));
            let original = context.ranked_as();
            let typed = match &field.source {
                Source::Record(..) => None,
                Source::Envelope(path) => {
                    let found = context.envelope.as_ref().map(|json| envelope.follow(json, path));
                    Some(found.unwrap_or(Ok(None)).and_then(|json| {
                        json.map_or(Ok(None), |json| steps::read(field, Input::Json(json), terms))
                    }))
                }
                Source::Param(name) => Some(given(context.params.get(name))),
                Source::Header(name) => Some(given(context.headers.get(name))),
                Source::Meta(Meta::Sender) => Some(text(context.request.sender.as_str(), plain)),
                Source::Meta(Meta::RequestId) => Some(text(&original.to_string(), plain)),
                Source::Meta(Meta::ReceivedAt) => {
                    Some(text(&fixed_width(original.received_at()), plain))
                }
                Source::Template(template) => (constants.inputs_of(template))
                    .map(|slots| Slot::spelled(schema, field, template, &slots, terms)),
            };
            let outcome = typed.map(|typed| match typed? {
                None => constants.when_absent(field, index).map(Slot::into_owned),
                typed => Ok(typed.into()),
            });
            constants.fields.push(outcome);
        }
        let keys = schema.keys.iter().enumerate().map(|(index, key)| {
            constants.inputs_of(&key.template).map(|slots| key::build(schema, index, &slots))
        });
        constants.keys = keys.collect();
        constants
    }

    /// The fields so far, if all that the template reads are constant. One that has an error is not:
    /// no row gets past it.
    fn inputs_of(&self, template: &Template) -> Option<Vec<Slot<'_>>> {
        let slot = |index| self.field(index)?.ok();
        let slots = (0..self.fields.len()).map(|index| slot(index).unwrap_or(Slot::Absent));
        template.inputs().all(|input| slot(input).is_some()).then(|| slots.collect())
    }

    pub fn field(&self, index: usize) -> Option<Outcome<'_>> {
        self.fields[index].as_ref().map(lend)
    }

    pub fn has_field(&self, index: usize) -> bool {
        self.fields[index].is_some()
    }

    pub fn key(&self, index: usize) -> Option<Result<Value, RowError>> {
        self.keys[index].clone()
    }

    pub fn when_absent(&self, field: &Field, index: usize) -> Outcome<'_> {
        match &self.defaults[index] {
            Some(default) => lend(default),
            None if field.required => Err(advice::missing(field)),
            None => Ok(Slot::Absent),
        }
    }
}

fn lend<'a>(outcome: &'a Outcome<'_>) -> Outcome<'a> {
    outcome.as_ref().map(Slot::lend).map_err(Clone::clone)
}
