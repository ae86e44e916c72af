//! Finds the columns that make each of a table's keys.

use super::existing::{AttributeType, ExistingTable};
use crate::{
    infer::{sample::SampleColumn, writer::string},
    map::names::are_spellings,
    model::quoting::{listed, quoted},
    schema::template::Template,
};

pub struct TableKey<'a> {
    pub name: &'a str,
    pub kind: AttributeType,
    /// The template's inputs are positions of columns.
    pub template: Template,
    /// The key is the column of its own name, and was not built with `--key`.
    pub is_matched_by_name: bool,
}

/// Returns the table's keys. `built` has the name and the template of each key that the user builds.
pub fn table_keys<'a>(
    table: &'a ExistingTable,
    built: &[(String, String)],
    columns: &[SampleColumn],
) -> Result<Vec<TableKey<'a>>, String> {
    let key_names = || table.keys.iter().map(|(name, _)| name.as_str());
    if let Some((name, _)) = built.iter().find(|(name, _)| key_names().all(|key| key != name)) {
        return Err(format!(
            "the table has no key {}; give --key one of {}",
            quoted(name),
            listed(key_names())
        ));
    }

    let names = Vec::from_iter(columns.iter().map(|column| column.path[0].as_str()));
    let mut keys = Vec::new();
    let mut unmatched = Vec::new();
    for (name, kind) in &table.keys {
        if *kind == AttributeType::Binary {
            return Err(format!(
                "the table's key {} is binary, and Forebay writes only strings and numbers as \
                 keys; load another table",
                quoted(name)
            ));
        }
        let template = built.iter().rev().find(|(key, _)| key == name).map(|(_, text)| text);
        let template = match (template, column_named(&names, name)) {
            (Some(text), _) => parse(text, &names).map_err(|why| format!("in --key {name}, {why}")),
            (None, Some(at)) => {
                Ok(Template { parts: vec![(at, String::new())], ..Template::default() })
            }
            (None, None) => {
                unmatched.push((name.as_str(), *kind));
                continue;
            }
        }?;
        let is_matched_by_name = built.iter().all(|(key, _)| key != name);
        keys.push(TableKey { name, kind: *kind, template, is_matched_by_name });
    }
    if unmatched.is_empty() { Ok(keys) } else { Err(no_column_for(&unmatched, &names)) }
}

impl TableKey<'_> {
    /// Returns the key's setting. `field_of` returns the name of the field that reads a column.
    pub fn setting<'n>(&self, field_of: impl Fn(usize) -> &'n str) -> String {
        let escaped = |text: &str| text.replace('{', "{{").replace('}', "}}");
        let mut value = escaped(&self.template.prefix);
        for (column, suffix) in &self.template.parts {
            value += &format!("{{{}}}{}", field_of(*column), escaped(suffix));
        }
        let kind = if self.kind == AttributeType::Number { ", type = \"number\"" } else { "" };
        format!("{{ name = {}, value = {}{kind} }}", string(self.name), string(&value))
    }
}

/// Finds the column of this name, or else the only one that differs in case and punctuation alone.
fn column_named(names: &[&str], name: &str) -> Option<usize> {
    let alike = Vec::from_iter((0..names.len()).filter(|at| are_spellings(name, names[*at])));
    let only = if let [only] = alike[..] { Some(only) } else { None };
    names.iter().position(|other| *other == name).or(only)
}

fn parse(text: &str, names: &[&str]) -> Result<Template, String> {
    Template::parse(text, |name| {
        column_named(names, name).ok_or_else(|| {
            format!(
                "the file has no column {}; name one of {}",
                quoted(name),
                listed(names.iter().copied())
            )
        })
    })
}

fn no_column_for(keys: &[(&str, AttributeType)], columns: &[&str]) -> String {
    let examples = keys.iter().map(|(name, kind)| match kind {
        AttributeType::Number => format!("--key {name}='{{COLUMN}}'"),
        _ => format!("--key {name}='PREFIX#{{COLUMN}}'"),
    });
    format!(
        "no column is named like the table's {} {}; say which columns make {}, as in {}. The \
         file has {}",
        if keys.len() == 1 { "key" } else { "keys" },
        listed(keys.iter().map(|(name, _)| *name)),
        if keys.len() == 1 { "it" } else { "them" },
        Vec::from_iter(examples).join(" "),
        listed(columns.iter().copied())
    )
}
