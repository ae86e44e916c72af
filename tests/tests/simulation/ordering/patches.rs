//! Patches, nulls and deletes from three senders. The model applies them in order to a map.

use std::collections::BTreeMap;

use fastrand::Rng;
use forebay_tests::{App, faults::Call, patches::patched};
use serde_json::Value;

use super::world::{Feed, Sent, rows_in_order};

const ITEMS: [&str; 2] = ["j", "k"];

/// The last two names are not declared.
const NAMES: &str = "abcxy";

pub struct Patches;

impl Feed for Patches {
    const PATHS: [&str; 3] = [
        "a write that follows a read took effect",
        "an item had changed since it was read",
        "a write landed after its writer gave up",
    ];

    fn settings(_: &mut Rng, more: &str) -> String {
        patched(more)
    }

    /// The table's owner shares the item `j`.
    async fn prepare(app: &App) {
        app.update_item("j", "SET own = :theirs").await;
    }

    fn random_rows(random: &mut Rng) -> String {
        let mut words = String::new();
        for _ in 0..random.usize(1..=4) {
            let item = ITEMS[random.usize(..2)];
            let name = |name: char| match random.u8(..8) {
                0..=2 => Some(name),
                3 => Some(name.to_ascii_uppercase()),
                _ => None,
            };
            let names = String::from_iter(NAMES.chars().filter_map(name));
            words +=
                &if random.u8(..7) == 0 { format!("-{item} ") } else { format!("{item}:{names} ") };
        }
        words
    }

    async fn send(app: &App, version: u32, words: &str) -> String {
        app.send_patches_as(version as usize, version, words).await
    }

    fn is_an_inner_write(call: &Call) -> bool {
        !call.rows.is_empty()
    }

    fn depends_on_a_read(call: &Call) -> bool {
        let mut names = call.json["ExpressionAttributeNames"].as_object().into_iter().flatten();
        !call.rows.is_empty() && names.any(|(_, name)| name == "_forebay_d:ranks")
    }

    async fn stored(app: &App) -> String {
        let stored = app.attributes().await;
        assert!(stored.contains(r#"j.own="theirs""#), "{stored}");
        stored.replace(r#"j.own="theirs""#, "")
    }

    /// Before the rechecks, a slow writer may have brought back what a delete had removed, which is left out.
    fn compare(stored: &str, sent: &[Sent], has_rechecked: bool) {
        for item in ITEMS {
            let mut rows = rows_in_order(sent, item).into_iter();
            let deleted = rows.rfind(|(_, names)| names.is_none()).map(|(version, _)| version);
            let expected = words_of(sent, item);
            let counts = |word: &&str| {
                let version =
                    word.split_once('=').map_or(0, |(_, version)| version.parse().unwrap());
                let may_be_revived =
                    !has_rechecked && deleted.is_some_and(|deleted| version <= deleted);
                word.starts_with(item)
                    && (!may_be_revived || expected.iter().any(|own| own == word))
            };
            let words = Vec::from_iter(stored.split_whitespace().filter(counts));
            assert_eq!(words, expected, "rechecked: {has_rechecked}, from {sent:#?}");
        }
    }

    async fn repair_by_hand(app: &App, key: &Value, sent: &[Sent]) {
        let item = key["pk"].as_str().unwrap();
        let expected = words_of(sent, item);
        for word in Self::stored(app).await.split_whitespace() {
            let attribute =
                word.strip_prefix(&format!("{item}.")).and_then(|rest| rest.split_once('='));
            let Some((name, version)) = attribute else { continue };
            let is_undone = sent
                .iter()
                .any(|request| request.is_undone && request.version.to_string() == version);
            if is_undone
                && !expected.iter().any(|word| word.starts_with(&format!("{item}.{name}=")))
            {
                app.update_item(item, &format!("REMOVE {name}")).await;
            }
        }
        if expected.is_empty() {
            app.delete_item(item, "ITEM").await;
        }
    }
}

/// Returns the item and then its attributes, as `App::attributes` shows them.
fn words_of(sent: &[Sent], item: &str) -> Vec<String> {
    let unpatched = || (item == "j").then(BTreeMap::new);
    let mut attributes = unpatched();
    for (version, names) in rows_in_order(sent, item) {
        let Some(names) = names else {
            attributes = unpatched();
            continue;
        };
        let attributes = attributes.get_or_insert_default();
        for name in names.chars() {
            attributes.insert(name.to_ascii_lowercase(), name.is_lowercase().then_some(version));
        }
    }
    let Some(attributes) = attributes else { return Vec::new() };
    let words = attributes
        .iter()
        .filter_map(|(name, version)| Some(format!("{item}.{name}={}", (*version)?)));
    [item.to_owned()].into_iter().chain(words).collect()
}
