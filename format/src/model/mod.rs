//! The basic types and constants that all other modules use.

pub mod clock;
pub mod codes;
pub mod errors;
pub mod ids;
pub mod limits;
pub mod quoting;
pub mod receipt;
pub mod remedy;
pub mod terminal;
pub mod versions;
pub mod warnings;
