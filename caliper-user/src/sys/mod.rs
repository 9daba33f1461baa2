//! The raw system calls and kernel interfaces.

pub mod bpf_code;
pub mod capabilities;
pub mod cgroup;
pub mod confine;
pub mod events;
pub mod files;
pub mod host;
pub mod passing;
pub mod process;
pub mod signals;
pub mod spawn;
pub mod terminal;
pub mod user;
