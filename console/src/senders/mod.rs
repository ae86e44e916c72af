//! The pages that list, add and change senders.

pub mod change;
pub mod list;
pub mod one;
mod parts;
