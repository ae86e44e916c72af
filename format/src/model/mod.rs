//! The words that every other room uses. Nothing here does any work.

pub mod clock;
pub mod codes;
pub mod ids;
pub mod limits;
pub mod receipt;
pub mod remedy;
pub mod terminal;
pub mod versions;
pub mod warnings;
