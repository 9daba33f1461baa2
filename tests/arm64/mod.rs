//! What is particular to arm64.
