//! The choice of `--frames`.

use clap::ValueEnum;

/// Which frames of a stack are shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Frames {
    /// A runtime's own machinery counts as the function that it runs
    #[default]
    Folded,
    /// Every frame
    All,
    /// Only native and kernel frames
    Native,
}
