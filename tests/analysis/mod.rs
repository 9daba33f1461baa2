//! Comparing, merging, querying and exporting saved runs.
