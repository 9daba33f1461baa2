//! The capabilities of the calling thread.

use std::io;

/// The capabilities that matter to Caliper, by their numbers in `linux/capability.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capability {
    DacOverride = 1,
    DacReadSearch = 2,
    SysPtrace = 19,
    SysAdmin = 21,
    SysNice = 23,
    Syslog = 34,
    Perfmon = 38,
    Bpf = 39,
    CheckpointRestore = 40,
}

caliper_model::named_values!(Capability:
    DacOverride = "CAP_DAC_OVERRIDE", DacReadSearch = "CAP_DAC_READ_SEARCH",
    SysPtrace = "CAP_SYS_PTRACE", SysAdmin = "CAP_SYS_ADMIN", SysNice = "CAP_SYS_NICE",
    Syslog = "CAP_SYSLOG", Perfmon = "CAP_PERFMON", Bpf = "CAP_BPF",
    CheckpointRestore = "CAP_CHECKPOINT_RESTORE"
);

impl Capability {
    fn word_and_bit(self) -> (usize, u32) {
        (self as usize / 32, 1 << (self as u32 % 32))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
struct Word {
    effective: u32,
    permitted: u32,
    inheritable: u32,
}

/// The argument of `capget` and `capset`. The default is none at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities([Word; 2]);

impl Capabilities {
    pub fn current() -> Self {
        let mut current = Self::default();
        // It fails only for a bad header, and then we claim no capability.
        let _ = current.call(libc::SYS_capget);
        current
    }

    /// Whether the capability is in effect.
    pub fn has(&self, capability: Capability) -> bool {
        let (word, bit) = capability.word_and_bit();
        self.0[word].effective & bit != 0
    }

    /// These capabilities with one out of effect. It stays permitted, so it can be taken up again.
    pub fn without(mut self, capability: Capability) -> Self {
        let (word, bit) = capability.word_and_bit();
        self.0[word].effective &= !bit;
        self
    }

    /// Gives them to the calling thread alone.
    pub fn apply(mut self) -> io::Result<()> {
        self.call(libc::SYS_capset)
    }

    fn call(&mut self, number: libc::c_long) -> io::Result<()> {
        const VERSION_3: u32 = 0x2008_0522;
        let mut header = [VERSION_3, 0];
        // SAFETY: version 3 takes a header of two words and two `Word`s, and both outlive the call.
        let result = unsafe { libc::syscall(number, header.as_mut_ptr(), self.0.as_mut_ptr()) };
        Ok(nix::errno::Errno::result(result).map(drop)?)
    }
}
