//! Tests of the mistakes that checking the settings finds.

use super::{Environment, Settings, SettingsError};

/// This has three lines, so a setting that is added to it is on line 4.
const DATASET: &str = "[datasets.d]
partition_key = { name = 'pk', value = '{id}' }
sort_key = { name = 'sk', value = 'ITEM' }
";

/// Returns the line and the message of the mistake in `text`.
pub(super) fn mistake_in(text: &str) -> (usize, String) {
    match Settings::parse("test", text) {
        Err(SettingsError::Invalid { line, message, .. }) => (line, message),
        other => panic!("no mistake was found in {text}: {other:?}"),
    }
}

/// Asserts that each setting, when it is added to a valid dataset, is refused with these words.
fn assert_refused(cases: &[(&str, &str)]) {
    for (setting, words) in cases {
        let (line, message) = mistake_in(&format!("{DATASET}{setting}"));
        assert!(message.contains(words), "{setting}: {message}");
        assert_eq!(line, 4, "{setting}");
    }
}

#[test]
fn a_mistake_in_a_field_is_reported_at_its_line() {
    assert_refused(&[
        ("fields.a = { type = 'string', from = '/a', param = 'a' }", "has one source"),
        ("fields.a = { type = 'string', from = 'a' }", "starts with a slash"),
        ("fields.a = { type = 'string', value = 'x{a}' }", "built from itself"),
        ("fields.a = { type = 'string', value = 'x{' }", "a brace stands alone"),
        ("fields.a = { type = 'string', timezone = 'UTC' }", "only a timestamp"),
        ("fields.a = { type = 'string', currency = '$' }", "only a number"),
        ("fields.a = { type = 'number', default = 'x' }", "default does not fit"),
        ("fields.a = { type = 'number', min = 2, max = 1 }", "`min` is over `max`"),
        ("fields.a = { type = 'string', pattern = 'a)(b' }", "not a regular expression"),
        ("fields.a = { type = 'string', header = 'X-Api-Key' }", "holds a credential"),
        ("fields.a = { type = 'string', envelope = '/a' }", "set the dataset's `records`"),
        ("fields.pk = { type = 'string' }", "both a key attribute and another field"),
        ("fields.a = { type = 'string', once = true }", "replaces the whole item"),
        ("fields.a = { type = 'number', case = 'lower' }", "only a string"),
        ("fields.a = { type = 'boolean', pad = 2 }", "takes `pad`"),
        ("fields.a = { type = 'integer', pad = 0 }", "a width from 1"),
        ("fields.a = { type = 'string', parse = 'json' }", "only `json` or a set"),
        ("fields.a = { type = 'binary', split = ',' }", "declare a `binary_set`"),
        ("fields.a = { type = 'map' }", "built from its own `fields`"),
        ("fields.a = { type = 'json', fields.b.type = 'string' }", "only a map has `fields`"),
        ("fields.a = { type = 'string', parent = '/a' }", "a kind with `child_of`"),
    ]);
}

#[test]
fn a_mistake_in_a_dataset_is_reported_at_its_line() {
    assert_refused(&[
        ("verison = 'v'", "unknown field"),
        ("table = 'mine'", "needs `write`"),
        ("write = 'merge'", "owns only its declared fields"),
        ("version = 'v'\nfields.v.type = 'string'", "has no order"),
        ("expect_every = '10s'", "a minute or more"),
        ("retry_after = ['1h', '1m']", "each greater than the last"),
        ("only = 'new'\ndelete_when = { field = 'op', in = ['d'] }", "depends on the order"),
        (
            "only = 'new'\nsnapshot = { scope = 'dataset', senders = ['default'] }",
            "depends on the order",
        ),
        ("remember_deletes = '5d'", "needs `delete_when`"),
        ("question.key = 'Which?'", "a question is open"),
    ]);
}

#[test]
fn a_row_that_lacks_a_field_can_never_be_a_delete() {
    assert_refused(&[
        ("delete_when = { field = 'op', is_set = false }", "would be a delete"),
        (
            "delete_when = { field = 'op', in = ['d'] }
             fields.op = { type = 'string', default = 'd' }",
            "would be a delete",
        ),
    ]);
}

#[test]
fn a_snapshot_must_not_reach_the_items_of_other_senders() {
    assert_refused(&[
        ("snapshot = { scope = 'dataset' }", "all senders share this scope"),
        ("snapshot = { scope = 'partition' }", "can differ from row to row"),
        ("snapshot = { scope = 'dataset', senders = ['nobody'] }", "there is no sender"),
        ("snapshot = { scope = 'dataset', senders = ['default'], max_deleted = '101%' }", "100"),
    ]);
}

#[test]
fn the_fields_in_a_key_need_a_separator() {
    let (line, message) = mistake_in(&DATASET.replace("{id}", "{a}{b}"));
    assert_eq!(line, 2);
    assert!(message.contains("`a` and `b` touch"), "{message}");
}

#[test]
fn two_datasets_share_a_table_only_if_their_keys_cannot_be_equal() {
    let other = DATASET.replace("datasets.d", "datasets.e");
    assert!(mistake_in(&format!("{DATASET}{other}")).1.contains("share a table"));
    assert!(Settings::parse("test", &format!("{DATASET}{}", other.replace("ITEM", "E"))).is_ok());
}

#[test]
fn two_senders_share_keys_only_if_the_dataset_says_so() {
    let senders = "senders.a.datasets = ['d']\nsenders.b.datasets = ['d']\n";
    let text = format!("{senders}{DATASET}inbox = true\n");
    assert!(mistake_in(&text).1.contains("keys do not hold the sender"));
    assert!(Settings::parse("test", &format!("{text}shared_keys = true")).is_ok());
}

#[test]
fn a_sender_needs_a_way_to_authenticate() {
    assert_refused(&[("[senders.a]\ndatasets = ['d']", "cannot authenticate")]);
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let with_bucket = |bucket| {
        let pairs =
            [("FOREBAY_BUCKET", bucket), ("FOREBAY_TABLE", "t"), ("FOREBAY_STATE_TABLE", "s")];
        Environment::from_variables(pairs.map(|(name, value)| (name.into(), value.into())))
    };
    assert!(with_bucket("b").is_ok());
    assert!(matches!(with_bucket(""), Err(SettingsError::Variable { name: "FOREBAY_BUCKET", .. })));
}
