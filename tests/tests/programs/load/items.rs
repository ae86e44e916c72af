//! Tests of the items that a load writes, and of its preview and its questions.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use forebay_tests::{gzip, repository};
use serde_json::{Value, json};

use super::table::*;
use crate::harness::*;

#[tokio::test]
async fn the_guides_example_runs_as_its_page_says() {
    let page = std::fs::read_to_string(repository("docs/guides/load-a-file.md")).unwrap();
    let between = |start, end| page.split_once(start).unwrap().1.split_once(end).unwrap().0;
    let mut dev = Dev::idle(&settings("")).await;
    dev.export_variables();
    dev.write("products.csv", between("<<'END'\n", "END\n"));
    let command = between("END\nforebay ", "\n").replace('\'', "");

    let declined = dev.forebay_at_a_terminal(&command, "n\n").await;
    declined.exits(1).says(between("```text\n", "```")).says("less than $0.01");
    assert_eq!(dev.item_count().await, 0);
    dev.forebay_at_a_terminal(&command, "y\n").await.exits(0).says("forebay: 2 written");

    let item = &dev.stores.items().await["PRODUCT#007/ITEM"];
    assert_eq!((&item["sku"], &item["price"]), (&json!("007"), &json!({"N": "24.9"})));
}

#[tokio::test]
async fn only_limits_a_load_and_a_set_in_the_table_is_a_question() {
    let shop = Shop::new().await;
    shop.put(json!({"sku": {"S": "a"}, "tags": {"SS": ["old"]}})).await;
    shop.write("tags.csv", "sku,tags\na,x; y\nb,z\n");
    let load = "load tags.csv --table Products --yes --type tags=string_set";

    shop.forebay("load tags.csv --table Products --yes").await.exits(1).says("tags=string_set");
    shop.forebay(load).await.exits(1).says("tags.split=");
    let load = format!("{load} --answer tags.split=;");
    shop.forebay(&format!("{load} --only existing")).await.exits(0).says("1 written, 1 skipped");
    assert_eq!(json!(shop.items().await), json!({"a": {"tags": {"SS": ["x", "y"]}}}));
    shop.write("tags.csv", "sku,tags\na,other\nb,z\n");
    shop.forebay(&format!("{load} --only new")).await.exits(0).says("1 written, 1 skipped");

    let items = shop.items().await;
    assert_eq!(
        [&items["a"]["tags"], &items["b"]["tags"]],
        [&json!({"SS": ["x", "y"]}), &json!({"SS": ["z"]})]
    );
}

