//! Polars over a database: tables in, tables out, no I/O.
