//! Forebay's web console. It renders the results of the library's queries, and starts its repairs.

mod browser_lock;
mod chart;
mod context;
mod document;
mod error;
mod form_fields;
mod form_values;
mod guard;
mod jobs;
mod layout;
mod pages;
mod repairs;
mod router;
mod senders;
mod short_ids;
mod state;
mod trials;
mod urls;
mod widgets;

pub use state::{Console, ShownDeployment};
