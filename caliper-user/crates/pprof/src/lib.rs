//! A `perftools.profiles.Profile` message. The field numbers are those of pprof's `profile.proto`, and
//! text is an index into [`Pprof::strings`].

use prost::Message;

#[derive(Message)]
pub struct Pprof {
    #[prost(message, repeated, tag = "1")]
    pub sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    pub mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    pub locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    pub functions: Vec<Function>,
    /// Not every writer keeps to UTF-8.
    #[prost(bytes = "vec", repeated, tag = "6")]
    pub strings: Vec<Vec<u8>>,
    #[prost(int64, tag = "9")]
    pub time_ns: i64,
    #[prost(int64, tag = "10")]
    pub duration_ns: i64,
    #[prost(message, optional, tag = "11")]
    pub period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    pub period: u64,
    #[prost(uint32, repeated, tag = "13")]
    pub comments: Vec<u32>,
    #[prost(uint32, tag = "14")]
    pub default_sample_type: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct ValueType {
    #[prost(uint32, tag = "1")]
    pub name: u32,
    #[prost(uint32, tag = "2")]
    pub unit: u32,
}

#[derive(Message)]
pub struct Sample {
    /// Leaf first.
    #[prost(uint64, repeated, tag = "1")]
    pub locations: Vec<u64>,
    /// A difference of two profiles has negative ones, which read as more than `i64::MAX`.
    #[prost(uint64, repeated, tag = "2")]
    pub values: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    pub labels: Vec<Label>,
}

#[derive(Clone, Copy, Message)]
pub struct Label {
    #[prost(uint32, tag = "1")]
    pub key: u32,
    #[prost(uint32, tag = "2")]
    pub text: u32,
    #[prost(uint32, tag = "3")]
    pub number: u32,
}

#[derive(Message)]
pub struct Mapping {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub start: u64,
    #[prost(uint64, tag = "3")]
    pub limit: u64,
    #[prost(uint64, tag = "4")]
    pub offset: u64,
    #[prost(uint32, tag = "5")]
    pub file: u32,
    #[prost(uint32, tag = "6")]
    pub build_id: u32,
    #[prost(bool, tag = "7")]
    pub has_functions: bool,
    #[prost(bool, tag = "8")]
    pub has_files: bool,
    #[prost(bool, tag = "9")]
    pub has_lines: bool,
    #[prost(bool, tag = "10")]
    pub has_inlined_calls: bool,
}

#[derive(Message)]
pub struct Location {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub mapping: u64,
    #[prost(uint64, tag = "3")]
    pub address: u64,
    /// The innermost inlined call first.
    #[prost(message, repeated, tag = "4")]
    pub lines: Vec<Line>,
}

#[derive(Message)]
pub struct Line {
    #[prost(uint64, tag = "1")]
    pub function: u64,
    #[prost(uint32, tag = "2")]
    pub line: u32,
}

#[derive(Message)]
pub struct Function {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint32, tag = "2")]
    pub name: u32,
    #[prost(uint32, tag = "3")]
    pub system_name: u32,
    #[prost(uint32, tag = "4")]
    pub file: u32,
}
