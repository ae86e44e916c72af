//! Turns a record into an item, or says why the record is rejected. No I/O happens here.
//!
//! The work for a row is proportional to the size of its own record. Whatever the rows of a request
//! share is converted once, in `constants` and `columns`, and the items borrow it.
//!
//! Start reading at `pipeline`, which has the stages in order. It builds on `condition`,
//! `failed_checks` and `repeats`, which in turn build on `mapper`.

mod advice;
mod columns;
pub(crate) mod condition;
mod constants;
mod context;
mod convert;
mod diagnosis;
mod failed_checks;
pub mod inspection;
mod item;
mod key;
mod lookup;
mod mapper;
pub mod names;
mod pipeline;
mod repeats;
mod row;
mod rules;
mod seen_rows;
mod shape_advice;
mod slot;
pub(crate) mod steps;
pub mod tag;
mod template;
mod undeclared;
mod value_checks;
mod version;

pub use context::{RequestContext, WholeBodyFacts};
pub use item::{Action, Item, KeyDigest, KeyHash, KeyText, NoItem, key_text};
pub use lookup::{KeyReadings, WrongKey};
pub use mapper::Mapper;
pub use value_checks::is_invisible;
pub use version::version_as_text;

#[cfg(test)]
mod tests;
