//! `traps`.

use super::toucher;
use crate::support::{Scratch, Table, args, assert_near};

/// The samples of the functions that touch memory, which must each have all their faults.
#[track_caller]
fn touches(pages: u32, pause_us: u32) -> Table {
    let scratch = Scratch::new();
    scratch
        .ok(args!["traps", toucher(), pages, pause_us])
        .prints("table");
    let samples = scratch.table("samples");
    for (function, data, faults) in [
        ("touch_global", "table", pages),
        ("touch_heap", "[heap]", 50),
        ("touch_stack", "[stack]", 100),
        ("touch_anonymous", "[anonymous]", 50),
        ("touch_file", "pages.dat", 50),
    ] {
        let own = samples.having("function", function);
        let found = own.having("data", data).sum("weight") as f64;
        let what = format!("{function} in {:?}", own.counts("data"));
        assert_near(&what, found, faults.into(), 3.0);
    }
    samples.filter(|row| row.text("function").starts_with("touch_"))
}

/// Such a burst may leave no room for stack copies, but it costs no sample.
#[test]
fn a_burst_of_50000_faults_goes_to_the_function_and_the_data_that_it_touched() {
    touches(50_000, 0);
}

mod smoke {
    use super::*;

    #[test]
    fn faults_have_their_function_their_data_and_a_whole_stack() {
        for row in touches(200, 2000).iter() {
            // Without libc's debug information, as in a guest, a thread's start has no name.
            let starts = ["_start", "clone", "libc.so.6+"];
            let (stack, status) = (row.stack(), row.text("stack_status"));
            assert!(
                status == "complete" && starts.iter().any(|start| stack[0].contains(start)),
                "{status}: {stack:?}"
            );
        }
    }
}
