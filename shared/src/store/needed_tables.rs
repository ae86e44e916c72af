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
    let named = settings.datasets.values().filter_map(|dataset| {
        let keys = dataset.schema.keys.iter();
        let keys = keys.map(|key| (key.name.clone(), key.kind == KeyType::Number));
        Some((dataset.table.clone()?, keys.collect()))
    });
    own.into_iter().chain(named).collect()
}
