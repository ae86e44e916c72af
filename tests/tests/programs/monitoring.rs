//! Tests that the template's alarms, log groups, policies and tables suit CloudFormation's rules.

use forebay_tests::policy::TEMPLATE;
use serde_yaml_ng::Value;

/// Returns a number in the template, or the default of the parameter that the value refers to.
fn by_default(value: &Value) -> u64 {
    let value = value.as_str().map_or(value, |name| &TEMPLATE["Parameters"][name]["Default"]);
    value.as_u64().unwrap_or_else(|| panic!("{value:?} is no number"))
}

#[test]
fn an_alarm_on_missing_data_waits_for_a_whole_window_in_a_new_stack() {
    let resources = TEMPLATE["Resources"].as_mapping().unwrap().values();
    let alarms = resources.map(|resource| &resource["Properties"]);
    let mut watched = Vec::new();
    for alarm in alarms.filter(|alarm| alarm["TreatMissingData"] == "breaching") {
        let window = by_default(&alarm["Period"]) * by_default(&alarm["EvaluationPeriods"]);
        let minutes = by_default(&alarm["WarmUpConfiguration"]["WarmUpPeriodDurationInMinutes"]);
        assert!(minutes * 60 >= window, "{alarm:?}");
        watched.push(alarm["MetricName"].as_str().unwrap());
    }
    // A schedule that never runs sends no data, so these two alarms must treat missing data as a
    // breach.
    assert_eq!(watched, ["ProcessRuns", "RetryRuns"]);
}

#[test]
fn the_api_logs_to_a_group_that_needs_no_entry_in_the_accounts_log_policy() {
    let resources = &TEMPLATE["Resources"];
    let arn = resources["Api"]["Properties"]["AccessLogSettings"]["DestinationArn"].as_str();
    let group = &resources[arn.unwrap().trim_end_matches(".Arn")]["Properties"];

    assert!(group["LogGroupName"].as_str().unwrap().starts_with("/aws/vendedlogs/"));
    assert_eq!(group["RetentionInDays"], "LogDays");
}

fn resources_of_type(kind: &str) -> Vec<&'static Value> {
    let resources = TEMPLATE["Resources"].as_mapping().unwrap().values();
    resources.filter(|resource| resource["Type"] == kind).collect()
}

#[test]
fn no_policy_is_of_the_type_that_may_need_the_capability_for_named_resources() {
    assert_eq!(resources_of_type("AWS::IAM::RolePolicy").len(), 0);
}

#[test]
fn both_tables_are_protected_from_deletion_and_no_rollback_tries_to_delete_them() {
    let tables = resources_of_type("AWS::DynamoDB::Table");
    assert_eq!(tables.len(), 2);
    for table in tables {
        assert_eq!(table["Properties"]["DeletionProtectionEnabled"], true);
        assert_eq!(table["DeletionPolicy"], "Retain");
    }
}

#[test]
fn expiry_can_be_turned_off_under_the_same_attribute() {
    let expiry = &TEMPLATE["Resources"]["DataTable"]["Properties"]["TimeToLiveSpecification"][1];
    assert_eq!([&expiry["AttributeName"], &expiry["Enabled"]], ["TtlAttribute", "TtlEnabled"]);
}
