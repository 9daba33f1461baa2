//! End-to-end tests: the real binary, with real eBPF, on real processes.

#[expect(
    dead_code,
    unused_imports,
    unused_macros,
    reason = "not every helper has a test yet"
)]
mod support;