#[tokio::test]
async fn every_format_and_standard_input_give_the_same_items() {
    let csv = "sku,price,name\n007,0.75,Kettle\n";
    let record = r#"{"sku":"007","price":0.75,"name":"Kettle"}"#;
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet().write_row(0, 0, ["SKU", "price", "name"]).unwrap();
    sheet.write_row(1, 0, ["007", "", "Kettle"]).unwrap().write(1, 1, 0.75).unwrap();
    let files: [(&str, Vec<u8>); 6] = [
        ("a.csv", csv.into()),
        ("a.csv.gz", gzip(csv.as_bytes())),
        ("a.jsonl", record.into()),
        ("a.json", format!(r#"{{"data":[{record}]}}"#).into()),
        ("a.xlsx", workbook.save_to_buffer().unwrap()),
        ("-", Vec::new()),
    ];

    for (name, content) in files {
        let shop = Shop::new().await;
        shop.write(name, content);

        shop.forebay_with_input(&format!("load {name} --table Products -y"), csv).await.exits(0);

        let expected = json!({"007": {"price": {"N": "0.75"}, "name": "Kettle"}});
        assert_eq!(json!(shop.items().await), expected, "{name}");
        assert_eq!(shop.unfinished_loads(), 0);
    }
}

#[tokio::test]
async fn a_parquet_file_keeps_its_types() {
    use forebay_tests::parquet_files::{Values, file, required, texts};
    let shop = Shop::new().await;
    let columns = [texts(["007"]), Values::Integers(vec![75]), texts([b"ab"])];
    let fields =
        "required binary sku (STRING); required int64 price (DECIMAL(9,2)); required binary photo;";
    shop.write("a.parquet", file(fields, columns.map(required).into()));

    // The second load finds binary in the table, which is no reason for a question.
    for _ in 0..2 {
        shop.forebay("load a.parquet --table Products -y").await.exits(0);
    }

    assert_eq!(
        json!(shop.items().await),
        json!({"007": {"price": {"N": "0.75"}, "photo": {"B": "6162"}}})
    );
}

#[tokio::test]
async fn an_item_keeps_its_other_attributes_unless_it_is_replaced() {
    let shop = Shop::new().await;
    shop.put(json!({"sku": {"S": "p0"}, "price": {"N": "9"}, "stock": {"N": "4"}})).await;
    shop.write("a.csv", products(1));
    shop.write("a.json", r#"{"sku":"p0","price":1,"note":null}"#);

    shop.json("load a.csv --table Products -y").await;
    assert_eq!(shop.items().await["p0"], json!({"price": 0, "stock": 4}));
    shop.json("load a.json --table Products -y --write replace").await;
    assert_eq!(shop.items().await["p0"], json!({"price": 1, "note": null}));
}

#[tokio::test]
async fn a_patch_sets_and_removes_only_what_each_row_names() {
    let shop = Shop::new().await;
    for sku in ["a", "b"] {
        shop.put(json!({"sku": {"S": sku}, "price": {"N": "9"}, "stock": {"N": "4"}})).await;
    }
    shop.write("a.jsonl", "{\"sku\":\"a\",\"price\":1}\n{\"sku\":\"b\",\"stock\":null}\n");

    shop.json("load a.jsonl --table Products -y --write patch").await;

    assert_eq!(
        json!(shop.items().await),
        json!({"a": {"price": 1, "stock": 4}, "b": {"price": 9}})
    );
}

#[tokio::test]
async fn nothing_is_written_in_a_dry_run_or_without_a_yes() {
    let shop = Shop::new().await;
    shop.write("a.csv", products(2000));

    let preview = shop.json("load a.csv --table Products --dry-run").await;
    shop.forebay("load a.csv --table Products").await.exits(1).says("pass --yes");

    assert_eq!((&preview["writeUnits"], &preview["estimatedUsd"]), (&json!(2000), &json!(0.00125)));
    assert_eq!(preview["validation"]["items"][1], json!({"sku": "p1", "price": 1}));
    assert_eq!((shop.items().await.len(), shop.unfinished_loads()), (0, 0));
}

#[tokio::test]
async fn a_yes_answers_no_question_about_types_or_names() {
    let shop = Shop::new().await;
    shop.put(json!({"sku": {"S": "old"}, "size": {"S": "38"}, "name": {"S": "Hat"}})).await;
    shop.write("a.csv", "sku,price,size,Name\na,1.5,40,A\nb,2,42,B\nc,3.5O,44,C\n");
    let answers = ["--type price=number", "--type size=string", "--answer 'Name.name=name'"];

    let refused = shop.forebay("load a.csv --table Products -y").await.exits(1);
    for answer in answers {
        assert!(
            refused.stderr.replace('\'', "").contains(&answer.replace('\'', "")),
            "{refused:?}"
        );
    }
    assert_eq!(shop.items().await.len(), 1);

    let flags = answers.join(" ").replace('\'', "");
    let ran = shop.forebay(&format!("load a.csv --table Products -y {flags}")).await;
    ran.exits(3).says("2 written, 1 rejected");
    assert_eq!(shop.items().await["b"], json!({"price": 2, "size": "42", "name": "B"}));
}

#[tokio::test]
async fn an_index_key_has_the_indexs_type_and_is_never_empty() {
    let shop = Shop::with_table(json!({
        "AttributeDefinitions": [
            {"AttributeName": "sku", "AttributeType": "N"},
            {"AttributeName": "aisle", "AttributeType": "S"},
        ],
        "GlobalSecondaryIndexes": [{
            "IndexName": "ByAisle",
            "KeySchema": [{"AttributeName": "aisle", "KeyType": "HASH"}],
            "Projection": {"ProjectionType": "ALL"},
        }],
    }))
    .await;
    shop.write("a.csv", "sku,aisle\n1,12\n2,\n");

    assert_eq!(shop.json("load a.csv --table Products --dry-run").await["writeUnits"], 4);
    shop.json("load a.csv --table Products -y").await;

    assert_eq!(json!(shop.items().await), json!({"1": {"aisle": "12"}, "2": {}}));
}

#[tokio::test]
async fn saved_settings_can_be_edited_and_used() {
    let shop = Shop::new().await;
    shop.write("a.csv", "sku,price\na,5\nb,1\n");
    shop.json("load a.csv --table Products --dry-run --save-config load.toml").await;
    let saved = String::from_utf8(shop.read("load.toml")).unwrap();
    shop.write("load.toml", saved + "shop = { type = 'string', param = 'shop' }\n");

    shop.json("load a.csv --config load.toml --param shop=north -y").await;

    assert_eq!(shop.items().await["a"], json!({"price": 5, "shop": "north"}));
    let again = shop.forebay("load a.csv --table Products --dry-run --save-config load.toml").await;
    again.exits(1).says("load.toml exists already");
}

#[tokio::test]
async fn a_profile_that_is_named_wins_over_the_shells_keys() {
    let mut shop = Shop::new().await;
    shop.write(".aws/config", "[profile shop]\nregion = eu-west-3\ncredential_process = false\n");
    shop.unset("AWS_REGION");
    shop.write("a.csv", products(1));
    let command = "load a.csv --table Products --dry-run --profile shop";

    shop.forebay(command).await.exits(1).says("cannot get AWS credentials");
    let keys = "aws_access_key_id = own\naws_secret_access_key = own\n";
    shop.write(".aws/config", format!("[profile shop]\nregion = eu-west-3\n{keys}"));
    shop.forebay(command).await.exits(0).says("in eu-west-3");
}

#[tokio::test]
async fn the_guides_policy_has_exactly_the_actions_that_a_load_uses() {
    let shop = Shop::new().await;
    let used = Arc::new(Mutex::new(BTreeSet::new()));
    let seen = used.clone();
    shop.react(move |call| {
        let action = match call.operation.as_str() {
            "BatchExecuteStatement" if call.body.contains("INSERT INTO") => "PartiQLInsert",
            "BatchExecuteStatement" => "PartiQLUpdate",
            other => other,
        };
        seen.lock().unwrap().insert(format!("dynamodb:{action}"));
        Reaction::Pass
    });
    shop.write("a.csv", products(60));

    for _ in 0..2 {
        shop.json("load a.csv --table Products -y").await;
    }

    let page = std::fs::read_to_string(repository("docs/guides/load-a-file.md")).unwrap();
    let policy = page.split_once("```json").unwrap().1.split_once("```").unwrap().0;
    let listed = serde_json::from_str::<Value>(policy).unwrap()["Action"].clone();
    assert_eq!(*used.lock().unwrap(), serde_json::from_value(listed).unwrap());
}

#[tokio::test]
#[ignore = "needs ../shared"]
async fn a_real_files_values_are_all_read_back() {
    let path = repository("../shared/data/nyc_airport_weather_hourly.csv");
    let shop = Shop::new().await;

    let key = "sku={origin}#{time_hour}";
    shop.json(&format!("load {} --table Products --key {key} -y", path.display())).await;

    let (items, file) = (shop.items().await, std::fs::read_to_string(path).unwrap());
    let rows = Vec::from_iter(file.lines().map(|line| Vec::from_iter(line.split(','))));
    assert_eq!(items.len(), 16_000);
    let number = |text: &str| text.parse::<bigdecimal::BigDecimal>().unwrap();
    for row in &rows[1..] {
        let item = &items[&format!("{}#{}", row[0], row[14])];
        for (name, cell) in rows[0].iter().zip(row) {
            match item.get(name) {
                None => assert_eq!(*cell, "NA"),
                Some(Value::String(text)) => assert!(text == cell && cell.parse::<f64>().is_err()),
                Some(Value::Number(whole)) => assert_eq!(number(&whole.to_string()), number(cell)),
                Some(other) => assert_eq!(number(other["N"].as_str().unwrap()), number(cell)),
            }
        }
    }
}

#[tokio::test]
async fn the_preview_shows_a_value_as_it_will_be_stored() {
    let shop = Shop::new().await;
    shop.write("a.csv", "sku,use\na,Rub into the body daily\n");

    shop.forebay("load a.csv --table Products --dry-run").await.says("Rub into the body daily");
}
