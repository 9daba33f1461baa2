//! The only place that knows all the other parts.

mod collector;
mod dispatcher;
mod processor;
mod recorded;
#[cfg(test)]
mod replay;

pub use collector::Collector;
pub use processor::{Cut, EventProcessor, Progress, Step};
pub use recorded::RecordedRun;
