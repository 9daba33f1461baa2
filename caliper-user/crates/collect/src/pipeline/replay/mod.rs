//! Replays the events of a made-up host through the whole collector, with no root and no eBPF.

mod cases;
mod host;
mod property;
mod run;
