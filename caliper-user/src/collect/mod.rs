//! Samples, processes and their mappings, from the kernel.
