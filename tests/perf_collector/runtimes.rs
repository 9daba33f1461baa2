//! The frames of language runtimes are true, or are counted as missing.

use crate::runtimes::{for_each, profile, under};
use crate::support::{FAULTS, Scratch, args};

#[test]
fn every_runtime_has_its_frames() {
    for_each("", |runtime| {
        let samples = profile(runtime, args!["-s", "2ms"], &[], "recurse", 3);
        let (spinning, recurse) = (
            under(&samples, &runtime.function("spin")),
            runtime.function("recurse"),
        );
        let depth =
            |row: &crate::support::Row| row.stack().iter().filter(|name| **name == recurse).count();
        assert!(
            spinning.share(|row| depth(row) == 3) >= 0.95,
            "{:#?}",
            spinning.counts("stack")
        );
    });
}

/// Each call takes a few dozen microseconds, so frames that were read a moment late would be the other's.
#[test]
fn a_native_call_is_under_the_python_function_that_made_it() {
    let scratch = Scratch::new();
    let program = "import time, zlib
data = bytes(60000)
def checksum(): zlib.crc32(data)
def running_sum(): zlib.adler32(data)
while time.process_time() < 2:
    for _ in range(100): checksum(); running_sum()";
    scratch.ok(args!["-r", "none", "/usr/bin/python3", "-c", program]);
    let samples = scratch.table("samples");
    for (native, own, other) in [
        ("crc32_z", "checksum", "running_sum"),
        ("adler32_z", "running_sum", "checksum"),
    ] {
        let calls = samples.having("function", native);
        let [right, wrong] =
            [own, other].map(|name| calls.filter(|row| row.stack().contains(&name)).len());
        assert!(
            right >= 50 && wrong * 100 <= right,
            "{native}: {right} right, {wrong} wrong"
        );
    }
}

#[test]
fn frames_that_cannot_be_read_in_time_are_said_to_be_missing() {
    let scratch = Scratch::new();
    let program = "import time\nfor _ in range(20): time.sleep(0.05); bytearray(b'x') * (50 << 12)";
    let output = scratch.ok(args!["-s", FAULTS, "/usr/bin/python3", "-c", program]);
    output.prints("Python, Ruby or PHP frames are missing");
    scratch.table("samples").assert_lacks("language", "python");
}
