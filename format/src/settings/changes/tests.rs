use crate::settings::Settings;

const DEPLOYED: &str = "
[datasets.d]
partition_key = { name = 'pk', value = 'S#{seller}#{code}' }
sort_key = { name = 'sk', value = '{time}#{size}' }
version = ['updated', 'step']
write = 'patch'
fields.seller = { type = 'string', meta = 'sender' }
fields.code = { type = 'string', value = 'C-{sku}' }
fields.sku = { type = 'string', from = ['/sku'] }
fields.time = { type = 'timestamp', truncate = 'millisecond' }
fields.size = { type = 'integer', map = { S = 1 } }
fields.updated = { type = 'timestamp' }

[senders.acme]
webhook_secrets = [{ env = 'A' }]
datasets = ['d']
";

const SORT_KEY: &str = "sort_key = { name = 'sk', value = 'X' }\n";

/// Returns each change as a line, which starts with `!` if the change is breaking.
fn changes(deployed: &str, new: &str) -> Vec<String> {
    let [deployed, new] = [deployed, new].map(|text| Settings::parse("test", text).unwrap());
    let changes = new.changes_from(&deployed, "Own").into_iter();
    changes
        .map(|change| {
            format!("{}{}", if change.is_breaking { "!" } else { "" }, change.description)
        })
        .collect()
}

fn after_edit(from: &str, to: &str) -> Vec<String> {
    assert!(DEPLOYED.contains(from), "{from}");
    changes(DEPLOYED, &DEPLOYED.replace(from, to))
}

#[test]
fn whatever_gives_a_row_another_key_or_a_lower_rank_is_breaking() {
    for (from, to, expected) in [
        ("'S#", "'SELLER#", "the key `pk` changes, through its `value`"),
        (
            "{time}#{size}",
            "{size}#{time}",
            "the key `sk` changes, through what the field `size` reads",
        ),
        (
            "sort_key = { name = 'sk'",
            "table = 'Own'\nsort_key = { name = 'SK'",
            "the keys' names or types",
        ),
        ("{code}' }", "{code}', case = 'lower' }", "through its `case`"),
        ("'C-", "'D-", "through the `value` of the field `code`"),
        ("['/sku']", "['/ean', '/sku']", "through what the field `sku` reads"),
        ("'string', from", "'integer', from", "through the `type` of the field `sku`"),
        ("['/sku']", "['/sku'], pad = 8", "through the `pad` of the field `sku`"),
        ("['/sku']", "['/sku'], trim = true", "through the `trim` of the field `sku`"),
        ("'millisecond'", "'microsecond'", "through the `truncate` of the field `time`"),
        ("'millisecond'", "'millisecond', format = 'epoch_millis'", "the `format` of"),
        ("'millisecond'", "'millisecond', parse = 'epoch_millis'", "the `parse` of"),
        ("S = 1", "S = 2", "through the `map` of the field `size`"),
        ("write =", "table = 'Other'\nwrite =", "the table changes from Own to Other"),
        ("version = ['updated', 'step']", "", "`version` is removed"),
        (", 'step']", "]", "`version` loses a field"),
        ("'step'", "'serial'", "`version` changes, through what the field `serial` reads"),
        ("'timestamp' }", "'string' }", "`version` changes, through the `type` of"),
        ("'timestamp' }", "'timestamp', add = '-1h' }", "`version` changes, through the `add` of"),
        ("'patch'", "'replace'", "`write` becomes \"replace\""),
        ("senders.acme", "senders.acme2", "the sender `acme` is removed or renamed"),
        ("datasets = ['d']", "datasets = []", "the sender `acme` may no longer use it"),
        (
            "datasets =",
            "decimal_separator = ','\ndatasets =",
            "`decimal_separator`, in the field `size`",
        ),
    ] {
        let found = after_edit(from, to);
        let first = found.first().map_or("", String::as_str);
        assert!(first.starts_with('!') && first.contains(expected), "{to}: {found:?}");
    }
}

