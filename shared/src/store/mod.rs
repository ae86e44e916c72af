//! Access to the bucket, the tables, the event bus, secrets and the receivers of notifications. No
//! other module makes network calls.

mod attributes;
pub mod backoff;
pub mod batch_get;
pub mod bucket;
pub mod bus;
mod clients;
mod connections;
mod error;
mod needed_tables;
pub mod permission_checks;
mod previous_item;
pub mod receiver;
pub mod secrets;
pub mod senders;
pub mod state;
mod stores;
pub mod table;

pub use clients::{aws_config, aws_config_of_profile, aws_config_over};
pub use connections::{Connections, IDLE};
pub(crate) use error::ErrorClass;
pub use error::StoreError;
pub use needed_tables::TableKeys;
pub(crate) use needed_tables::needed_tables;
pub(crate) use previous_item::PreviousItem;
pub(crate) use stores::Stores;
