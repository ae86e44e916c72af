//! Tests that a mistake in the settings is reported with its file, its line and a remedy.

use forebay_core::Settings;
use forebay_tests::{DATASET, token_hash};

use crate::support::dataset;

/// Asserts that the settings fail to load, with an error that names the last line containing `at`
/// and includes `remedy`.
#[track_caller]
fn assert_mistake(settings: &str, at: &str, remedy: &str) {
    let error = Settings::parse("my.toml", settings).expect_err(settings).to_string();
    let line = 1 + settings[..settings.rfind(at).unwrap()].matches('\n').count();
    assert!(error.starts_with(&format!("my.toml:{line}: ")), "{error}\n{settings}");
    assert!(error.contains(remedy), "{error}\n{settings}");
}

#[test]
fn a_wrong_dataset_setting_is_found() {
    for (line, remedy) in [
        ("verison = 'rev'", "`version`"),
        ("write = 'upsert'", "`merge`"),
        ("write = 'merge'", "set `unknown_fields`"),
        ("table = 'Orders'", "needs `write`"),
        ("records = 'results'", "\"/results\""),
        ("max_writes_per_second = 0", "nonzero"),
        ("decimal_separator = ';'", "`,`"),
        ("version = 'text'", "declare it a number"),
        ("version = rev", "quoted"),
        ("csv = { delimiter = '\\t' }", "in double quotes"),
        ("csv = { delimiter = '\"' }", "not the quote"),
        ("csv = { delimiter = '\\', escape = 'backslash' }", "or the escape"),
        ("csv = { quote = '“' }", "for no quoting"),
        ("csv = { escape = '\\' }", "`backslash`"),
        ("csv = { header_line = 0 }", "nonzero"),
        ("csv = { skip_rows = 1 }", "`skip_last_rows`"),
        ("bad_lines = 'skip'", "`reject`"),
        ("ignore_warnings = ['footer']", "possible_footer"),
    ] {
        assert_mistake(&dataset(line, "text = { type = 'string' }"), line, remedy);
    }
    assert_mistake(&dataset("write = 'replace'\ntable = 'arn:aws:x'", ""), "table", "not an ARN");
    assert_mistake("", "", "[datasets.NAME]");
    assert_mistake(&DATASET.replace(".d]", ".'a/b']"), "a/b", "letters");
}

#[test]
fn a_wrong_field_is_found() {
    for (line, remedy) in [
        ("v = { type = 'int' }", "`number`"),
        ("v = { type = 'string', form = '/a' }", "`from`"),
        ("v = { type = 'string', from = 'a' }", "\"/a\""),
        ("v = { type = 'string', from = '/a', param = 'a' }", "keep one"),
        ("v = { type = 'string', envelope = '/a' }", "set the dataset's `records`"),
        ("v = { type = 'string', value = '{v}' }", "built from itself"),
        ("v = { type = 'string', value = '{a' }", "{{"),
        ("v = { type = 'number', meta = 'sender' }", "declare that type"),
        ("v = { type = 'number', default = 'x' }", "send digits"),
        ("v = { type = 'number', format = '%Y' }", "change the type"),
        ("v = { type = 'date', timezone = 'UTC' }", "change the type"),
        ("v = { type = 'timestamp', timezone = 'KST' }", "Asia/Seoul"),
        ("v = { type = 'timestamp', truncate = 'week' }", "\"day\""),
        ("v = { type = 'timestamp', add = 'soon' }", "90d"),
        ("v = { type = 'timestamp', parse = 'YYYY-MM-DD' }", "strftime"),
        ("v = { type = 'timestamp', format_timezone = 'UTC' }", "`format`"),
        ("pk = { type = 'string' }", "store = false"),
        ("_forebay_d = { type = 'string' }", "choose another"),
    ] {
        assert_mistake(&dataset("", line), line, remedy);
    }
}

#[test]
fn a_wrong_key_is_found() {
    let computed = dataset("", "k = { type = 'string', value = '{a}{b}' }");
    assert!(Settings::parse("my.toml", &computed).is_ok(), "only keys need separators");
    for (from, to, remedy) in [
        ("{id}", "{a}{b}", "put a separator"),
        ("{id}", "{k}", "`a` and `b` touch"),
        ("{id}", "", "cannot be empty"),
        ("\"pk\"", "\"id\"", "name your own `table`"),
    ] {
        assert_mistake(&computed.replace(from, to), "partition_key", remedy);
    }
    assert_mistake(&DATASET.replace("sort_key", "# sort_key"), "[datasets.d]", "add one");
    let twice = format!("{DATASET}{}", DATASET.replace(".d]", ".e]"));
    assert_mistake(&twice, "[datasets.e]", "different fixed text");
}

