//! The raw system calls and kernel interfaces.
