//! The guests, and booting one.

use std::path::Path;
use std::process::Stdio;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use crate::arch::Arch;
use crate::failures;
use crate::guest::Kernel;
use crate::shell::{Result, command};

pub struct Guest {
    pub name: &'static str,
    pub kernel: Kernel,
    cpu: &'static str,
    /// It runs only the tests with this in their names.
    subject: &'static str,
}

/// Tests with this in their names need a second CPU.
const HOTPLUG: &str = "online";
/// Those with this measure without eBPF.
const PERF: &str = "perf_collector::";

const fn guest(arch: Arch, series: &'static str, cpu: &'static str) -> Guest {
    Guest {
        name: series,
        kernel: Kernel { arch, series },
        cpu,
        subject: "",
    }
}

pub const GUESTS: [Guest; 8] = [
    guest(Arch::X86_64, "6.1", "qemu64"),
    guest(Arch::X86_64, "6.12", "qemu64"),
    Guest {
        subject: PERF,
        ..guest(Arch::X86_64, "5.10", "qemu64")
    },
    Guest {
        name: "cgroup-v1",
        subject: "cgroup",
        ..guest(Arch::X86_64, "6.1", "qemu64")
    },
    Guest {
        name: "6.1-smp",
        subject: HOTPLUG,
        ..guest(Arch::X86_64, "6.1", "qemu64")
    },
    Guest {
        name: "6.12-smp",
        subject: HOTPLUG,
        ..guest(Arch::X86_64, "6.12", "qemu64")
    },
    guest(Arch::Arm64, "6.1", "cortex-a72"),
    // It has pointer authentication. The standard signature and wide vectors are slow to emulate.
    guest(Arch::Arm64, "6.12", "max,pauth-impdef=on,sve=off,sme=off"),
];

/// The guest has no network and no disk. The time limit only ends one that hangs.
const LIMIT: &str = "timeout --foreground 3600";
const QEMU_OPTIONS: &str = "-m 2G -nodefaults -nic none -display none -serial stdio -no-reboot";
/// Emulation is too slow for the kernel's watchdogs and its checks of the clock.
const KERNEL_OPTIONS: &str =
    "quiet loglevel=3 panic=-1 mitigations=off nowatchdog cryptomgr.notests";

/// An instruction takes one cycle and one nanosecond, and idle time is skipped. So the host's load
/// changes no result, and arm64's PMU counts both. Several CPUs would share that one count.
const ONE_CPU: &str = "-icount shift=0,sleep=off -smp 1";
/// The CPUs take turns on one thread. With a thread each, QEMU 7.2 can keep its translation of code
/// that the other CPU has just patched, and the kernel then dies of a breakpoint that is gone.
const TWO_CPUS: &str = "-accel tcg,thread=single -smp 2";

/// QEMU with its machine, and the kernel's options for that.
fn machine(arch: Arch) -> (&'static str, &'static str) {
    match arch {
        Arch::X86_64 => (
            "qemu-system-x86_64",
            "console=ttyS0 no_timer_check tsc=reliable",
        ),
        Arch::Arm64 => ("qemu-system-aarch64 -M virt", "console=ttyAMA0"),
    }
}

/// Boots as many at a time as there are CPUs.
pub fn boot_all(guests: &[&Guest], archive: &Path) -> Result {
    let waiting = Mutex::new(guests.iter());
    let next = || waiting.lock().ok()?.next();
    let work = || -> Vec<String> {
        let failures = std::iter::from_fn(next).filter_map(|guest| guest.boot(archive).err());
        failures.map(|error| error.to_string()).collect()
    };
    let workers = thread::available_parallelism()?.get();
    let failures: Vec<String> = thread::scope(|scope| {
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
        let join = |worker: thread::ScopedJoinHandle<_>| worker.join().expect("a worker panicked");
        workers.into_iter().flat_map(join).collect()
    });
    if failures.is_empty() {
        return Ok(());
    }
    Err(failures.join("; ").into())
}

impl Guest {
    /// Whether it runs the tests of every subject.
    pub fn is_general(&self) -> bool {
        self.subject.is_empty()
    }

    /// Unless it `is_named`, a general guest leaves to the oldest kernel what that has to do without eBPF.
    pub fn suits(&self, test: &str, is_named: bool) -> bool {
        let has_stand_in = self.is_general() && self.kernel.arch == Arch::X86_64 && !is_named;
        test.contains(self.subject)
            && test.contains(HOTPLUG) == (self.subject == HOTPLUG)
            && !(has_stand_in && test.contains(PERF))
    }

    /// Runs its job in `archive`, and shows the output.
    fn boot(&self, archive: &Path) -> Result {
        let Self {
            name, kernel, cpu, ..
        } = self;
        let (machine, console) = machine(kernel.arch);
        // A guest that counts instructions can yield to the tests on the host.
        let (priority, clock) = if self.subject == HOTPLUG {
            ("", TWO_CPUS)
        } else {
            ("nice -n 19", ONE_CPU)
        };
        let mut qemu = command(&format!(
            "{priority} {LIMIT} {machine} -cpu {cpu} {clock} {QEMU_OPTIONS}"
        ));
        qemu.arg("-kernel").arg(kernel.fetch()?.join("vmlinuz"));
        qemu.arg("-initrd").arg(archive).arg("-append").arg(format!(
            "{console} {KERNEL_OPTIONS} guest={name} series={}",
            kernel.series
        ));
        let start = Instant::now();
        let mut outcome = None;
        let (_, panics) = failures::watch(qemu.stdin(Stdio::null()), |line| {
            match line.rsplit_once("guest finished: ") {
                Some((_, status)) => outcome = Some(status.to_owned()),
                None => println!("[{name}] {line}"),
            }
        })?;
        println!("[{name}] took {} s", start.elapsed().as_secs());
        match outcome.as_deref() {
            Some("0") => Ok(()),
            Some(status) => {
                Err(format!("the job in guest {name} failed ({status}){panics}").into())
            }
            None => Err(format!("guest {name} crashed or hung").into()),
        }
    }
}
