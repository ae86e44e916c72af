//! Tests of the mistakes in a dataset's kinds.

use crate::{
    map::StoredKey,
    settings::{Settings, tests::mistake_in},
};

fn kind(name: &str, (partition, sort): (&str, &str), settings: &str) -> String {
    format!(
        "[datasets.d.items.{name}]
        partition_key = {{ name = 'pk', value = '{partition}' }}
        sort_key = {{ name = 'sk', value = '{sort}' }}
        {settings}\n"
    )
}

fn family(parent: (&str, &str), child: (&str, &str), settings: &str) -> String {
    let reads = "child_of = 'order'\neach = '/lines'
        fields.order = { type = 'string', parent = '/id' }
        fields.buyer = { type = 'string', parent = '/customer' }";
    kind("order", parent, "") + &kind("line", child, &format!("{reads}\n{settings}"))
}

#[track_caller]
fn assert_refused(text: &str, words: &str) {
    let (_, message) = mistake_in(text);
    assert!(message.contains(words), "{text}: {message}");
}

#[test]
fn kinds_in_one_table_need_keys_that_cannot_be_equal() {
    let both = |ours, theirs| kind("a", ours, "") + &kind("b", theirs, "");
    for (ours, theirs) in [
        (("{id}", "A"), ("{id}", "A")),
        (("{id}", "A"), ("{id}", "{n}")),
        (("A{id}", "-"), ("AB{id}", "-")),
        (("{id}x", "-"), ("{id}xy", "-")),
        (("{id}#A", "-"), ("{id}:B", "-")),
    ] {
        assert_refused(&both(ours, theirs), "could collide");
        let elsewhere = both(ours, theirs) + "table = 'other'\nwrite = 'replace'";
        assert!(Settings::parse("test", &elsewhere).is_ok());
    }
    assert!(Settings::parse("test", &both(("{id}", "O#{n}"), ("{id}", "O#{n}#NOTE"))).is_ok());
    let cased =
        both(("{id}", "a"), ("{id}", "A")).replace("value = 'A'", "value = 'A', case = 'lower'");
    assert_refused(&cased, "could collide");
}

#[test]
fn a_child_lies_in_its_parents_partition_under_a_prefix_of_that_one_parent() {
    let own = ("O#{id}", "ORDER");
    let shared = ("C#{customer}", "O#{id}");
    for (parent, child, words) in [
        (own, ("O#{id}", "L#{n}"), "outside its parent's partition"),
        (own, ("L#{order}", "L#{n}"), "outside its parent's partition"),
        (own, ("O#{buyer}", "L#{n}"), "outside its parent's partition"),
        (own, ("O#{order}", "{n}"), "could collide"),
        (own, ("O#{order}", "OR{n}#X"), "could collide"),
        (own, ("O#{order}", "LINE"), "this same sort key"),
        (shared, ("C#{buyer}", "L#{n}"), "would share their children"),
        (shared, ("C#{buyer}", "L#{n}#{order}"), "would share their children"),
    ] {
        assert_refused(&family(parent, child, ""), words);
    }
}

#[test]
fn the_keys_of_a_parent_and_its_children_follow_from_each_other() {
    let text = family(("C#{customer}", "O#{id}#HEAD"), ("C#{buyer}", "L#{order}#{n}"), "");
    let (_, dataset) = std::sync::Arc::into_inner(Settings::parse("test", &text).unwrap().datasets)
        .unwrap()
        .pop_first()
        .unwrap();
    let schema = &dataset.schema;
    let key = |sort: &str| {
        schema.key_from(&StoredKey::InTheDatasetsTable(vec!["C#c".into(), sort.into()]))
    };

    let parent = key("L#7#a#b").unwrap().parent(schema).unwrap();

    assert_eq!(parent.text(), ["C#c", "O#7#HEAD"]);
    assert_eq!(parent.children_prefix(&parent.kind.children[0]).unwrap(), "L#7#");
    assert!(key("O#7#8#HEAD").unwrap().children_prefix(&parent.kind.children[0]).is_err());
    assert!(key("NOTE").is_none());
}

#[test]
fn a_child_takes_none_of_its_parents_settings() {
    let with = |settings| family(("O#{id}", "ORDER"), ("O#{order}", "L#{n}"), settings);
    for setting in ["table = 'other'", "write = 'merge'", "only = 'new'", "version = 'n'"] {
        assert_refused(&with(setting), "a child takes no");
    }
    assert_refused(&format!("[datasets.d]\nonly = 'new'\n{}", with("")), "the parent has `only`");
    assert_refused(
        &format!("[datasets.d]\nsnapshot.scope = 'dataset'\n{}", with("")),
        "several kinds",
    );
    assert_refused(&with("").replace("child_of = 'order'", "child_of = 'oder'"), "no kind `oder`");
    assert_refused(&with("").replace("child_of = 'order'", ""), "name their parent");
    assert_refused(&with("").replace("each = '/lines'", ""), "needs `each`");
}

#[test]
fn a_when_that_nothing_can_fit_is_refused_with_its_reason() {
    let with = |dataset: &str, when: &str| {
        format!("[datasets.d]\n{dataset}\n{}", kind("a", ("{id}", "A"), &format!("when = {when}")))
    };
    let is_x = "{ field = 't', in = ['x'] }";
    for (dataset, when, words) in [
        ("fields.t.type = 'integer'", is_x, "can never have this value"),
        ("fields.t = { type = 'string', one_of = ['y'] }", is_x, "no such value"),
        ("fields.t = { type = 'string', value = 'y' }", is_x, "no such value"),
        (
            "fields.t = { type = 'string', one_of = ['x'] }",
            "{ field = 't', not_in = ['x'] }",
            "no such value",
        ),
        ("skip_when = { field = 't', in = ['x'] }", is_x, "skips every record"),
        ("skip_when = { field = 't', not_in = ['y'] }", is_x, "skips every record"),
        ("", "{ field = 'id', is_set = false }", "always has a value"),
        ("", "{ field = 't', in = [] }", "at least one value"),
    ] {
        assert_refused(&with(dataset, when), words);
    }
    assert_refused(
        &(with("", is_x) + "delete_when = { field = 't', in = ['y'] }"),
        "can be a delete",
    );
    assert!(
        Settings::parse("test", &with("skip_when = { field = 't', in = ['y'] }", is_x)).is_ok()
    );
}
