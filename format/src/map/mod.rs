//! Turns a record into its items, or says why the record is rejected. No I/O happens here.
//!
//! The work for a row is proportional to the size of its own record. Whatever the rows of a request
//! share is converted once, in `constants` and `columns`, and the items borrow it.
//!
//! Start reading at `record`, which finds the kinds of item that a record fits. `pipeline` has the
//! stages of one item in order, and builds on `condition`, `failed_checks` and `repeats`, which in
//! turn build on `mapper`. `children` takes each element of a list through those same stages.

mod advice;
mod children;
mod columns;
pub(crate) mod condition;
mod constants;
mod context;
mod convert;
mod diagnosis;
mod failed_checks;
pub mod inspection;
mod item;
mod item_key;
mod key;
mod lookup;
mod mapper;
pub mod names;
mod patch;
mod pipeline;
pub mod rank_entry;
mod record;
mod repeats;
mod row;
mod rules;
mod seen_rows;
mod shape_advice;
mod slot;
mod spelling;
pub(crate) mod steps;
pub mod tag;
mod template;
mod undeclared;
mod value_checks;
mod version;

pub use context::{RequestContext, WholeBodyFacts};
pub use item::{Action, Item, Items, NoItem};
pub use item_key::{ItemKey, KeyDigest, KeyHash, KeyText, StoredKey, key_text};
pub use lookup::{KeyReadings, WrongKey};
pub use record::Mapper;
pub use value_checks::is_invisible;
pub use version::version_as_text;

#[cfg(test)]
mod tests;
