//! What placing probes needs to know of this processor's instructions.

#[cfg(target_arch = "aarch64")]
mod arm64;
#[cfg(target_arch = "aarch64")]
mod arm64_effects;
#[cfg(target_arch = "aarch64")]
pub use {arm64::*, arm64_effects::*};

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
mod x86_64_effects;
#[cfg(target_arch = "x86_64")]
pub use {x86_64::*, x86_64_effects::*};

mod instruction;
use caliper_binary::Binary;
pub use instruction::{Effect, Fitness, Flow, Instruction, Value};

pub const NOT_NATIVE: &str = "only 64-bit code for this processor can be probed";

pub fn is_native(binary: &Binary) -> bool {
    binary.is_64() && binary.instruction_set() == Some(INSTRUCTION_SET)
}
