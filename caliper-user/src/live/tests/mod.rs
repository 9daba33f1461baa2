//! From rows and keys to the cells of a screen.

mod screens;
mod stage;
mod sums;
