//! Events, by the names that perf, sysfs and libpfm4 give them.

mod catalog;
mod cpu;
mod definition;
pub mod generic;
mod model;
mod sysfs;
mod terms;
#[cfg(test)]
pub(crate) mod tests;
pub mod tracepoints;

use anyhow::Result;
use caliper_base::error::usage;
pub use caliper_sys::events::Encoding;
pub use catalog::EventCatalog;

use definition::same_name;
pub use definition::{Class, Definition, EventName, EventSpec, NO_PMU, WAITS, WALL_CLOCK};

use super::quantity::check_length;

/// Splits at the commas that are not between the slashes of `pmu/term,term/`, and trims the parts.
pub fn split_list(text: &str) -> Vec<&str> {
    let mut between_slashes = false;
    let separates = |c: char| {
        between_slashes ^= c == '/';
        c == ',' && !between_slashes
    };
    text.split(separates).map(str::trim).collect()
}

impl EventName {
    pub fn parse(text: &str) -> Result<Self> {
        EventCatalog::host().find(text)
    }

    /// The value of `-m`.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        check_length(text)?;
        let parse = |name: &str| match name {
            "" => Err(usage(
                format!("an event is missing from `{text}`"),
                "give events with commas between them, as in page-faults,cycles:u",
            )),
            name => Self::parse(name),
        };
        split_list(text).into_iter().map(parse).collect()
    }
}
