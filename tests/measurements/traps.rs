//! `traps`.

use super::toucher;
use crate::support::{Scratch, args, assert_near};

mod smoke {
    use super::*;

    #[test]
    fn faults_go_to_the_function_and_the_data_that_it_touched() {
        let scratch = Scratch::new();
        let pages = if crate::support::in_guest() {
            2_000
        } else {
            50_000
        };
        scratch.ok(args!["traps", toucher(), pages]).prints("table");
        let samples = scratch.table("samples");
        for (function, data, faults) in [
            ("touch_global", "table", pages),
            ("touch_heap", "[heap]", 200),
            ("touch_stack", "[stack]", 400),
            ("touch_anonymous", "[anonymous]", 200),
            ("touch_file", "pages.dat", 200),
        ] {
            let own = samples.having("function", function);
            let found = own.having("data", data).sum("weight") as f64;
            let what = format!("{function} in {:?}", own.counts("data"));
            assert_near(&what, found, faults.into(), 3.0);
            // A busy host may leave Caliper no time to walk a burst of copies.
            let walked = own.filter(|row| row.text("stack_status") != "copy_truncated");
            for row in walked.iter() {
                // Without libc's debug information, as in a guest, a thread's start has no name.
                let starts = ["_start", "clone", "libc.so.6+"];
                let (stack, status) = (row.stack(), row.text("stack_status"));
                assert!(
                    status == "complete" && starts.iter().any(|it| stack[0].contains(it)),
                    "{status}: {stack:?}"
                );
            }
        }
    }
}
