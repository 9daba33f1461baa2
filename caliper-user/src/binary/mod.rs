//! One mapped file: its identity, contents and layout.
