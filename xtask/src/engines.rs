//! `engines`: checks the manual's queries in ClickHouse and Spark, which are too heavy for CI.

use crate::arch::Arch;
use crate::binaries::{Binaries, END_TO_END};
use crate::setup;
use crate::shell::{Result, Run};

pub const TEST: &str = "agent::fleet::every_engine";

pub fn run() -> Result {
    setup::for_engines()?;
    let built = Binaries::build(Arch::X86_64, END_TO_END)?;
    let options = [TEST, "--ignored", "--nocapture"];
    built.end_to_end().args(options).run()
}
