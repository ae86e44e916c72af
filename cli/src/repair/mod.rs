//! The commands that change things. Each builds a `Repair`, which runs the functions' own code on
//! this machine.

mod confirm;
mod requests;
mod rows;
mod undo;

pub use requests::{cancel, erase, reset};
pub use rows::{repair_of, run, set_paused};
pub use undo::undo;
