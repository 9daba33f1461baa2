//! `--thread-include`: which threads are measured.

use anyhow::{Context, Result};
use globset::GlobSet;

/// The kernel cuts a thread's name to this many bytes.
const NAME_BYTES: usize = 15;

#[derive(Clone, Debug, Default)]
pub struct ThreadFilter(GlobSet);

impl ThreadFilter {
    pub fn parse(globs: &[String]) -> Result<Self> {
        // A plain name that is too long for the kernel also stands for what the kernel keeps of it.
        let plain = globs
            .iter()
            .filter(|glob| !glob.contains(['*', '?', '[', '{', '\\']));
        // The cut may fall inside a character, whose bytes are then spelled with backslashes.
        let cut: Vec<_> = plain
            .filter_map(|name| name.as_bytes().get(..NAME_BYTES))
            .map(|kept| caliper_base::text::from_bytes(kept).replace('\\', "\\\\"))
            .collect();
        let set = super::glob::compile(globs.iter().chain(&cut).map(String::as_str));
        Ok(Self(set.context("--thread-include")?))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.is_empty() || self.0.is_match(name)
    }

    /// Whether it matches every thread.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
