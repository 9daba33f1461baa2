//! Shell-style patterns for names.

use anyhow::Result;
use caliper_base::error::usage;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

/// Compiles patterns in which `*` also matches `/`, and a backslash quotes the next character.
pub fn compile<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<GlobSet> {
    const HINT: &str =
        "a pattern may hold *, ?, [a-z] and {a,b}; a backslash quotes the next character";
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        super::quantity::check_length(pattern)?;
        let glob = GlobBuilder::new(pattern).backslash_escape(true).build();
        set.add(glob.map_err(|error| {
            usage(
                format!("`{pattern}` is not a valid pattern: {}", error.kind()),
                HINT,
            )
        })?);
    }
    set.build().map_err(|error| {
        usage(
            format!("the pattern is too complex: {}", error.kind()),
            HINT,
        )
    })
}
