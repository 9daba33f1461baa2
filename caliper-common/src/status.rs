//! Why a stack walk ended.

macro_rules! statuses {
    ($($status:ident = $name:literal: $meaning:literal,)*) => {
        /// The `stack_status` of a sample. A sample with no user context is `Complete`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum StackStatus {
            $(#[doc = $meaning] $status,)*
        }

        impl StackStatus {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$status),*];

            /// The value in the `stack_status` column.
            pub const fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            /// A phrase for reports.
            pub const fn meaning(self) -> &'static str {
                [$($meaning),*][self as usize]
            }
        }
    };
}

statuses! {
    Complete = "complete": "reached the start of the thread",
    NotWalked = "not_walked": "the measurement takes no stacks",
    TooDeep = "too_deep": "more than 1,024 frames; the leaf end is kept",
    NoUnwindInfo = "no_unwind_info": "code with neither unwind data nor a frame pointer",
    BadUnwindInfo = "bad_unwind_info": "unwind data that does not fit the stack",
    UnknownMapping = "unknown_mapping": "code in memory that Caliper had no record of",
    StaleMapping = "stale_mapping": "code that had just been replaced",
    UnreadableStack = "unreadable_stack": "stack memory that was not resident",
    CopyTruncated = "copy_truncated": "more stack than could be copied",
    Unsupported = "unsupported": "32-bit code",
    ThreadMoved = "thread_moved": "the thread woke while its stack was being read",
}
