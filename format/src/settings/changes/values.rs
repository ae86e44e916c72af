//! Finds out whether a field can give the same record another value than before.
//!
//! A change that only accepts more records, such as a further name in `from`, leaves the values as they are.

use crate::{
    schema::{Field, ItemSchema, KeyType, Kind, Source, Steps, template::Template},
    value::time::{TimeFormat, TimeRules},
};

/// One kind of item, in the deployed settings and in the new ones.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub old: &'a ItemSchema,
    pub new: &'a ItemSchema,
    /// The dataset or one of its senders has another `decimal_separator`.
    pub reads_numbers_anew: bool,
}

/// Returns the setting through which a template can give another text.
pub fn template_change(kinds: Pair<'_>, old: &Template, new: &Template) -> Option<String> {
    if !old.fixed_texts().eq(new.fixed_texts()) {
        return Some("its `value`".into());
    }
    old.inputs().zip(new.inputs()).find_map(|(old, new)| {
        let (old, new) = (&kinds.old.fields[old], &kinds.new.fields[new]);
        input_change(kinds, old, new).or_else(|| Some(of_field(spelling_change(old, new)?, new)))
    })
}

/// Returns the setting through which the version's field at these indexes can rank a row differently.
pub fn rank_change(kinds: Pair<'_>, old: usize, new: usize) -> Option<String> {
    let (old, new) = (&kinds.old.fields[old], &kinds.new.fields[new]);
    let ranks_alike = match (&old.kind, &new.kind) {
        (Kind::String, Kind::String) => spelling_change(old, new).is_none(),
        (Kind::String, _) | (_, Kind::String) => false,
        // An undeclared version is a number or a time, and ranks as it does when it is declared.
        (Kind::Undeclared, _) | (_, Kind::Undeclared) => true,
        _ => time_rules(old).is_some() == time_rules(new).is_some(),
    };
    input_change(kinds, old, new).or_else(|| (!ranks_alike).then(|| of_field("type", new)))
}

fn of_field(setting: &str, field: &Field) -> String {
    format!("the `{setting}` of the field `{}`", field.name)
}

/// Returns the setting that changes which value the field has.
fn input_change(kinds: Pair<'_>, old: &Field, new: &Field) -> Option<String> {
    let has_default = old.default.is_some();
    let has_same_source = match (&old.source, &new.source) {
        (Source::Template(before), Source::Template(after)) => {
            if !before.fixed_texts().eq(after.fixed_texts()) {
                return Some(of_field("value", new));
            }
            if let Some(cause) = template_change(kinds, before, after) {
                return Some(cause);
            }
            true
        }
        (Source::Record(old), Source::Record(new)) | (Source::Parent(old), Source::Parent(new)) => {
            // A further name is read before the default is taken.
            if has_default { old == new } else { new.starts_with(old) }
        }
        (Source::Envelope(old), Source::Envelope(new)) => old == new,
        (Source::Param(old), Source::Param(new)) | (Source::Header(old), Source::Header(new)) => {
            old == new
        }
        (Source::Meta(old), Source::Meta(new)) => old == new,
        (Source::Index, Source::Index) | (Source::FileName, Source::FileName) => true,
        _ => false,
    };
    if !has_same_source {
        return Some(format!("what the field `{}` reads", new.name));
    }

    let (no_steps, no_rules) = (Steps::default(), TimeRules::default());
    let [old_steps, new_steps] =
        [old, new].map(|field| field.steps.as_deref().unwrap_or(&no_steps));
    let [old_time, new_time] = [old, new].map(|field| time_rules(field).unwrap_or(&no_rules));
    let [old_formats, new_formats] = [old_time, new_time]
        .map(|time| if time.parse.is_empty() { &[TimeFormat::Usual] } else { &time.parse[..] });
    let [old_default, new_default] =
        [old, new].map(|field| field.default.as_ref().map(|json| json.get()));
    let old_nulls = old.null_values.as_ref().unwrap_or(&kinds.old.null_values);
    let new_nulls = new.null_values.as_ref().unwrap_or(&kinds.new.null_values);
    if kinds.reads_numbers_anew && matches!(new.kind, Kind::Number | Kind::Integer) {
        return Some(format!("`decimal_separator`, in the field `{}`", new.name));
    }
    let setting = first_changed([
        ("default", has_default && old_default != new_default),
        ("null_values", has_default && old_nulls != new_nulls),
        ("trim", old_steps.trim != new_steps.trim),
        ("map", !maps_alike(old, new)),
        ("parse", !new_formats.starts_with(old_formats)),
        ("first_year", old_time.first_year.is_some() && old_time.first_year != new_time.first_year),
        ("timezone", old_time.timezone != new_time.timezone),
        (
            "add",
            old_time.add.map(|span| span.fieldwise()) != new_time.add.map(|span| span.fieldwise()),
        ),
        ("truncate", old_time.truncate != new_time.truncate),
    ])?;
    Some(of_field(setting, new))
}

/// Returns the setting that changes how the field's value is written in a key.
fn spelling_change(old: &Field, new: &Field) -> Option<&'static str> {
    let spelling = |field: &Field| match field.kind {
        _ if field.in_key == Some(KeyType::Number) && time_rules(field).is_none() => "number",
        Kind::String | Kind::Json | Kind::Undeclared => "text",
        Kind::Number | Kind::Integer => "number",
        Kind::Boolean => "boolean",
        Kind::Timestamp(_) => "timestamp",
        Kind::Date(_) => "date",
        Kind::Binary | Kind::Map | Kind::Object { .. } => "none",
    };
    let [old_steps, new_steps] = [old, new].map(|field| field.steps.as_deref());
    let times = time_rules(old).zip(time_rules(new));
    first_changed([
        ("type", spelling(old) != spelling(new)),
        ("case", old_steps.and_then(|steps| steps.case) != new_steps.and_then(|steps| steps.case)),
        ("pad", old_steps.and_then(|steps| steps.pad) != new_steps.and_then(|steps| steps.pad)),
        ("format", times.is_some_and(|(old, new)| old.format != new.format)),
        (
            "format_timezone",
            times.is_some_and(|(old, new)| old.format_timezone != new.format_timezone),
        ),
    ])
}

/// A value that a map lacks takes the default, so with a default, every entry counts.
fn maps_alike(old: &Field, new: &Field) -> bool {
    let (old_map, new_map) = match [old, new].map(|field| field.steps.as_ref()?.map.as_ref()) {
        [Some(old_map), Some(new_map)] => (old_map, new_map),
        [old_map, new_map] => return old_map.is_none() && new_map.is_none(),
    };
    old_map.keys().chain(new_map.keys()).all(|input| {
        let before = old_map.get(input).or(old.default.as_ref());
        let after = new_map.get(input).or(new.default.as_ref());
        before.zip(after).is_none_or(|(before, after)| before.get() == after.get())
    })
}

fn time_rules(field: &Field) -> Option<&TimeRules> {
    match &field.kind {
        Kind::Timestamp(rules) | Kind::Date(rules) => Some(rules),
        _ => None,
    }
}

fn first_changed<const N: usize>(settings: [(&'static str, bool); N]) -> Option<&'static str> {
    settings.into_iter().find(|(_, has_changed)| *has_changed).map(|(name, _)| name)
}
