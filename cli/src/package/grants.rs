//! Gives the template what the settings name: existing tables, secrets and partners' roles.
//!
//! The actions on tables and secrets stay those of the template. Only their resources are replaced.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use forebay_core::{ADDED_SECRETS_PREFIX, SecretSource, Settings};
use heck::ToUpperCamelCase;
use serde_yaml_ng::Value;

use super::{
    partners,
    template::{Template, intrinsic, mapping},
};

/// A role's policies may have 10,240 characters. The template's own statements take under 4,000, and the
/// tables and the secrets may each take this many. An ARN counts as it is written here, which is longer than
/// what CloudFormation makes of it.
const MAX_ARNS_BYTES: usize = 3_400;
const OWN_SECRETS: &str = "forebay/";

pub fn add(template: &mut Template, settings: &Settings) -> Result<()> {
    template.remove("Parameters", "ExistingTableArns");
    template.remove("Conditions", "HasExistingTables");
    template.remove("Parameters", "SecretPrefix");

    let tables = table_arns(settings)?;
    for role in ["ProcessRole", "RetryRole"] {
        let statements = statements_of(template, role)?.iter_mut();
        for statement in
            statements.filter(|statement| statement["Resource"][0] == "HasExistingTables")
        {
            let own = [intrinsic("GetAtt", "DataTable.Arn")].into_iter();
            statement["Resource"] = own.chain(tables.iter().map(|arn| arn_value(arn))).collect();
        }
    }

    let senders = || settings.senders.iter();
    let of_webhooks = Vec::from_iter(senders().flat_map(|sender| &sender.webhook_secrets));
    let of_notifications =
        Vec::from_iter(senders().filter_map(|sender| Some(&sender.notify.as_ref()?.secret)));
    let mut parameters = BTreeMap::new();
    for (function, secrets) in [("Receive", of_webhooks), ("Process", of_notifications)] {
        let mut ids = BTreeSet::new();
        for secret in secrets {
            match secret {
                SecretSource::SecretsManager(id) => _ = ids.insert(id.as_str()),
                SecretSource::Env(name) => add_variable(template, function, name, &mut parameters)?,
            }
        }
        grant_secrets(statements_of(template, &format!("{function}Role"))?, &secret_arns(&ids)?);
    }

    let policy = &mut template.properties("BucketPolicy")["PolicyDocument"]["Statement"];
    policy
        .as_sequence_mut()
        .context("the template has no bucket policy")?
        .extend(partners::statements(settings)?);
    Ok(())
}

fn statements_of<'a>(template: &'a mut Template, role: &str) -> Result<&'a mut Vec<Value>> {
    let statements = &mut template.properties(role)["Policies"][0]["PolicyDocument"]["Statement"];
    statements.as_sequence_mut().with_context(|| format!("the template has no policy in {role}"))
}

/// Returns the ARN of a resource in the stack's account and Region, unless `name` is an ARN already.
fn arn_of(service: &str, prefix: &str, name: &str) -> Result<String> {
    // A wildcard or a variable in the name would widen the grant.
    let is_plain =
        |character: char| character.is_ascii_alphanumeric() || "/_+=.@:-".contains(character);
    let is_arn = name.starts_with("arn:") && name.split(':').nth(2) == Some(service);
    ensure!(
        !name.is_empty() && name.chars().all(is_plain) && (is_arn || !name.contains(':')),
        "the settings name `{name}`, which no resource of {service} can be called; correct the name"
    );
    if is_arn {
        return Ok(name.into());
    }
    Ok(format!(
        "arn:${{AWS::Partition}}:{service}:${{AWS::Region}}:${{AWS::AccountId}}:{prefix}{name}"
    ))
}

fn arn_value(arn: &str) -> Value {
    if arn.contains("${") { intrinsic("Sub", arn) } else { arn.into() }
}

fn fit_in_a_role(arns: &[String]) -> bool {
    arns.iter().map(String::len).sum::<usize>() <= MAX_ARNS_BYTES
}

fn table_arns(settings: &Settings) -> Result<Vec<String>> {
    let kinds = settings.datasets.values().flat_map(|dataset| dataset.schema.all_kinds());
    let names = BTreeSet::from_iter(kinds.filter_map(|kind| kind.table.as_deref()));
    let arns =
        names.iter().map(|name| arn_of("dynamodb", "table/", name)).collect::<Result<Vec<_>>>()?;
    ensure!(
        fit_in_a_role(&arns),
        "the settings name {} tables, which is more than one IAM role can list; divide the datasets \
         among several stacks",
        names.len()
    );
    Ok(arns)
}

fn secret_arns(ids: &BTreeSet<&str>) -> Result<Vec<String>> {
    // A sender that is added later can have secrets without a deployment.
    let mut arns = vec![arn_of("secretsmanager", "secret:", ADDED_SECRETS_PREFIX)? + "*"];
    for id in ids {
        // A secret's ARN ends with six random characters, which an id that is an ARN may have or lack.
        let arn = arn_of("secretsmanager", "secret:", id)?;
        arns.push(format!("{arn}-??????"));
        arns.extend((arn == *id).then_some(arn));
    }
    if fit_in_a_role(&arns) {
        return Ok(arns);
    }

    // Any other prefix could cover secrets that have nothing to do with Forebay.
    ensure!(
        ids.iter().all(|id| id.starts_with(OWN_SECRETS)),
        "a function reads {} secrets, which is more than its IAM role can list; start all their names \
         with {OWN_SECRETS}",
        ids.len()
    );
    Ok(vec![arn_of("secretsmanager", "secret:", OWN_SECRETS)? + "*"])
}

fn grant_secrets(statements: &mut [Value], arns: &[String]) {
    for statement in statements {
        if statement["Action"][0] == "secretsmanager:GetSecretValue" {
            statement["Resource"] = arns.iter().map(|arn| arn_value(arn)).collect();
        }
    }
}

/// Gives a function the variable, from a parameter, so that the secret is in no file. `parameters` has the
/// variable of each parameter so far.
fn add_variable<'a>(
    template: &mut Template,
    function: &str,
    name: &'a str,
    parameters: &mut BTreeMap<String, &'a str>,
) -> Result<()> {
    let parameter = format!("Secret{}", name.to_upper_camel_case());
    let variables =
        &mut template.properties(&format!("{function}Function"))["Environment"]["Variables"];
    let is_valid = name.len() > 1
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    let is_new = !parameters.contains_key(&parameter);
    let is_taken = name.starts_with("AWS_")
        || (is_new && variables.get(name).is_some())
        || *parameters.entry(parameter.clone()).or_insert(name) != name;
    ensure!(
        is_valid && !is_taken,
        "a function cannot have a secret in the variable `{name}`; choose a name of its own, such as \
         STRIPE_SECRET, or use `secrets_manager`"
    );
    variables[name] = intrinsic("Ref", &parameter);
    template.0["Parameters"][parameter] = mapping([
        ("Type", "String".into()),
        ("NoEcho", true.into()),
        ("MinLength", 1.into()),
        (
            "Description",
            format!("The secret that the settings read from the variable {name}.").into(),
        ),
    ]);
    Ok(())
}
