//! The most memory for each thing that grows with what the measured processes do.

/// What an agent takes with nothing to measure: its code, the kernel's symbols, and the rings.
const AGENT_BASE_BYTES: u64 = 44_000_000;
/// However low `--max-memory` is, the shares are of at least this much.
const LEAST_SPARE_BYTES: u64 = 12_000_000;

/// In bytes. Each that is passed costs detail or time, and never the run.
#[derive(Clone, Copy, Debug)]
pub struct MemoryLimits {
    /// Events that wait to be processed.
    pub queue: usize,
    pub images: usize,
    /// Of all images together. One may take half.
    pub mappings: usize,
    pub open_files: usize,
    pub cgroups: usize,
    /// The stacks of waits that have yet to end.
    pub waits: usize,
    /// Unwind rules in Caliper, their tables in the kernel, and its lists of mappings.
    pub unwind_rules: usize,
    pub kernel_tables: usize,
    pub kernel_mappings: usize,
    /// The rows that the collector gathers before it hands them on.
    pub batch: usize,
    /// Symbol tables and debug information.
    pub names: usize,
    /// What runtimes have said of their generated code.
    pub generated_names: usize,
    /// The names of runtimes' functions.
    pub runtime_names: usize,
    pub file_copies: usize,
}

impl MemoryLimits {
    /// For a run that has an end.
    pub const OF_RUN: Self = Self {
        queue: 192 << 20,
        images: 256 << 20,
        mappings: 128 << 20,
        open_files: 128 << 20,
        cgroups: 32 << 20,
        waits: 64 << 20,
        unwind_rules: 256 << 20,
        kernel_tables: 64 << 20,
        kernel_mappings: 16 << 20,
        batch: 1 << 20,
        names: 1 << 30,
        generated_names: 512 << 20,
        runtime_names: 256 << 20,
        file_copies: 256 << 20,
    };

    /// Together with those of its intervals, the shares come to more than the whole. No host fills
    /// them all, and the agent gives up its caches when it nears the budget.
    pub fn of_agent(max_memory: u64) -> Self {
        let share = |parts| spare_share(max_memory, parts);
        Self {
            queue: share(4),
            images: share(8),
            mappings: share(8),
            open_files: share(16),
            cgroups: share(32),
            waits: 0,
            unwind_rules: share(16),
            kernel_tables: share(8),
            kernel_mappings: share(32),
            batch: share(64).min(Self::OF_RUN.batch),
            names: share(3),
            generated_names: share(8),
            runtime_names: share(8),
            file_copies: share(32),
        }
    }
}

/// One in so many parts of what an agent's budget leaves over.
pub fn spare_share(max_memory: u64, parts: u64) -> usize {
    (max_memory
        .saturating_sub(AGENT_BASE_BYTES)
        .max(LEAST_SPARE_BYTES)
        / parts) as usize
}
