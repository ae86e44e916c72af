//! Tests that a load which cannot work says why, before it writes anything.

use serde_json::json;

use super::table::*;

async fn assert_refused(shop: &Shop, flags: &str, message: &str) {
    let ran = shop.forebay(&format!("load a.csv -y {flags}")).await.exits(1).says(message);

    assert_eq!(ran.stderr.lines().count(), 1, "{ran:?}");
    assert_eq!((shop.items().await.len(), shop.unfinished_loads()), (0, 0), "{flags}");
}

#[tokio::test]
async fn a_missing_table_region_or_credentials_is_named() {
    let mut shop = Shop::new().await;
    shop.write("a.csv", products(3));

    assert_refused(&shop, "", "name the table with --table").await;
    assert_refused(&shop, "--table Prodcuts", "there is no table Prodcuts in us-east-1 at").await;
    let closed = "--table Products --endpoint-url http://127.0.0.1:9";
    assert_refused(&shop, closed, "could not be reached, in us-east-1 at http://127.0.0.1:9").await;
    shop.unset("AWS_REGION");
    assert_refused(&shop, "--table Products", "pass --region").await;
    shop.unset("AWS_ACCESS_KEY_ID");
    assert_refused(&shop, "--table Products --region eu-west-1", "cannot get AWS credentials")
        .await;
}

#[tokio::test]
async fn a_denied_action_is_named_unless_the_load_can_do_without_it() {
    let shop = Shop::new().await;
    shop.write("a.csv", products(60));
    let deny = |operations: &'static [&str]| {
        shop.react(move |call| {
            if operations.contains(&call.operation.as_str()) {
                Reaction::Deny
            } else {
                Reaction::Pass
            }
        });
    };

    deny(&["DescribeTable"]);
    assert_refused(&shop, "--table Products", "DescribeTable failed: AccessDenied").await;
    deny(&["UpdateItem"]);
    assert_refused(&shop, "--table Products", "UpdateItem failed: AccessDenied").await;
    deny(&["Scan", "BatchExecuteStatement"]);
    shop.forebay("load a.csv -y --table Products").await.exits(0).says("are not compared");
    assert_has_products(&shop, 60).await;
}

#[tokio::test]
async fn a_key_that_the_file_cannot_make_is_named() {
    let numbered =
        json!({"AttributeDefinitions": [{"AttributeName": "sku", "AttributeType": "N"}]});
    let shop = Shop::with_table(numbered).await;
    shop.write("a.csv", "code,price\nA1,5\n");

    for (flags, message) in [
        ("", r#"no column is named like the table's key "sku""#),
        ("--key sku={code}", r#"is a number, but the column "code" has values such as "A1""#),
        ("--key sku={cod}", r#"the file has no column "cod"; name one of "code", "price""#),
        ("--key sku=P{price}", "a number key is one field"),
        ("--key pk={code}", r#"the table has no key "pk""#),
        ("--key sku={price} --type prise=number", r#"no column "prise""#),
    ] {
        assert_refused(&shop, &format!("--table Products {flags}"), message).await;
    }
}

#[tokio::test]
async fn settings_with_deletes_or_with_other_keys_are_refused() {
    let shop = Shop::new().await;
    shop.write("a.csv", products(3));
    let dataset = "[datasets.d]\ntable = 'Products'\nwrite = 'replace'\n\
                   partition_key = { name = 'sku', value = '{sku}' }\n";

    for (setting, message) in [
        ("delete_when = { field = 'op', in = ['d'] }", "only a deployment can remember"),
        (
            "snapshot = { scope = 'dataset', senders = ['default'] }",
            "only a deployment can remember",
        ),
        ("sort_key = { name = 'sk', value = 'A' }", "has the keys sku (string), and the settings"),
    ] {
        shop.write("d.toml", format!("{dataset}{setting}"));
        assert_refused(&shop, "--config d.toml", message).await;
    }
}

#[tokio::test]
async fn a_file_that_is_cut_off_writes_nothing() {
    let shop = Shop::new().await;
    shop.write("a.csv", products(3000) + "\"p3000,1\n");
    shop.write("a.json", r#"[{"sku":"a"},{"sku":"#);
    let dataset = "[datasets.d]\ntable = 'Products'\nwrite = 'replace'\n\
                   partition_key = { name = 'sku', value = '{sku}' }\n";
    shop.write("d.toml", dataset);

    assert_refused(&shop, "--table Products", "quote").await;
    shop.forebay("load a.json --config d.toml -y").await.exits(3).says("Nothing was written");

    assert_eq!((shop.items().await.len(), shop.unfinished_loads()), (0, 0));
}
