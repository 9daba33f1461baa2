//! The process of one sample, as the walk of a copy sees it.

use caliper_unwind::Cache;
use caliper_unwind::copied::{self, Code};

use super::live_memory::{LiveMemory, Target};
use crate::event::Task;
use crate::process::AddressSpace;

pub struct SampledProcess<'a> {
    pub space: &'a AddressSpace,
    pub rules: &'a Cache,
    pub live: &'a LiveMemory,
    pub task: &'a Task,
    pub time_ns: u64,
}

impl SampledProcess<'_> {
    pub fn is_generated(&self, address: u64) -> bool {
        (self.space.at(address)).is_some_and(|mapping| mapping.compiled_file().is_none())
    }

    pub fn target(&self) -> Target {
        Target {
            image: self.task.key,
            tid: self.task.tid,
        }
    }

    pub fn read(&self, bytes: &mut [u8], address: u64) -> bool {
        self.live.read(self.target(), self.time_ns, bytes, address)
    }
}

impl copied::AddressSpace for SampledProcess<'_> {
    fn code_at(&self, address: u64) -> Code<'_> {
        let Some(mapping) = self.space.at(address) else {
            return Code::Unmapped;
        };
        let code = mapping.file.as_ref().and_then(|file| {
            let binary = file.walkable()?;
            let address = binary.address_of(mapping.offset_of(address))?;
            Some(Code::File {
                binary,
                part: self.rules.part(file.mapped.id(), binary, address)?,
                address,
            })
        });
        code.unwrap_or(Code::Opaque)
    }

    fn code_word(&self, address: u64) -> Option<u64> {
        let mapping = self.space.at(address)?;
        let mut word = [0; 8];
        match mapping.compiled_file() {
            Some(file) => {
                let binary = file.walkable()?;
                word = (binary.read(binary.address_of(mapping.offset_of(address))?, 8)?)
                    .try_into()
                    .ok()?;
            }
            None => self.read(&mut word, address).then_some(())?,
        }
        Some(u64::from_le_bytes(word))
    }
}
