//! Naming events, and the measurements that need hardware counters.
