//! Lists the tables that a deployment needs, with their keys.

use forebay_format::{
    schema::KeyType,
    settings::{Environment, Settings},
};

/// A table's name, and the name of each of its keys together with whether that key is a number.
pub type TableKeys = (String, Vec<(String, bool)>);

/// Returns the tables that a deployment needs.
pub(crate) fn needed_tables(settings: &Settings, environment: &Environment) -> Vec<TableKeys> {
    let own = [&environment.table, &environment.state_table]
        .map(|name| (name.clone(), vec![("pk".into(), false), ("sk".into(), false)]));
    let kinds = settings.datasets.values().flat_map(|dataset| dataset.schema.one_kind_per_table());
    let named = kinds.filter_map(|kind| {
        let keys = kind.keys.iter();
        let keys = keys.map(|key| (key.name.clone(), key.kind == KeyType::Number));
        Some((kind.table.clone()?, keys.collect()))
    });
    own.into_iter().chain(named).collect()
}
