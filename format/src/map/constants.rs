//! The fields and keys that are the same for every row of a request, converted once.

use serde_json::value::RawValue;

use super::{
    advice,
    convert::{ConvertOptions, Input, PatchInput},
    key,
    slot::FieldSlot,
    steps,
};
use crate::{
    model::{
        errors::RowError,
        ids::{RequestId, SenderName},
    },
    read::Params,
    schema::{Field, ItemSchema, Meta, Source, template::Template},
    value::{Value, json::Paths, time::fixed_width},
};

type SlotResult<'a> = Result<FieldSlot<'a>, RowError>;

/// The parts of a request, other than its records, that a field can read.
#[derive(Clone, Copy)]
pub struct RequestValues<'a> {
    pub sender: &'a SenderName,
    /// This is the request whose arrival ranks the rows. `meta` fields read its id and its time.
    pub ranked_as: RequestId,
    pub params: &'a Params,
    pub headers: &'a Params,
    pub envelope: Option<&'a RawValue>,
}

#[derive(Debug)]
pub struct Constants {
    /// This has each field's value, or `None` for a field that depends on the record.
    fields: Vec<Option<SlotResult<'static>>>,
    /// These are the fields for which the request has a parameter, a header or a member of the envelope.
    named: Vec<usize>,
    /// This has each field's converted default, or `None` for a field without a default.
    defaults: Vec<Option<SlotResult<'static>>>,
    /// This has each key's value, or `None` for a key that is not constant.
    keys: Vec<Option<Result<Value, RowError>>>,
}

impl Constants {
    pub fn of(
        schema: &ItemSchema,
        request: RequestValues<'_>,
        options: ConvertOptions<'_>,
    ) -> Self {
        let plain = options.plain();
        let defaults = schema.fields.iter().map(|field| {
            Some(steps::read_default(field, field.default.as_ref()?).map(FieldSlot::from))
        });
        let mut constants = Self {
            fields: Vec::new(),
            named: Vec::new(),
            defaults: defaults.collect(),
            keys: Vec::new(),
        };

        let mut envelope = Paths::default();
        for (index, field) in schema.fields.iter().enumerate() {
            let text = |text: &str, options| steps::read(field, Input::Text(text), options);
            let mut given = |input: Option<Input<'_>>| {
                let Some(input) = input else { return Ok(None) };
                let meaning = PatchInput::of(schema, input)?;
                constants.named.extend((meaning != PatchInput::Unchanged).then_some(index));
                if meaning == PatchInput::Value {
                    steps::read(field, input, options)
                } else {
                    Ok(None)
                }
            };
            let original = request.ranked_as;
            // This is `None` if the field depends on the record.
            let typed = match &field.source {
                Source::Record(_) | Source::Parent(_) | Source::Members(_) => None,
                Source::Index | Source::FileName | Source::Meta(Meta::Index | Meta::Source) => None,
                Source::Envelope(path) => {
                    let found = request.envelope.map(|json| envelope.follow(json, path));
                    Some(found.unwrap_or(Ok(None)).and_then(|json| given(json.map(Input::Json))))
                }
                Source::Param(name) => {
                    Some(given(request.params.get(name).map(|it| Input::Text(it))))
                }
                Source::Header(name) => {
                    Some(given(request.headers.get(name).map(|it| Input::Text(it))))
                }
                Source::Meta(Meta::Sender) => Some(text(request.sender.as_str(), plain)),
                Source::Meta(Meta::RequestId) => Some(text(&original.to_string(), plain)),
                Source::Meta(Meta::ReceivedAt) => {
                    Some(text(&fixed_width(original.received_at()), plain))
                }
                Source::Template(template) => (constants.inputs_of(template)).map(|slots| {
                    FieldSlot::from_full_template(schema, field, template, &slots, options)
                }),
            };
            let outcome = typed.map(|typed| match typed? {
                None => constants.when_absent(field, index).map(FieldSlot::into_owned),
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

    /// Returns the slots of the fields that have been converted so far, or `None` unless every
    /// field that the template reads is constant. A field with an error does not count as constant,
    /// because that error rejects a row before the template is reached.
    fn inputs_of(&self, template: &Template) -> Option<Vec<FieldSlot<'_>>> {
        let slot = |index| self.field(index)?.ok();
        let slots = (0..self.fields.len()).map(|index| slot(index).unwrap_or(FieldSlot::Absent));
        template.inputs().all(|input| slot(input).is_some()).then(|| slots.collect())
    }

    pub fn field(&self, index: usize) -> Option<SlotResult<'_>> {
        self.fields[index].as_ref().map(as_borrowed)
    }

    pub fn is_named(&self, index: usize) -> bool {
        self.named.contains(&index)
    }

    pub fn has_field(&self, index: usize) -> bool {
        self.fields[index].is_some()
    }

    pub fn key(&self, index: usize) -> Option<Result<Value, RowError>> {
        self.keys[index].clone()
    }

    /// Returns the value of a field that has no input: its default, or an error if it is required.
    pub fn when_absent(&self, field: &Field, index: usize) -> SlotResult<'_> {
        match &self.defaults[index] {
            Some(default) => as_borrowed(default),
            None if field.required => Err(advice::missing(field)),
            None => Ok(FieldSlot::Absent),
        }
    }
}

fn as_borrowed<'a>(outcome: &'a SlotResult<'_>) -> SlotResult<'a> {
    outcome.as_ref().map(FieldSlot::as_borrowed).map_err(Clone::clone)
}
