//! The raw system calls and kernel interfaces.

pub mod bpf;
pub mod bpf_code;
pub mod btf;
pub mod capabilities;
pub mod cgroup;
pub mod clock;
pub mod confine;
pub mod cpus;
pub mod events;
pub mod files;
pub mod heap;
pub mod host;
pub mod output;
pub mod passing;
pub mod perf;
pub mod perf_buffer;
pub mod pfm;
pub mod pmu;
pub mod priority;
pub mod process;
pub mod procfs;
pub mod signals;
pub mod spawn;
pub mod terminal;
pub mod uprobe;
pub mod user;