#[test]
fn what_leaves_keys_and_ranks_alone_is_listed_and_is_not_breaking() {
    for (from, to, expected) in [
        ("write =", "fields.note = { type = 'string' }\nwrite =", "the field `note` is added"),
        ("write =", "fields.step = { type = 'integer' }\nwrite =", "the field `step` is added"),
        ("['/sku']", "['/sku', '/Article'], pattern = 'A.*'", "the field `sku` changes"),
        ("S = 1", "S = 1, M = 2", "the field `size` changes"),
        ("'timestamp' }", "'timestamp', format = 'epoch_millis' }", "the field `updated` changes"),
        ("'step']", "'step', 'line']", "`version` gains a field"),
        ("write =", "csv.delimiter = ';'\nwrite =", "`csv` is added"),
    ] {
        assert_eq!(after_edit(from, to), [expected]);
    }
    assert_eq!(after_edit("write =", "# A comment.\ntable = 'Own'\nwrite ="), [""; 0]);
}

#[test]
fn with_a_default_in_a_key_it_matters_when_the_default_is_taken() {
    let deployed = DEPLOYED.replace("['/sku']", "['/sku'], default = 'none'");
    for (from, to) in [
        ("['/sku']", "['/sku', '/Article']"),
        (", default = 'none'", ""),
        ("write =", "null_values = ['NA']\nwrite ="),
    ] {
        let found = changes(&deployed, &deployed.replace(from, to));
        assert!(found[0].starts_with("!the key `pk` changes"), "{to}: {found:?}");
    }
}

#[test]
fn declaring_the_field_of_a_number_key_as_a_number_changes_no_key() {
    let deployed = "[datasets.d]\ntable = 'Other'\nwrite = 'replace'
        partition_key = { name = 'pk', value = '{id}', type = 'number' }\n";
    let declared = format!("{deployed}fields.id = {{ type = 'integer' }}");
    assert_eq!(changes(deployed, &declared), ["the field `id` is added"]);
}

#[test]
fn children_from_another_list_are_other_children() {
    let deployed = include_str!("../../../../docs/examples/shopify-orders.toml");
    let found = changes(deployed, &deployed.replace("\"/line_items\"", "\"/refunds\""));
    assert_eq!(found, ["!in the kind `line`, `each` changes"]);
}

#[test]
fn a_dataset_with_the_same_items_under_another_name_is_renamed() {
    let dataset = |name: &str, key: &str| {
        format!(
            "[datasets.{name}]\npartition_key = {{ name = 'pk', value = '{key}#{{id}}' }}\n{SORT_KEY}"
        )
    };
    assert_eq!(changes(&dataset("a", "A"), &dataset("b", "A")), ["!the dataset is renamed to `b`"]);
    assert_eq!(
        changes(&dataset("a", "A"), &dataset("b", "B")),
        ["!the dataset is removed", "the dataset is added"]
    );
}

#[test]
fn kinds_are_matched_by_their_items_and_then_by_their_names() {
    let kind = |name: &str, key: &str| {
        format!(
            "[datasets.d.items.{name}]\npartition_key = {{ name = 'pk', value = '{key}#{{id}}' }}\n{SORT_KEY}"
        )
    };
    let plain = &kind("a", "A").replace(".items.a", "");
    let both = kind("a", "A") + &kind("b", "B");
    assert_eq!(changes(plain, &both), ["the kind `b` is added"]);
    assert_eq!(changes(&both, &(kind("b", "A") + &kind("c", "B"))), [""; 0]);
    assert_eq!(changes(&both, &kind("b", "B")), ["!the kind `a` is removed"]);
    assert_eq!(
        changes(&both, &(kind("a", "A") + &kind("b", "C"))),
        ["!in the kind `b`, the key `pk` changes, through its `value`"]
    );
}
