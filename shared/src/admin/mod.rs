//! The work that an operator asks for. `entry/repair.rs` offers each of these with a preview.

pub mod cancel;
pub mod doctor;
mod each_dataset;
pub mod erase;
pub mod load;
pub mod notify;
pub mod redrive;
pub mod replay;
mod replays_of;
pub mod reset;
pub mod senders;
pub mod undo;
