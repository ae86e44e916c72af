//! The names that both the stores and their faults must know.

pub const STATE_TABLE: &str = "forebay-state";
