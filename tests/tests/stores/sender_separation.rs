//! Tests that no mistake in the settings lets one sender act as another, or change another's items.

use forebay_core::Settings;
use forebay_tests::{App, DATASET, token_hash, vendors::Vendor};

use crate::support::*;

const SECRET: &str = "whsec_c2hhcmVkIHNlY3JldCBmb3IgdGVzdHM=";
const OTHER_SECRET: &str = "whsec_YW5vdGhlciBzZWNyZXQgZm9yIHRlc3Rz";

/// Returns the error that loading the settings causes, or `None` if they load.
fn settings_error(settings: &str) -> Option<String> {
    Settings::parse("my.toml", settings).err().map(|error| error.to_string())
}

/// Returns settings with two senders, whose secrets are in these two environment variables.
fn two_signing_senders(first: &str, second: &str) -> String {
    let sender = |name: &str, variable: &str| {
        format!(
            "[senders.{name}]\ndatasets = ['d']\nwebhook_secrets = [{{ env = '{variable}' }}]\n"
        )
    };
    format!("{DATASET}shared_keys = true\n{}{}", sender("north", first), sender("south", second))
}

#[test]
fn two_senders_may_not_read_their_secrets_from_the_same_place() {
    let error = settings_error(&two_signing_senders("A", "A")).unwrap();
    assert!(error.starts_with("my.toml:9: ") && error.contains("north"), "{error}");
    assert_eq!(settings_error(&two_signing_senders("A", "B")), None);
}

#[tokio::test(start_paused = true)]
async fn a_signature_that_matches_two_senders_is_refused() {
    for (second, status) in [(SECRET, 401), (OTHER_SECRET, 202)] {
        let app =
            App::with_variables(&two_signing_senders("A", "B"), &[("A", SECRET), ("B", second)])
                .await;
        let headers = Vendor::Standard.sign(second, "1", app.clock.now(), ONE_ROW);
        assert_eq!(app.deliver("d/requests", &headers, ONE_ROW).await.status, status);
        app.process().await;
        let senders =
            Vec::from_iter(app.receipts().await.iter().map(|receipt| receipt.sender.to_string()));
        assert_eq!(senders, Vec::from_iter((status == 202).then_some("south")));
    }
}

#[test]
fn two_senders_need_keys_of_their_own_unless_they_are_meant_to_share() {
    let sender = |name: &str| {
        format!("[senders.{name}]\ndatasets = ['d']\ntoken_sha256 = ['{}']\n", token_hash(name))
    };
    let both = sender("north") + &sender("south");
    let error = settings_error(&format!("{DATASET}{both}")).unwrap();
    assert!(error.starts_with("my.toml:2: ") && error.contains("`shared_keys = true`"), "{error}");

    let apart = DATASET.replace("{id}", "{from}#{id}")
        + "fields.from = { type = 'string', meta = 'sender' }\n";
    for settings in [
        apart + &both,
        format!("{DATASET}shared_keys = true\n{both}"),
        format!("{DATASET}{}", sender("north")),
    ] {
        assert_eq!(settings_error(&settings), None);
    }
}

#[test]
fn two_merges_may_not_store_one_attribute_of_the_same_items() {
    let merge = |name: &str, prefix: &str, field: &str| {
        let keys = DATASET
            .replace(".d]", &format!(".{name}]"))
            .replace("{id}", &format!("{prefix}#{{id}}"));
        format!(
            "{keys}write = 'merge'\nunknown_fields = 'drop'\n\
             fields.{field} = {{ type = 'number' }}\n"
        )
    };
    let error = settings_error(&(merge("a", "P", "price") + &merge("b", "P", "price"))).unwrap();
    assert!(error.contains("both merge `price`"), "{error}");
    for other in [merge("b", "P", "stock"), merge("b", "Q", "price")] {
        assert_eq!(settings_error(&(merge("a", "P", "price") + &other)), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stack_refuses_the_tokens_that_the_examples_show() {
    let post = async |token: &str, variables| {
        let sender =
            format!("[senders.s]\ndatasets = ['d']\ntoken_sha256 = ['{}']", token_hash(token));
        let app = App::with_variables(&format!("{DATASET}{sender}"), variables).await;
        let headers = [("authorization", &*format!("Bearer {token}"))];
        app.call("POST", "/v1/datasets/d/requests", &headers, ONE_ROW).await
    };
    for token in ["acme-example-token", "globex-example-token", "local-example-token"] {
        assert_refused(&post(token, &[]).await, 401, "invalid_token", "`forebay token`");
    }
    post("local-example-token", &[("AWS_SAM_LOCAL", "true")]).await.accepted();
    post("acme-example-token-7f3a", &[]).await.accepted();
}
