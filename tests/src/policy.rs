//! The functions' IAM policies, read from `template.yaml`.
//!
//! Local stores enforce no IAM, so the fault layer does: every call that a function makes in any
//! test must be granted. `faults/permissions.rs` checks the converse, that every grant is used.

use std::{collections::BTreeSet, sync::LazyLock};

use serde_yaml_ng::Value;

use crate::faults::{Actor, Call, Store};

/// A function, an action, and a resource. The resource is an S3 key, a pattern of keys, or a kind
/// of store such as `StateTable`.
pub type Permission = (Actor, String, String);

pub static TEMPLATE: LazyLock<Value> = LazyLock::new(|| {
    serde_yaml_ng::from_str(&std::fs::read_to_string(crate::repository("template.yaml")).unwrap())
        .unwrap()
});

pub static GRANTS: LazyLock<BTreeSet<Permission>> = LazyLock::new(|| {
    let mut grants = BTreeSet::new();
    for actor in [Actor::Receive, Actor::Process, Actor::Retry] {
        let role = &TEMPLATE["Resources"][format!("{actor:?}Role")]["Properties"];
        assert!(role["ManagedPolicyArns"].is_null(), "only inline policies can be checked");
        let bus = &TEMPLATE["Resources"]["EventBusPolicy"]["Properties"];
        let attached = (actor == Actor::Process).then_some(bus);
        for policy in role["Policies"].as_sequence().unwrap().iter().chain(attached) {
            for statement in policy["PolicyDocument"]["Statement"].as_sequence().unwrap() {
                let resources = serde_yaml_ng::to_string(&statement["Resource"]).unwrap();
                let actions = statement["Action"]
                    .as_sequence()
                    .unwrap()
                    .iter()
                    .map(|action| action.as_str().unwrap());
                // Lambda itself writes the logs.
                for action in actions.filter(|action| !action.starts_with("logs:")) {
                    let kinds: Vec<_> = resources.lines().filter_map(resource_kind).collect();
                    assert!(
                        !kinds.is_empty(),
                        "{action} has a resource that this check does not know"
                    );
                    grants.extend(kinds.into_iter().map(|kind| (actor, action.to_owned(), kind)));
                }
            }
        }
    }
    grants
});

fn resource_kind(line: &str) -> Option<String> {
    if let Some((_, pattern)) = line.split_once("${Bucket.Arn}/") {
        return Some(pattern.into());
    }
    let kinds = [
        ("Bucket.Arn", "Bucket"),
        ("StateTable.Arn", "StateTable"),
        ("DataTable.Arn", "DataTable"),
        (":secret:", "Secrets"),
        ("-process", "Lambda"),
        (":event-bus/", "Bus"),
    ];
    kinds.iter().find(|(mark, _)| line.contains(mark)).map(|(_, kind)| (*kind).into())
}

/// Returns the permissions that AWS requires for a call.
pub fn needs(call: &Call) -> Vec<Permission> {
    let on_key = |action: &str, key: &String| (call.actor, format!("s3:{action}"), key.clone());
    let on_keys = |action: &str| Vec::from_iter(call.keys.iter().map(|key| on_key(action, key)));
    let on_store = |action: &str| (call.actor, action.to_owned(), format!("{:?}", call.store));
    match (call.store, call.operation.as_str()) {
        (Store::Bucket, "ListObjectsV2") => vec![on_store("s3:ListBucket")],
        (Store::Bucket, "GetObject" | "HeadObject") => on_keys("GetObject"),
        (Store::Bucket, "CopyObject") => {
            let (source, copy) = (&call.keys[0], &call.keys[1]);
            // Anything in the account may tag or annotate the source, and by default S3 copies tags
            // and annotations. Replacing the tags with an empty set counts as putting tags.
            let mut needs = vec![
                on_key("GetObject", source),
                on_key("PutObject", copy),
                on_key("PutObjectTagging", copy),
            ];
            if call.json["Tagging"] != "REPLACE" {
                needs.push(on_key("GetObjectTagging", source));
            }
            if call.json["Annotation"] != "EXCLUDE" {
                needs.push(on_key("GetObjectAnnotation", source));
                needs.push(on_key("PutObjectAnnotation", copy));
            }
            needs
        }
        (Store::Bucket, "PutObject") if call.json["Tags"].is_string() => {
            [on_keys("PutObject"), on_keys("PutObjectTagging")].concat()
        }
        (Store::Bucket, "DeleteObjects") => on_keys("DeleteObject"),
        // Forebay's single deletes have a condition on the ETag, which needs `GetObject` too.
        (Store::Bucket, "DeleteObject") => [on_keys("DeleteObject"), on_keys("GetObject")].concat(),
        (Store::Bucket, operation) => on_keys(operation),
        (Store::Secrets, operation) => vec![on_store(&format!("secretsmanager:{operation}"))],
        (Store::Lambda, _) => vec![on_store("lambda:InvokeFunction")],
        (Store::Bus, operation) => vec![on_store(&format!("events:{operation}"))],
        (Store::Receiver, _) => Vec::new(),
        (Store::StateTable, "BatchExecuteStatement") => vec![on_store("dynamodb:PartiQLInsert")],
        (_, "BatchExecuteStatement") => {
            let verb = |row: &String| {
                if row.contains(r#""Statement":"INSERT"#) {
                    "dynamodb:PartiQLInsert"
                } else {
                    "dynamodb:PartiQLUpdate"
                }
            };
            call.rows.iter().map(verb).map(on_store).collect()
        }
        (_, operation) => vec![on_store(&format!("dynamodb:{operation}"))],
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == text,
        Some((fixed, rest)) => text.strip_prefix(fixed).is_some_and(|text| {
            (0..=text.len()).filter_map(|skip| text.get(skip..)).any(|end| matches(rest, end))
        }),
    }
}

pub fn covers(grant: &Permission, need: &Permission) -> bool {
    (grant.0, &grant.1) == (need.0, &need.1) && matches(&grant.2, &need.2)
}

/// Returns whether the grant of `action`, which is limited to some partitions of the state table,
/// includes this partition.
fn is_within(actor: Actor, action: &str, partition: &str) -> bool {
    let role = &TEMPLATE["Resources"][format!("{actor:?}Role")]["Properties"];
    let mut statements =
        role["Policies"][0]["PolicyDocument"]["Statement"].as_sequence().unwrap().iter();
    let grant = statements.find(|statement| statement["Action"][0] == action).unwrap();
    let (_, test) = grant["Condition"].as_mapping().unwrap().iter().next().unwrap();
    let patterns = test["dynamodb:LeadingKeys"].as_sequence().unwrap();
    patterns.iter().any(|pattern| matches(pattern.as_str().unwrap(), partition))
}

pub(crate) fn enforce(call: &Call) {
    let partition = |item: &str| call.json[item]["pk"]["S"].as_str().unwrap();
    match (call.actor, call.store, call.operation.as_str()) {
        (Actor::Receive, _, "PutItem") => {
            assert!(is_within(call.actor, "dynamodb:PutItem", partition("Item")))
        }
        (Actor::Process, Store::StateTable, "DeleteItem") => {
            assert!(is_within(call.actor, "dynamodb:DeleteItem", partition("Key")))
        }
        _ => {}
    }
    if call.actor == Actor::Operator {
        return;
    }
    for need in &needs(call) {
        assert!(
            GRANTS.iter().any(|grant| covers(grant, need)),
            "template.yaml does not grant {need:?}"
        );
    }
}
