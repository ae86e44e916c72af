//! The pages for repairs. Every repair starts as a preview, and only the page of that preview can
//! confirm it.

mod buttons;
pub mod menu;
pub mod page;
mod undo;

pub use buttons::button;
