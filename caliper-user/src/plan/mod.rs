//! Options and settings, checked and resolved into a plan.
