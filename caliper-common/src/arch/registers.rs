//! The registers in which interpreters keep what they have yet to store.

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct RuntimeRegisters {
    pub php_instruction: u64,
    pub java_bytecode: u64,
    /// The return address, while HotSpot's interpreter makes room for a method's variables.
    pub java_return: u64,
}
