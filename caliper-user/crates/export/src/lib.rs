//! Profiles in the formats of other tools, one to a file.

pub mod firefox;
pub mod flamegraph;
pub mod folded;
pub mod html;
pub mod lcov;
pub mod pprof;
