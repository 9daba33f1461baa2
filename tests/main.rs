//! End-to-end tests: the real binary, with real eBPF, on real processes.
