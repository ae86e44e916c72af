//! Tests that the template's alarms and log groups let a new stack start without trouble.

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