#[test]
fn a_wrong_sender_is_found() {
    let token = format!("token_sha256 = ['{}']", token_hash("x"));
    let sender = |name: &str, credentials: &str, dataset: &str| {
        format!("[senders.{name}]\n{credentials}\ndatasets = ['{dataset}']\n")
    };
    for (senders, at, remedy) in [
        (sender("a", "", "d"), "[senders.a]", "give it `token_sha256`"),
        (sender("a", "token_sha256 = ['secret']", "d"), "secret", "forebay token"),
        (sender("a", &token, "nope"), "nope", "name one of this file"),
        (sender("default", &token, "d"), "default", "choose another name"),
        (sender("a", &token, "d") + &sender("b", &token, "d"), "token_sha256", "another sender"),
    ] {
        assert_mistake(&format!("{DATASET}shared_keys = true\n{senders}"), at, remedy);
    }
}

#[test]
fn a_wrong_setting_for_deletes_is_found() {
    let fields = "gone = { type = 'boolean' }\nstate = { type = 'string', default = 'old' }\n\
        label = { type = 'string', value = 'is {state}' }\nnote = { type = 'string' }";
    for (line, remedy) in [
        ("delete_when = { field = 'op' }", "either `in` or `not_in`"),
        ("delete_when = { field = 'op', in = ['d'], not_in = ['c'] }", "either `in` or `not_in`"),
        ("delete_when = { field = 'op', not_in = [] }", "at least one value"),
        ("delete_when = []", "no condition"),
        ("delete_when = [{ field = 'op', equals = 'd' }]", "`not_in`"),
        ("delete_when = { field = 'gone', in = ['maybe'] }", "can never have this value"),
        ("delete_when = { field = 'state', not_in = ['live'] }", "a row that lacks the field"),
        ("delete_when = { field = 'label', in = ['is old'] }", "a row that lacks the field"),
        ("remember_deletes = '45d'", "needs `delete_when`"),
    ] {
        assert_mistake(&dataset(line, fields), line, remedy);
    }
    let settings = "null_values = ['']\ndelete_when = { field = 'note', not_in = [''] }";
    assert_mistake(
        &dataset(settings, fields),
        "delete_when",
        "`null_values` makes this value absent",
    );
    for time in ["1h", "2 months", "forever"] {
        let settings =
            format!("delete_when = {{ field = 'op', in = ['d'] }}\nremember_deletes = '{time}'");
        assert_mistake(&dataset(&settings, ""), "remember_deletes", "like \"45d\"");
    }
}

#[test]
fn a_snapshot_that_cannot_work_or_could_remove_anothers_items_is_found() {
    let fields = "who = { type = 'string', meta = 'sender' }\n\
        shop = { type = 'string', param = 'shop' }\n\
        both = { type = 'string', value = '{who}/{shop}', default = 'none' }\n\
        late = { type = 'string', value = '{shop}/{ts}' }";
    let (own, named) = ("scope = 'partition'", "scope = 'partition', senders = ['default']");
    for (partition, sort, more, snapshot, remedy) in [
        ("{id}", "{ts}", "", named, "`id` can differ from row to row"),
        ("{late}", "{id}", "", named, "`ts` can differ from row to row"),
        ("{who}", "{id}", "version = 'rev'", own, "a snapshot has one version"),
        ("{shop}", "{id}", "", own, "`snapshot.senders`"),
        ("{id}", "{ts}", "", "scope = 'dataset'", "`snapshot.senders`"),
        ("{who}", "{id}", "", "scope = 'dataset', senders = ['default']", "remove another's items"),
        ("{shop}", "{who}/{id}", "", named, "remove another's items"),
        ("{both}", "{id}", "", own, "remove another's items"),
        ("{shop}", "{id}", "", "scope = 'partition', senders = ['nobody']", "no sender `nobody`"),
        ("{shop}", "{id}", "", "scope = 'partition', senders = []", "name a sender"),
        ("{who}", "{id}", "", "scope = 'partition', max_deleted = 20", "like \"20%\""),
        ("{who}", "{id}", "", "scope = 'partition', max_deleted = '120%'", "up to 100"),
        ("{who}", "{id}", "", "scope = 'table'", "`dataset`"),
    ] {
        let settings = dataset(&format!("{more}\nsnapshot = {{ {snapshot} }}"), fields);
        let settings = settings
            .replace("\"{id}\"", &format!("'{partition}'"))
            .replace("\"{ts}\"", &format!("'{sort}'"));
        assert_mistake(&settings, "snapshot =", remedy);
    }
}

