use bytes::Bytes;

use super::*;
use crate::{
    infer::{Answers, Inference},
    schema::WriteMode,
};

fn table(key: AttributeType, sampled: &[(&str, AttributeType)]) -> ExistingTable {
    ExistingTable {
        name: "Products".into(),
        keys: vec![("sku".into(), key)],
        sampled: sampled.iter().map(|(name, kind)| (name.to_string(), [*kind].into())).collect(),
        ..ExistingTable::default()
    }
}

fn infer(table: &ExistingTable, types: &[(&str, &str)], file: &str) -> Result<Inference, String> {
    let types = types.iter().map(|(name, kind)| (name.to_string(), kind.to_string())).collect();
    let choices =
        TableChoices { write: Some(WriteMode::Merge), only: None, keys: Vec::new(), types };
    let body = Bytes::from(file.to_owned());
    Inference::for_table(table, &choices, "application/octet-stream", &Answers::default(), &body)
        .map_err(|error| error.to_string())
}

/// Returns a CSV file whose column `value` has these cells.
fn column(cells: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let rows = cells.into_iter().enumerate().map(|(row, cell)| format!("s{row},\"{cell}\"\n"));
    format!("sku,value\n{}", String::from_iter(rows))
}

fn topics(inference: &Inference) -> Vec<&str> {
    inference.questions.iter().map(|question| question.topic.as_str()).collect()
}

#[test]
fn one_mistyped_price_is_a_question_however_late_it_comes() {
    let empty = table(AttributeType::String, &[]);
    for typo in ["12.5O", "12,5", "09.99", "ask"] {
        let prices = (0..3000).map(|row| format!("{}.25", row + 1));
        let file = column(prices.chain([typo.into(), "1.25".into()]));

        let open = infer(&empty, &[], &file).unwrap();
        let answered = infer(&empty, &[("value", "number")], &file).unwrap();

        assert_eq!(topics(&open), ["value.type"], "{typo}");
        assert!(open.questions[0].text.contains(&format!("1 other value, such as \"{typo}\"")));
        assert_eq!(topics(&answered), [""; 0], "{typo}");
        assert!(answered.settings.contains(r#"value = { type = "number" }"#));
    }
}

#[test]
fn an_exponent_is_a_number_among_fractions_and_a_code_among_digits() {
    let settings =
        |cells| infer(&table(AttributeType::String, &[]), &[], &column(cells)).unwrap().settings;

    assert!(settings(["1012.5", "1e3"]).contains(r#"value = { type = "number" }"#));
    assert!(settings(["712", "7e0"]).contains(r#"value = { type = "string" }"#));
}

#[test]
fn a_word_among_json_numbers_is_not_dropped_unasked() {
    let file = r#"[{"sku":"a","value":1},{"sku":"b","value":2},{"sku":"c","value":"n/a"}]"#;

    let inference = infer(&table(AttributeType::String, &[]), &[], file).unwrap();

    assert_eq!(topics(&inference), ["value.type"]);
}

#[test]
fn codes_words_and_times_are_text_without_a_question() {
    let padded = column((1..500).map(|number| format!("{number:03}")));
    for file in [padded, column(["red", "7", "blue"]), column(["01/02/2026 10:00"])] {
        let inference = infer(&table(AttributeType::String, &[]), &[], &file).unwrap();

        assert_eq!(topics(&inference), [""; 0]);
        assert!(inference.settings.contains(r#"value = { type = "string" }"#));
    }
}

#[test]
fn a_type_or_a_spelling_that_differs_from_the_tables_is_a_question() {
    let ask = |sampled, file: &str| {
        topics(&infer(&table(AttributeType::String, &[sampled]), &[], file).unwrap()).join(" ")
    };

    assert_eq!(ask(("value", AttributeType::String), &column([1, 2])), "value.type");
    assert_eq!(ask(("value", AttributeType::Number), &column([1, 2])), "");
    assert_eq!(ask(("value", AttributeType::Number), &column(["", ""])), "");
    assert_eq!(ask(("value", AttributeType::String), &column(["1", "2", "XL"])), "");
    assert_eq!(ask(("Value", AttributeType::Number), &column([1, 2])), "value.name");
    assert_eq!(ask(("tags", AttributeType::StringSet), r#"{"sku":"a","tags":["x"]}"#), "tags.type");
    assert_eq!(ask(("tags", AttributeType::ListOrMap), r#"{"sku":"a","tags":["x"]}"#), "");
}

#[test]
fn a_few_values_of_another_type_than_the_tables_are_a_question() {
    let mixed = r#"[{"sku":"a","value":1},{"sku":"b","value":"2"},{"sku":"c","value":"3"}]"#;
    let cases = [
        (AttributeType::ListOrMap, "sku,value\na,\n"),
        (AttributeType::Number, r#"{"sku":"a","value":"N/A"}"#),
        (AttributeType::Number, mixed),
    ];
    for (stored, file) in cases {
        let inference =
            infer(&table(AttributeType::String, &[("value", stored)]), &[], file).unwrap();

        assert_eq!(topics(&inference), ["value.type"], "{file}");
    }
}

#[test]
fn neither_a_name_nor_another_columns_commas_decide_an_amount() {
    let empty = table(AttributeType::String, &[]);

    let named =
        infer(&empty, &[], "sku,AMOUNT_PAID,phone_price,phone\na,12,999.50,5550100\n").unwrap();
    let listed = infer(&empty, &[], "sku,weight,sizes\na,1.250,\"38,40\"\n").unwrap();

    assert_eq!(topics(&named), ["phone_price.type"]);
    assert!(named.settings.contains(r#"AMOUNT_PAID = { type = "number" }"#));
    assert_eq!(topics(&listed), ["decimal_separator"]);
}

#[test]
fn a_number_key_takes_long_ids_and_refuses_a_column_of_words() {
    let numbered = table(AttributeType::Number, &[]);

    let long = infer(&numbered, &[], "SKU,name\n1234567890123456789,a\n").unwrap();
    let words = infer(&numbered, &[], "sku,name\nA1,a\nB2,b\n3,c\n").unwrap_err();

    assert!(long.settings.contains(r#"sku = { type = "number", from = "/SKU" }"#), "{long:?}");
    assert!(words.contains(r#"is a number, but the column "sku" has values such as "A1""#));
}
