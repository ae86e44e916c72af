//! Lists what a client may rely on in the OpenAPI document. Descriptions and limits are left out.

use serde_json::Value;

use super::{elements, members};

pub fn facts(document: &Value) -> Vec<String> {
    let mut facts = Vec::new();
    for (path, methods) in members(&document["paths"]) {
        for (method, operation) in members(methods) {
            add_operation(&mut facts, &format!("{} {path}", method.to_uppercase()), operation);
        }
    }
    for (name, schema) in members(&document["components"]["schemas"]) {
        add_schema(&mut facts, &format!("schema {name}"), schema);
    }
    for (name, scheme) in members(&document["components"]["securitySchemes"]) {
        let traits = members(scheme).filter(|(key, _)| *key != "description");
        facts.extend(traits.map(|(key, value)| format!("security {name} {key} {}", text(value))));
    }
    facts
}

fn add_operation(facts: &mut Vec<String>, route: &str, operation: &Value) {
    facts.push(format!("{route} is named {}", text(&operation["operationId"])));
    for parameter in elements(&operation["parameters"]) {
        let subject = format!("{route} {} {}", text(&parameter["in"]), text(&parameter["name"]));
        facts.extend((parameter["required"] != true).then(|| format!("{subject} is optional")));
        add_schema(facts, &subject, &parameter["schema"]);
    }
    for (media_type, content) in members(&operation["requestBody"]["content"]) {
        add_schema(facts, &format!("{route} body {media_type}"), &content["schema"]);
    }
    for (status, response) in members(&operation["responses"]) {
        let subject = format!("{route} answers {status}");
        for (name, header) in members(&response["headers"]) {
            add_schema(facts, &format!("{subject} header {name}"), &header["schema"]);
        }
        for (media_type, content) in members(&response["content"]) {
            add_schema(facts, &format!("{subject} {media_type}"), &content["schema"]);
        }
        facts.push(subject);
    }
}

fn add_schema(facts: &mut Vec<String>, subject: &str, schema: &Value) {
    let kinds = elements(&schema["type"]).chain([&schema["type"], &schema["$ref"]]);
    for kind in kinds.filter_map(Value::as_str) {
        facts.push(format!("{subject} is {}", kind.trim_start_matches("#/components/schemas/")));
    }
    facts.extend(schema["format"].as_str().map(|format| format!("{subject} has format {format}")));
    facts.extend(elements(&schema["enum"]).map(|value| format!("{subject} can be {value}")));
    for (name, field) in members(&schema["properties"]) {
        // A reader may count on a required field, and a writer may omit an optional one.
        let is_required = elements(&schema["required"]).any(|required| required == name);
        let presence = if is_required { "required" } else { "optional" };
        facts.push(format!("{subject}.{name} is {presence}"));
        add_schema(facts, &format!("{subject}.{name}"), field);
    }
    for (keyword, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        if let Some(inner) = schema.get(keyword) {
            add_schema(facts, &format!("{subject}{suffix}"), inner);
        }
    }
    for part in ["oneOf", "anyOf", "allOf"].iter().flat_map(|keyword| elements(&schema[keyword])) {
        add_schema(facts, subject, part);
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
