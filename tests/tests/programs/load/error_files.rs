//! Tests that a load's rejected rows can be corrected and loaded.

use serde_json::json;

use super::table::*;

const LOAD: &str = "load a.csv --table Products --key sku=P#{code} --type price=number -y";
const FILE: &str = "code,price,size\n007,1.5,XL\n008,2.5O,42\n009,3,M\n";

fn corrected(shop: &Shop, name: &str) -> String {
    String::from_utf8(shop.read(name)).unwrap().replace("2.5O", "2.5")
}

#[tokio::test]
async fn an_error_file_is_loaded_with_its_originals_keys_and_types_under_any_name() {
    let shop = Shop::new().await;
    shop.write("a.csv", FILE);

    shop.forebay(LOAD).await.exits(3).says("line 3").says("Correct the rows in a.errors.csv");
    shop.write("fixed.csv", corrected(&shop, "a.errors.csv"));
    shop.write("elsewhere/fixed.csv", corrected(&shop, "a.errors.csv"));
    shop.forebay("load elsewhere/fixed.csv -y --table Products").await.exits(1).says("not beside");
    shop.forebay("load a.errors.csv -y").await.exits(3).says("a.errors-2.csv");
    shop.forebay("load fixed.csv -y").await.exits(0).says("1 written");

    let item = json!({"code": "008", "price": {"N": "2.5"}, "size": "42"});
    assert_eq!(shop.items().await["P#008"], item);
    assert_eq!(shop.unfinished_loads(), 0);
}

#[tokio::test]
async fn an_error_file_does_not_go_to_another_table_or_ignore_a_flag() {
    let (shop, other) = (Shop::new().await, Shop::new().await);
    shop.write("a.csv", FILE);
    shop.forebay(LOAD).await.exits(3);
    shop.write("a.errors.csv", corrected(&shop, "a.errors.csv"));

    let elsewhere = format!("load a.errors.csv -y --endpoint-url {}", other.url);
    shop.forebay(&elsewhere).await.exits(1).says("went to another table named Products");
    shop.forebay("load a.errors.csv -y --write replace").await.exits(1).says("leave out");
    shop.forebay(&LOAD.replace("a.csv", "a.errors.csv")).await.exits(0).says("1 written");

    assert_eq!(other.items().await.len(), 0);
}

#[tokio::test]
async fn a_correction_does_not_overwrite_a_later_load() {
    let shop = Shop::new().await;
    shop.write("a.csv", FILE);
    shop.forebay(LOAD).await.exits(3);
    shop.write("a.csv", FILE.replace("2.5O", "7"));
    shop.forebay(LOAD).await.exits(0);
    shop.write("a.errors.csv", corrected(&shop, "a.errors.csv"));

    shop.forebay("load a.errors.csv -y").await.exits(0).says("1 superseded");

    assert_eq!(shop.items().await["P#008"]["price"], 7);
}

#[tokio::test]
async fn rejected_json_comes_back_as_json() {
    let shop = Shop::new().await;
    shop.write(
        "a.json",
        r#"{"data":[{"sku":"a","price":1},{"sku":"b","price":"2.5O","tags":["x"]}]}"#,
    );

    let ran = shop.forebay("load a.json --table Products --type price=number -y").await;
    ran.exits(3).says("Correct the records in a.errors.jsonl");
    shop.write("a.errors.jsonl", corrected(&shop, "a.errors.jsonl"));
    shop.forebay("load a.errors.jsonl -y").await.exits(0);

    assert_eq!(shop.items().await["b"], json!({"price": {"N": "2.5"}, "tags": ["x"]}));
}

#[tokio::test]
async fn rejected_rows_are_kept_until_their_file_can_be_written() {
    let shop = Shop::new().await;
    shop.write("a.csv", FILE);
    shop.write("mine.toml", "# Not Forebay's.");

    shop.forebay(&format!("{LOAD} --errors a.csv")).await.exits(1).says("would overwrite");
    shop.forebay(&format!("{LOAD} --errors mine.csv")).await.exits(1).says("overwrite mine.toml");
    shop.write("customers.csv", "");
    shop.forebay(&format!("{LOAD} --errors customers.csv")).await.exits(1).says("would overwrite");
    shop.forebay(&format!("{LOAD} --errors no/bad.csv")).await.exits(1).says("they are kept");
    shop.react(|call| if call.rows > 0 { Reaction::Deny } else { Reaction::Pass });
    shop.forebay(&format!("{LOAD} --errors bad.csv")).await.exits(3).says("2 written, 1 rejected");

    assert!(corrected(&shop, "bad.csv").contains("2.5,42"));
    assert_eq!(shop.unfinished_loads(), 0);
}

#[tokio::test]
async fn a_check_names_the_flag_that_lifts_it() {
    let shop = Shop::new().await;
    shop.write("a.csv", "sku,price\na,007\n");
    let command = "load a.csv --table Products --type price=number -y";

    let ran = shop.forebay(command).await.exits(3).says("--allow leading_zeros");
    assert!(!ran.stdout.contains("redrive"), "{ran:?}");
    shop.forebay(&format!("{command} --allow leading_zeros")).await.exits(0);

    assert_eq!(shop.items().await["a"], json!({"price": 7}));
}
