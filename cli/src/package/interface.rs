//! The template's parameters and outputs, from which a wrapper's inputs and outputs are made.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_yaml_ng::Value;

use super::template::Template;

pub struct Interface {
    pub parameters: Vec<(String, Parameter)>,
    pub outputs: Vec<(String, Output)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Parameter {
    #[serde(rename = "Type")]
    kind: String,
    description: String,
    default: Option<Value>,
    #[serde(default)]
    allowed_values: Vec<Value>,
    pub allowed_pattern: Option<String>,
    #[serde(default, rename = "NoEcho")]
    pub is_secret: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Output {
    pub description: Option<String>,
    pub condition: Option<String>,
}

pub enum ValueType {
    String,
    Number,
    Boolean,
}

impl Interface {
    pub fn of(template: &Template) -> Result<Self> {
        Ok(Self {
            parameters: section(template, "Parameters")?,
            outputs: section(template, "Outputs")?,
        })
    }
}

fn section<T: for<'de> Deserialize<'de>>(
    template: &Template,
    name: &str,
) -> Result<Vec<(String, T)>> {
    let entries =
        template.0[name].as_mapping().with_context(|| format!("the template has no {name}"))?;
    entries
        .iter()
        .map(|(name, entry)| Ok((String::deserialize(name)?, T::deserialize(entry)?)))
        .collect()
}

impl Parameter {
    pub fn value_type(&self) -> ValueType {
        match self.kind.as_str() {
            "Number" => ValueType::Number,
            _ if self.allowed_values == ["true", "false"] => ValueType::Boolean,
            _ => ValueType::String,
        }
    }

    /// The default stays in the template, so a wrapper only mentions it.
    pub fn description(&self) -> String {
        let default = match &self.default {
            Some(Value::Number(number)) => number.to_string(),
            Some(Value::String(text)) if !text.is_empty() => text.clone(),
            _ => return self.description.clone(),
        };
        format!("{} The default is {default}.", self.description)
    }
}
