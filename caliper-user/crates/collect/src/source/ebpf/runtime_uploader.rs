//! Tells the kernel which language runtimes a process has.

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{HashMap, MapData};
use caliper_common::runtime::Runtimes;

use super::object::{Plain, insert_with_retry, take};

pub struct RuntimeUploader(HashMap<MapData, u32, Plain<Runtimes>>);

impl RuntimeUploader {
    pub fn new(ebpf: &mut Ebpf) -> Result<Self> {
        take(ebpf, "RUNTIMES").map(Self)
    }

    /// If there is no room, its stacks are counted as lacking their runtime frames.
    pub fn add(&mut self, pid: u32, runtimes: &Runtimes) {
        if let Err(error) = insert_with_retry(|| self.0.insert(pid, Plain(*runtimes), 0)) {
            log::debug!("cannot tell the kernel of the runtimes of {pid}: {error}");
        }
    }

    /// The kernel removes an entry itself, unless that was added after the process had ended.
    pub fn remove(&mut self, pid: u32) {
        let _ = self.0.remove(&pid);
    }
}
