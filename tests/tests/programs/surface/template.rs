//! Lists the parts of the template that an update of a deployed stack relies on.

use serde_json::{Value, json};

use super::{elements, members};

/// The types that hold data, subscribers or the senders' URL, and the properties whose change
/// would replace such a resource or expire what it holds.
const STATEFUL: [(&str, &[&str]); 5] = [
    ("AWS::S3::Bucket", &["BucketName"]),
    (
        "AWS::DynamoDB::Table",
        &[
            "TableName",
            "KeySchema",
            "LocalSecondaryIndexes",
            "ImportSourceSpecification",
            "TimeToLiveSpecification",
            "PointInTimeRecoverySpecification",
        ],
    ),
    ("AWS::Logs::LogGroup", &["LogGroupName", "LogGroupClass", "RetentionInDays"]),
    ("AWS::SNS::Topic", &["TopicName", "FifoTopic"]),
    ("AWS::Serverless::HttpApi", &["StageName"]),
];

/// The prefixes that hold the only copy of accepted rows.
const KEPT_PREFIXES: [&str; 3] = ["pending/", "failed/", "rejected/"];

pub fn facts(yaml: &str) -> Vec<String> {
    let mut template = json!(serde_yaml_ng::from_str::<serde_yaml_ng::Value>(yaml).unwrap());
    template.sort_all_objects();
    let mut facts = Vec::new();
    for (name, parameter) in members(&template["Parameters"]) {
        let mut own = vec![format!("is a {}", parameter["Type"].as_str().unwrap())];
        own.extend(parameter.get("Default").map(|value| format!("defaults to {value}")));
        own.extend(elements(&parameter["AllowedValues"]).map(|value| format!("allows {value}")));
        facts.extend(own.iter().map(|fact| format!("parameter {name} {fact}")));
    }
    for (name, output) in members(&template["Outputs"]) {
        // The dashboard's logical id differs from the released id, which belongs to the parameter
        // that turns it off. The dashboard holds no data, so replacing it is harmless.
        let value = output["Value"].to_string().replace("StackDashboard", "Dashboard");
        facts.push(format!("output {name} is {value}"));
    }
    for (name, resource) in members(&template["Resources"]) {
        if let Some((kind, guarded)) = STATEFUL.iter().find(|(kind, _)| resource["Type"] == *kind) {
            let own = resource_facts(kind, guarded, resource, &template);
            facts.extend(own.iter().map(|fact| format!("resource {name} {fact}")));
        }
    }
    facts
}

fn resource_facts(kind: &str, guarded: &[&str], resource: &Value, template: &Value) -> Vec<String> {
    // The absence of a property is a fact too: naming a table that had no name replaces the table.
    let setting = |owner: &Value, name: &str| match owner
        .get(name)
        .filter(|value| !is_off_by_default(value, template))
    {
        Some(value) => format!("has {name} {value}"),
        None => format!("has no {name}"),
    };
    let properties = &resource["Properties"];
    let mut facts = vec![format!("is an {kind}"), setting(resource, "Condition")];
    facts.extend(guarded.iter().map(|name| setting(properties, name)));
    for policy in ["DeletionPolicy", "UpdateReplacePolicy"] {
        facts.extend(resource.get(policy).map(|_| setting(resource, policy)));
        // `Retain` keeps a resource in every case in which `RetainExceptOnCreate` does.
        if resource[policy] == "Retain" {
            facts.push(format!("has {policy} \"RetainExceptOnCreate\""));
        }
    }
    let attributes = elements(&properties["AttributeDefinitions"]);
    facts.extend(attributes.map(|attribute| format!("has the attribute {attribute}")));
    if kind == "AWS::S3::Bucket" {
        facts.extend(lifecycle_facts(&properties["LifecycleConfiguration"]["Rules"]));
    }
    facts
}

/// Returns whether a property exists only if a parameter is set, and that parameter is empty by
/// default.
fn is_off_by_default(value: &Value, template: &Value) -> bool {
    let condition = &template["Conditions"][value["!If"][0].as_str().unwrap_or_default()];
    let compared = &condition["!Not"][0]["!Equals"];
    let parameter = &template["Parameters"][compared[0]["!Ref"].as_str().unwrap_or_default()];
    value["!If"][2]["!Ref"] == "AWS::NoValue" && compared[1] == "" && parameter["Default"] == ""
}

/// Returns the facts about lifecycle rules. A new rule is allowed unless it covers a kept prefix.
fn lifecycle_facts(rules: &Value) -> Vec<String> {
    let branches = elements(rules).flat_map(|rule| elements(&rule["!If"]).chain([rule]));
    let prefixes: Vec<_> = branches
        .filter(|rule| rule.get("Status").is_some())
        .map(|rule| rule["Prefix"].as_str().unwrap_or_default())
        .collect();
    let untouched = KEPT_PREFIXES.iter().filter(|kept| {
        !prefixes.iter().any(|prefix| kept.starts_with(prefix) || prefix.starts_with(*kept))
    });
    let facts = untouched.map(|kept| format!("has no lifecycle rule over {kept}"));
    facts.chain(elements(rules).map(|rule| format!("has the lifecycle rule {rule}"))).collect()
}
