//! `engines`: checks the manual's queries in ClickHouse and Spark, which are too heavy for CI.

use crate::arch::Arch;
use crate::shell::{Result, Run};
use crate::{check, setup};

pub fn run() -> Result {
    setup::for_engines()?;
    let built = check::build(Arch::X86_64, "--test e2e")?;
    check::as_root(&built.end_to_end, &[])
        .args(["agent::fleet::every_engine", "--ignored", "--nocapture"])
        .run()
}
