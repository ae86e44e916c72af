//! Orders whose lists of lines grow, shrink, empty and are deleted. The model knows nothing of tags or
//! rechecks.

use fastrand::Rng;
use forebay_tests::{App, faults::Call, mirror::WRITE_MODES, orders::orders};
use serde_json::Value;

use super::world::{Feed, Sent, rows_in_order};

/// One id is the start of the other, so a prefix that is too short would mix their lines.
const ORDERS: [&str; 2] = ["a", "ab"];

pub struct Children;

impl Feed for Children {
    const PATHS: [&str; 3] = [
        "a child was removed",
        "a child had changed since it was listed",
        "a child's write landed after its writer gave up",
    ];

    fn settings(random: &mut Rng, more: &str) -> String {
        orders(WRITE_MODES[random.usize(..2)], more)
    }

    async fn prepare(app: &App) {
        app.put_foreign("north", "ORDER#a#theirs").await;
    }

    fn random_rows(random: &mut Rng) -> String {
        let orders = ORDERS.into_iter().chain([ORDERS[0]]).take(random.usize(1..=3));
        let row = |order| match String::from_iter("wxyz".chars().filter(|_| random.bool())) {
            lines if random.u8(..5) > 0 => format!("{order}:{lines} "),
            _ => format!("-{order} "),
        };
        orders.map(row).collect()
    }

    async fn send(app: &App, version: u32, words: &str) -> String {
        app.send_orders(version, words).await
    }

    /// A line's sort key has two separators, and an order's has one.
    fn is_an_inner_write(call: &Call) -> bool {
        call.rows
            .iter()
            .any(|row| ORDERS.iter().any(|order| row.contains(&format!("ORDER#{order}#"))))
    }

    fn depends_on_a_read(call: &Call) -> bool {
        call.operation == "DeleteItem" && Self::is_an_inner_write(call)
    }

    async fn stored(app: &App) -> String {
        assert_eq!(app.stores.items().await["north/ORDER#a#theirs"]["other"], "theirs");
        app.orders().await
    }

    /// Before the rechecks, a slow writer may have created a deleted order again, which is left out.
    fn compare(stored: &str, sent: &[Sent], has_rechecked: bool) {
        for order in ORDERS {
            let is_own = |word: &&str| word.split(['#', '@']).next() == Some(order);
            let items = Vec::from_iter(stored.split_whitespace().filter(is_own));
            let expected = items_of(sent, order);
            let is_revived =
                expected.is_empty() && items.first().is_some_and(|first| !first.contains('#'));
            if has_rechecked || !is_revived {
                assert_eq!(items, expected, "rechecked: {has_rechecked}, from {sent:#?}");
            }
        }
    }

    async fn repair_by_hand(app: &App, key: &Value, sent: &[Sent]) {
        let order = key["sk"].as_str().unwrap();
        assert_eq!(items_of(sent, &order["ORDER#".len()..]), [""; 0]);
        for end in ["", "#w", "#x", "#y", "#z"] {
            app.delete_item("north", &format!("{order}{end}")).await;
        }
    }
}

/// Returns the order and then its lines, as `App::orders` shows them.
fn items_of(sent: &[Sent], order: &str) -> Vec<String> {
    let Some((version, Some(lines))) = rows_in_order(sent, order).pop() else { return Vec::new() };
    let lines = lines.chars().map(|line| format!("{order}#{line}@{version}"));
    [format!("{order}@{version}")].into_iter().chain(lines).collect()
}
