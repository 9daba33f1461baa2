//! What passes between Caliper and the helper that parses DWARF.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// For one request.
pub const LIMIT: Duration = Duration::from_secs(20);

/// The helper sends no mangled name or path of this many bytes or more.
pub const STRING_LIMIT: usize = 4 * crate::demangle::LONGEST_NAME;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// With the copy of the `dwz` file that the next copy refers to. Has no reply.
    Supplement,
    /// With the copy. The reply says whether it could be parsed.
    Load(u64),
    /// Has no reply.
    Unload(u64),
    /// The reply is [`Answers`].
    Find(u64, Vec<u64>),
    /// With a copy. The reply is its inlined functions, if it can be parsed.
    Inlined,
}

/// One call at an address, with indexes into [`Answers::strings`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Call(pub Option<usize>, pub Option<usize>, pub Option<u32>);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Answers {
    /// Mangled names, and paths.
    pub strings: Vec<String>,
    /// For each address its calls, innermost first: function, file and line.
    pub calls: Vec<Vec<Call>>,
    /// Whether a unit could not be parsed.
    pub damaged: bool,
}
