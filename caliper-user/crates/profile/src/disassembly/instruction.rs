//! What the decoders of all instruction sets give and take.

/// Gives the name of an address, if it has one.
pub type Namer<'a> = &'a dyn Fn(u64) -> Option<String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub address: u64,
    pub length: usize,
    pub text: String,
}
