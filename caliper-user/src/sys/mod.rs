//! The raw system calls and kernel interfaces.

pub mod capabilities;
pub mod cgroup;
pub mod events;
pub mod host;
pub mod user;
