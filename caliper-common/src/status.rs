//! Why a stack walk ended.

/// The `stack_status` of a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum StackStatus {
    /// It reached the start of the thread, or the sample has no user context.
    Complete,
    /// The measurement takes no stacks.
    NotWalked,
    TooDeep,
    NoUnwindInfo,
    BadUnwindInfo,
    UnknownMapping,
    StaleMapping,
    UnreadableStack,
    CopyTruncated,
    Unsupported,
    ThreadMoved,
}

impl StackStatus {
    pub const ALL: [Self; 11] = [
        Self::Complete,
        Self::NotWalked,
        Self::TooDeep,
        Self::NoUnwindInfo,
        Self::BadUnwindInfo,
        Self::UnknownMapping,
        Self::StaleMapping,
        Self::UnreadableStack,
        Self::CopyTruncated,
        Self::Unsupported,
        Self::ThreadMoved,
    ];

    /// The value in the `stack_status` column.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::NotWalked => "not_walked",
            Self::TooDeep => "too_deep",
            Self::NoUnwindInfo => "no_unwind_info",
            Self::BadUnwindInfo => "bad_unwind_info",
            Self::UnknownMapping => "unknown_mapping",
            Self::StaleMapping => "stale_mapping",
            Self::UnreadableStack => "unreadable_stack",
            Self::CopyTruncated => "copy_truncated",
            Self::Unsupported => "unsupported",
            Self::ThreadMoved => "thread_moved",
        }
    }

    /// A phrase for reports.
    pub const fn meaning(self) -> &'static str {
        match self {
            Self::Complete => "reached the start of the thread",
            Self::NotWalked => "the measurement takes no stacks",
            Self::TooDeep => "more than 1,024 frames; the leaf end is kept",
            Self::NoUnwindInfo => "code with neither unwind data nor a frame pointer",
            Self::BadUnwindInfo => "unwind data that does not fit the stack",
            Self::UnknownMapping => "code in memory that Caliper had no record of",
            Self::StaleMapping => "code that had just been replaced",
            Self::UnreadableStack => "stack memory that was not resident",
            Self::CopyTruncated => "more stack than could be copied",
            Self::Unsupported => "32-bit code",
            Self::ThreadMoved => "the thread woke while its stack was being read",
        }
    }
}
