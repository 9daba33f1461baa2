//! Code addresses to names and lines.