#[test]
fn a_step_or_a_rule_that_cannot_work_is_found() {
    for (field, remedy) in [
        ("type = 'string', header = 'Authorization'", "holds a credential"),
        ("type = 'string', header = 'X-API-Key'", "holds a credential"),
        ("type = 'string', header = 'cookie'", "holds a credential"),
        ("type = 'string', header = 'X-Gitlab-Token'", "holds a credential"),
        ("type = 'string', header = 'X-Shopify-Hmac-Sha256'", "holds a credential"),
        ("type = 'string', header = 'X-Mac'", "holds a credential"),
        ("type = 'string', header = 'X-Event: a'", "without spaces"),
        ("type = 'string', header = 'X-Event', from = '/a'", "keep one"),
        ("type = 'string', from = []", "point to a member"),
        ("type = 'string', from = ['/a', 'b']", "\"/b\""),
        ("type = 'string', pattern = '[a-'", "not a regular expression"),
        ("type = 'string', pattern = 'a)|(b'", "not a regular expression"),
        ("type = 'number', min = 2, max = 1.5", "`min` is over `max`"),
        ("type = 'number', min = 'low'", "give a number a number"),
        ("type = 'date', max = 1772359200", "like 2020-01-31"),
        ("type = 'string', min = 1", "change the type"),
        ("type = 'number', max_ahead = '1d'", "change the type"),
        ("type = 'date', max_ahead = '-1d'", "like \"1d\""),
        ("type = 'json', one_of = [1]", "takes no rules"),
        ("type = 'integer', one_of = [1.5]", "has a fraction"),
        ("type = 'string', one_of = []", "add a value"),
        ("type = 'number', min = 1, default = 0", "below the minimum"),
        ("type = 'number', map = { a = 'x' }", "does not fit the field"),
        ("type = 'number', map = { paid.late = 1 }", "in quotes"),
        ("type = 'string', header = 'X_API_KEY'", "holds a credential"),
        ("type = 'number', map = {}", "`map` is empty"),
        ("type = 'string', split = ''", "`split` is empty"),
        ("type = 'date', parse = 'epoch_weeks'", "epoch_days"),
    ] {
        let sender = "[senders.a]\nsignature = { header = 'x-mac' }\n\
            webhook_secrets = [{ env = 'A' }]\ndatasets = ['d']";
        assert_mistake(&(dataset("", &format!("v = {{ {field} }}")) + sender), "v = {", remedy);
    }
    let fields = "list = { type = 'number', split = ',' }\nflag = { type = 'boolean' }\n\
        op = { type = 'string', map = { D = 'delete' } }";
    for (line, remedy) in [
        ("version = []", "1 to 8 fields"),
        ("version = ['n', 'flag']", "`flag` has no order"),
        ("delete_when = { field = 'op', in = ['D'] }", "after its `map`"),
        ("version = 'list'", "so it is a list"),
        ("skip_when = { field = 'list', in = [1] }", "so it is a list"),
        ("skip_when = { field = 'flag' }", "either `in` or `not_in`"),
    ] {
        assert_mistake(&dataset(line, fields), line, remedy);
    }
    assert_mistake(&dataset("", fields).replace("{id}", "{list}"), "partition_key", "it is a list");
}

#[test]
fn an_inbox_role_must_be_one_role_and_have_an_inbox() {
    let settings = |inbox: bool, role: &str| {
        dataset(&format!("inbox = {inbox}"), "")
            + "[senders.a]\ndatasets = ['d']\nwebhook_secrets = [{ env = 'A' }]\n"
            + &format!("inbox_roles = ['{role}']")
    };
    let role = "arn:aws:iam::111122223333:role/";
    for wrong in
        ["*", "arn:aws:iam::111122223333:root", &format!("{role}*"), &format!("{role}${{A}}")]
    {
        assert_mistake(&settings(true, wrong), "inbox_roles", "not the ARN of one IAM role");
    }
    assert_mistake(&settings(false, &format!("{role}a")), "inbox_roles", "set `inbox = true`");
}

#[test]
fn a_signature_that_cannot_work_or_protects_nothing_is_found() {
    let sender = |name: &str, line: &str| {
        format!("[senders.{name}]\nwebhook_secrets = [{{ env = 'A' }}]\ndatasets = ['d']\n{line}\n")
    };
    let described = [
        ("signed = '{timestamp}'", "anyone could change the body"),
        ("signed = '{url}{body}'", "can hold only"),
        ("signed = '{id}{body}'", "say where the headers have it"),
        ("timestamp = { header = 't' }", "not signed"),
        ("signed = '{timestamp}{body}', timestamp = { prefix = 't=' }", "set the `separator`"),
        ("timestamp = { body = '/t', tolerance = '0s' }", "like \"5m\""),
        ("id = { header = 'a', body = '/a' }", "give one of"),
        ("id = { body = 'id' }", "\"/id\""),
        ("separator = ',', prefix = 'v1,'", "holds the `separator`"),
        ("algorithm = 'md5'", "`sha256`"),
        ("encodng = 'hex'", "`encoding`"),
    ];
    let described =
        described.map(|(part, remedy)| (format!("signature = {{ header = 'h', {part} }}"), remedy));
    let others = [
        ("signature = 'Stripe'", "\"stripe\""),
        ("accepted_status = 204", "200 or 202"),
        ("charset = 'ansi'", "windows-1252"),
    ];
    for (line, remedy) in
        described.into_iter().chain(others.map(|(line, remedy)| (line.into(), remedy)))
    {
        assert_mistake(&format!("{DATASET}{}", sender("a", &line)), &line, remedy);
    }
    let token = format!("token_sha256 = ['{}']", token_hash("x"));
    let without_secrets =
        format!("{DATASET}[senders.a]\n{token}\ndatasets = ['d']\nsignature = 'github'");
    assert_mistake(&without_secrets, "signature", "add `webhook_secrets`");

    let sharing =
        |line| format!("{DATASET}shared_keys = true\n{}{}", sender("a", line), sender("b", ""));
    assert_mistake(&sharing("signature = 'github'"), "[senders.b]", "each could send as the other");
}
