//! Writes a Terraform module that deploys the template as one CloudFormation stack.

use heck::ToSnakeCase;
use serde_json::json;

use super::{
    artifact::Artifact,
    interface::{Interface, Output, Parameter, ValueType},
};

/// The result is laid out as `terraform fmt` has it, because a formatted file would count as changed.
pub fn module(interface: &Interface, artifacts: &[Artifact]) -> String {
    let names = || interface.parameters.iter().map(|(name, _)| name);
    let width = names().map(String::len).max().unwrap_or_default();
    let parameters =
        names().map(|name| format!("    {name:width$} = var.{}", name.to_snake_case()));
    let artifacts = artifacts.iter().map(|artifact| format!("    \"{}\",", artifact.path));

    let mut module = include_str!("main.tf.in")
        .replace("@ARTIFACTS@", &Vec::from_iter(artifacts).join("\n"))
        .replace("@PARAMETERS@", &Vec::from_iter(parameters).join("\n"));
    module.extend(interface.parameters.iter().map(|(name, parameter)| variable(name, parameter)));
    module.extend(interface.outputs.iter().map(|(name, value)| output(name, value)));
    module
}

fn variable(name: &str, parameter: &Parameter) -> String {
    let kind = match parameter.value_type() {
        ValueType::String => "string",
        ValueType::Number => "number",
        ValueType::Boolean => "bool",
    };
    let last = if parameter.is_secret { ("sensitive", "true") } else { ("default", "null") };
    let description = json!(parameter.description()).to_string();
    block("variable", name, &[("description", &description), ("type", kind), last])
}

fn output(name: &str, output: &Output) -> String {
    let value = format!("lookup(aws_cloudformation_stack.forebay.outputs, \"{name}\", null)");
    match output.description.as_ref().map(|text| json!(text).to_string()) {
        Some(description) => {
            block("output", name, &[("description", &description), ("value", &value)])
        }
        None => block("output", name, &[("value", &value)]),
    }
}

fn block(kind: &str, name: &str, arguments: &[(&str, &str)]) -> String {
    let width = arguments.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    let lines = arguments.iter().map(|(name, value)| format!("  {name:width$} = {value}\n"));
    format!("\n{kind} \"{}\" {{\n{}}}\n", name.to_snake_case(), String::from_iter(lines))
}
