//! What the eBPF programs and user space share: record layouts, unwind rules and the table walk.

#![no_std]

pub mod status;
