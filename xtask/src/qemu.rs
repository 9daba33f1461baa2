//! The guests, and booting one.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use crate::arch::Arch;
use crate::guest::Kernel;
use crate::shell::{Result, command};

pub struct Guest {
    pub name: &'static str,
    pub kernel: Kernel,
    cpu: &'static str,
    /// It runs only the tests with this in their names.
    pub subject: &'static str,
}

const fn guest(arch: Arch, series: &'static str, cpu: &'static str) -> Guest {
    Guest {
        name: series,
        kernel: Kernel { arch, series },
        cpu,
        subject: "",
    }
}

pub const GUESTS: [Guest; 5] = [
    guest(Arch::X86_64, "6.1", "qemu64"),
    guest(Arch::X86_64, "6.12", "qemu64"),
    Guest {
        name: "cgroup-v1",
        subject: "cgroup",
        ..guest(Arch::X86_64, "6.1", "qemu64")
    },
    guest(Arch::Arm64, "6.1", "cortex-a72"),
    // It has pointer authentication. The standard signature and wide vectors are slow to emulate.
    guest(Arch::Arm64, "6.12", "max,pauth-impdef=on,sve=off,sme=off"),
];

/// The guest has no network and no disk. The time limit only ends one that hangs.
const LIMIT: &str = "timeout --foreground 3600";
const QEMU_OPTIONS: &str = "-m 3G -nodefaults -nic none -display none -serial stdio -no-reboot";
/// Emulation is too slow for the kernel's watchdogs and its checks of the clock.
const KERNEL_OPTIONS: &str =
    "quiet loglevel=3 panic=-1 mitigations=off nowatchdog cryptomgr.notests";

/// QEMU with its machine, and the kernel's options for that.
fn machine(arch: Arch) -> (&'static str, &'static str) {
    match arch {
        Arch::X86_64 => (
            "qemu-system-x86_64 -accel tcg,thread=multi -smp 2",
            "console=ttyS0 no_timer_check tsc=reliable",
        ),
        // With `icount` an instruction takes one cycle and one nanosecond, and the PMU counts both.
        // It counts those of all CPUs together, so there is only one.
        Arch::Arm64 => (
            "qemu-system-aarch64 -M virt -icount shift=0,sleep=off -smp 1",
            "console=ttyAMA0",
        ),
    }
}

impl Guest {
    /// Runs its job in `archive`, and shows the output.
    pub fn boot(&self, archive: &Path) -> Result {
        let Self {
            name, kernel, cpu, ..
        } = self;
        let (machine, console) = machine(kernel.arch);
        let mut qemu = command(&format!("{LIMIT} {machine} -cpu {cpu} {QEMU_OPTIONS}"));
        qemu.arg("-kernel").arg(kernel.fetch()?.join("vmlinuz"));
        qemu.arg("-initrd").arg(archive).arg("-append").arg(format!(
            "{console} {KERNEL_OPTIONS} guest={name} series={}",
            kernel.series
        ));
        let start = Instant::now();
        let mut qemu = qemu.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let mut outcome = None;
        for line in BufReader::new(qemu.stdout.take().ok_or("QEMU has no output")?).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
            match line.rsplit_once("guest finished: ") {
                Some((_, status)) => outcome = Some(status.to_owned()),
                None => println!("{line}"),
            }
        }
        qemu.wait()?;
        println!("guest {name} took {} s", start.elapsed().as_secs());
        match outcome.as_deref() {
            Some("0") => Ok(()),
            Some(status) => Err(format!("the job in guest {name} failed ({status})").into()),
            None => Err(format!("guest {name} crashed or hung").into()),
        }
    }
}
