//! arm64's databases, read on whatever host this is.

use caliper_model::Code;

use crate::support::{Scratch, args};
use crate::synthetic::{Recording, lines_under};

#[test]
fn a_database_of_either_processor_is_disassembled_here() {
    let arm64 = [0x9100_0400u32, 0x54ff_ffe1, 0xd65f_03c0].map(u32::to_le_bytes);
    for (arch, bytes, expected) in [
        (
            "aarch64",
            arm64.as_flattened(),
            ["1000 add x0, x0, #0x1", "1004 b.ne 1000 <work>", "1008 ret"],
        ),
        (
            "x86_64",
            b"\xff\xc0\x75\xfc\xc3",
            ["1000 inc %eax", "1002 jne 1000 <work>", "1004 ret"],
        ),
    ] {
        let (scratch, mut recording) = (Scratch::new(), Recording::of(&[("work", 10)]));
        recording.run.arch = arch.into();
        recording.rows.frames[0].function_start = Some(0x1000);
        recording.rows.code.push(Code {
            module: 0,
            start: 0x1000,
            bytes: bytes.to_vec(),
            lines: Vec::new(),
            targets: Vec::new(),
        });
        recording.save(&scratch.join("db"));
        let report = scratch.ok(args!["report", "-r", "all", "db"]).stdout;
        let lines = lines_under(&report, "Instruction Details");
        for wanted in expected {
            assert!(lines.iter().any(|line| line.ends_with(wanted)), "{report}");
        }
    }
}
