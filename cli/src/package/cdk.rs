//! Writes a CDK stack, in TypeScript, that includes the template.

use heck::ToLowerCamelCase;
use serde_json::json;

use super::{
    artifact::Artifact,
    interface::{Interface, ValueType},
};

pub fn stack(interface: &Interface, artifacts: &[Artifact]) -> String {
    // A secret stays a parameter of the stack, because CDK would write a prop's value into the template.
    let parameters = || interface.parameters.iter().filter(|(_, parameter)| !parameter.is_secret);
    // CDK cannot pass the URL's `Fn::Sub` to another stack, so the class builds that output itself.
    let outputs = || {
        interface
            .outputs
            .iter()
            .filter(|(name, output)| output.condition.is_none() && name != "ApiUrl")
    };

    let artifacts = artifacts.iter().map(|Artifact { resource, property, path, .. }| {
        format!("  [\"{resource}\", \"{property}\", \"{path}\"],")
    });
    let props = parameters().map(|(name, parameter)| {
        let kind = match parameter.value_type() {
            ValueType::String => "string",
            ValueType::Number => "number",
            ValueType::Boolean => "boolean",
        };
        format!(
            "  /** {} */\n  readonly {}?: {kind};",
            parameter.description(),
            name.to_lower_camel_case()
        )
    });
    let values = parameters().map(|(name, parameter)| {
        let pattern =
            parameter.allowed_pattern.as_ref().map(|pattern| format!(", {}", json!(pattern)));
        format!(
            "      [\"{name}\", props.{}{}],",
            name.to_lower_camel_case(),
            pattern.unwrap_or_default()
        )
    });
    let fields = outputs().map(|(name, output)| {
        let comment = output.description.as_ref().map(|text| format!("  /** {text} */\n"));
        format!("{}  readonly {}: string;", comment.unwrap_or_default(), name.to_lower_camel_case())
    });
    let assignments = outputs().map(|(name, _)| {
        format!(
            "    this.{} = this.template.getOutput(\"{name}\").value;",
            name.to_lower_camel_case()
        )
    });

    include_str!("forebay.ts.in")
        .replace("@ARTIFACTS@", &lines(artifacts))
        .replace("@PROPS@", &lines(props))
        .replace("@FIELDS@", &lines(fields))
        .replace("@PARAMETERS@", &lines(values))
        .replace("@OUTPUTS@", &lines(assignments))
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    Vec::from_iter(lines).join("\n")
}
